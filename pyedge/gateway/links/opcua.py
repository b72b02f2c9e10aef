"""The gateway as an OPC UA client."""

import asyncio
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.crypto import cert_gen, security_policies, uacrypto
from asyncua.ua.attribute_ids import AttributeIds
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from pyedge.atomic import write_bytes
from pyedge.errors import InputError
from pyedge.gateway.clock import span
from pyedge.gateway.config import OpcUaSettings, Tag
from pyedge.gateway.config_file import read_secret, write_secret
from pyedge.gateway.links import Fault, Link, Reader, Writer, integer_limits, raw_number
from pyedge.gateway.results import Status

_LIFE = 20 * 365  # days; a renewed certificate would have to be trusted afresh
# Called uncertain, but they mean that the value is an old one.
_STALE = ("UncertainLastUsableValue", "UncertainNoCommunicationLastUsableValue")
_INTEGER_NAMES = {"Byte": "uint8", "SByte": "int8"}


class OpcUaClient(Link):
    """It reads every cycle and keeps no subscription, so a server's restart can lose none."""

    def __init__(self, name: str, settings: OpcUaSettings, own_files: Path) -> None:
        """`own_files` is the stem of the certificate and key that are made if none are given."""
        super().__init__(name)
        self._settings = settings
        self._client: Any = None
        self._types: dict[ua.NodeId, ua.VariantType] = {}
        self._password = settings.password_file and read_secret(settings.password_file)
        self._certificate = settings.certificate or Path(f"{own_files}-opcua.der")
        self._key = settings.key or Path(f"{own_files}-opcua-key.pem")
        self._uri = f"urn:{socket.gethostname()}:pyedge"
        if settings.security != "none":
            assert settings.server_certificate is not None
            if not settings.certificate and not self._certificate.exists():
                make_certificate(self._certificate, self._key, self._uri)
            self._server = _read_certificate(settings.server_certificate)
            self._own = _read_certificate(self._certificate)
            self._uri = _application_uri(self._own) or self._uri
            self._key.read_bytes()

    async def connect(self) -> None:
        settings = self._settings
        client = self._client = Client(settings.url, settings.timeout)
        client.application_uri, client.name = self._uri, "pyedge"
        client.session_timeout = 30_000  # PLCs have few sessions, and keep a lost one this long
        if settings.user:
            client.set_user(settings.user)
            client.set_password(self._password or "")
        self._types.clear()
        with self._failing():
            if settings.security != "none":
                await client.set_security(
                    getattr(security_policies, f"SecurityPolicy{settings.security}"),
                    uacrypto.CertProperties(self._own.public_bytes(Encoding.DER), "der"),
                    self._key,
                    server_certificate=uacrypto.CertProperties(
                        self._server.public_bytes(Encoding.DER), "der"
                    ),
                )
            await client.connect()

    async def disconnect(self) -> None:
        if self._client:
            with suppress(Exception):
                await asyncio.wait_for(self._client.disconnect(), 1)
            with suppress(Exception):
                self._client.disconnect_socket()

    def reader(self, tags: Sequence[Tag], period: float) -> Reader:
        nodes = [node_id(tag) for tag in tags]

        async def read() -> list[Any]:
            found = await self._attributes(nodes, AttributeIds.Value)
            return [_value(tag, data) for tag, data in zip(tags, found, strict=True)]

        return read

    def writer(self, tags: Sequence[Tag]) -> Writer:
        nodes = [node_id(tag) for tag in tags]

        async def write(values: Sequence[float]) -> dict[int, str]:
            problems = await self._learn_types(nodes)
            data = {}
            for place in (place for place in range(len(nodes)) if place not in problems):
                try:
                    variant = _variant(tags[place], values[place], self._types[nodes[place]])
                    # Many PLCs refuse a write that carries a timestamp or a status code.
                    data[place] = ua.DataValue(variant, StatusCode=None)
                except OverflowError as error:
                    return {place: str(error)}
            if data:
                with self._failing():
                    codes = await self._client.uaclient.write_attributes(
                        [nodes[place] for place in data], list(data.values())
                    )
                problems |= {p: c.name for p, c in zip(data, codes, strict=True) if not c.is_good()}
            return problems

        return write

    async def check_outputs(self, tags: Sequence[Tag]) -> dict[int, str]:
        nodes = [node_id(tag) for tag in tags]
        levels = await self._attributes(nodes, AttributeIds.UserAccessLevel)
        locked = {
            place: "the server does not let this user write it"
            for place, level in enumerate(levels)
            if level.StatusCode.is_good()
            and not level.Value.Value & ua.AccessLevelType.CurrentWrite
        }
        return locked | await self._learn_types(nodes)

    async def _learn_types(self, nodes: list[ua.NodeId]) -> dict[int, str]:
        self.require()
        problems = {}
        for place, node in enumerate(nodes):
            if node in self._types:
                continue
            with self._failing():
                try:
                    kind = await self._client.get_node(node).read_data_type_as_variant_type()
                except (ua.uaerrors.BadNodeIdUnknown, ua.uaerrors.BadAttributeIdInvalid) as error:
                    problems[place] = type(error).__name__
                    continue
            if ua.VariantType.Boolean.value <= kind.value <= ua.VariantType.String.value:
                self._types[node] = kind
            else:
                problems[place] = f"its type, {kind.name}, cannot hold a number"
        return problems

    async def _attributes(self, nodes: list[ua.NodeId], attribute: AttributeIds) -> list[Any]:
        self.require()
        with self._failing():
            found = list(await self._client.uaclient.read_attributes(nodes, attribute))
        if len(found) != len(nodes):
            raise self.fail("the server's answer has the wrong length")
        return found

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # asyncua raises bare Exception, among many others
            cause = type(error).__name__
            if isinstance(error, OSError) and not isinstance(error, TimeoutError):
                raise self.fail(f"no connection to {self._settings.url}") from error
            if self.problem and self._settings.security != "none":
                cause += f". Does it trust {self._certificate}, and is server_certificate its own?"
            raise self.fail(f"no session with {self._settings.url}: {cause}") from error


def node_id(tag: Tag) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(tag.node or "")
    except ua.uaerrors.UaError as error:
        raise InputError(f"{tag.node} is not a node id. Write it as ns=2;s=Name") from error


def make_certificate(certificate: Path, key: Path, uri: str) -> None:
    private = cert_gen.generate_private_key()
    names = [x509.UniformResourceIdentifier(uri), x509.DNSName(socket.gethostname())]
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
    made = cert_gen.generate_self_signed_app_certificate(private, "pyedge", {}, names, uses, _LIFE)
    write_secret(key, cert_gen.dump_private_key_as_pem(private))
    write_bytes(certificate, made.public_bytes(Encoding.DER))


def _read_certificate(path: Path) -> x509.Certificate:
    content = path.read_bytes()
    try:
        if b"-----BEGIN" in content:
            return x509.load_pem_x509_certificate(content)
        return x509.load_der_x509_certificate(content)
    except ValueError as error:
        raise InputError(f"{path} is not a certificate. Export it as DER or PEM") from error


def _application_uri(certificate: x509.Certificate) -> str | None:
    with suppress(x509.ExtensionNotFound, IndexError):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    return None


def _value(tag: Tag, data: Any) -> Any:
    code, value = data.StatusCode, data.Value.Value if data.Value else None
    if code.is_bad() or code.name in _STALE:
        return Fault(f"the server marks it {code.name}")
    if tag.max_age and (
        not data.SourceTimestamp or time.time() - data.SourceTimestamp.timestamp() > tag.max_age
    ):
        return Fault(f"its source has not renewed it for {span(tag.max_age)}")
    return value if code.is_good() else Fault(f"the server marks it {code.name}", value)


def _variant(tag: Tag, value: float, kind: ua.VariantType) -> ua.Variant:
    if kind == ua.VariantType.String:
        text = value.name.lower() if isinstance(value, Status) else f"{value:.7g}"
        return ua.Variant(text, kind)
    if kind == ua.VariantType.Boolean:  # true for good, for a flag, and on every other heartbeat
        value = value if value == value else tag.when_bad or 0
        is_on = value == Status.GOOD if isinstance(value, Status) else value % 2 == 1
        return ua.Variant(is_on, kind)
    limits = integer_limits(_INTEGER_NAMES.get(kind.name, kind.name))
    return ua.Variant(raw_number(tag, value, limits), kind)
