"""The bench's view of one fleet, through its broker."""

import os
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from pyedge.errors import InputError
from pyedge.fleet import messages
from pyedge.fleet.messages import Status
from pyedge.fleet.signing import checked_name

_ANSWER_SECONDS, _SEND_SECONDS = 10, 300


class Fleet:
    """`address` is mqtts://[user@]host[:port], or mqtt:// for no encryption.

    The password comes from PYEDGE_BROKER_PASSWORD. `client` is a PEM file with a certificate and
    its key, for a broker that asks for one.
    """

    def __init__(
        self, name: str, address: str, ca: Path | None = None, client: Path | None = None
    ) -> None:
        self.name = checked_name(name, "fleet")
        self.statuses: dict[str, Status] = {}
        self.online: set[str] = set()
        self._changed = threading.Condition()
        self._refusal, self._subscriptions = "", 0
        self._client = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_publish = lambda c, u, number, code, p: self._note(code)
        self._client.on_message = self._on_message
        self._connect(address, ca, client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def snapshot(self) -> tuple[dict[str, Status], set[str]]:
        with self._changed:
            return dict(sorted(self.statuses.items())), set(self.online)

    def wait_until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(is_done, seconds)

    def send(self, content: bytes, device: str | None = None) -> None:
        """To one device or to all, now and whenever they connect. Empty content takes it back."""
        self._refusal = ""
        sent = self._client.publish(messages.model_topic(self.name, device), content, 1, True)
        if sent.rc == paho.MQTT_ERR_SUCCESS:
            sent.wait_for_publish(_SEND_SECONDS)
        if sent.rc != paho.MQTT_ERR_SUCCESS or not sent.is_published() or self._refusal:
            raise InputError(
                f"the broker did not take the model ({self._refusal or 'no answer'}). Check this "
                f"user's rights, and that it allows messages of {len(content):,} bytes."
            )

    def _connect(self, address: str, ca: Path | None, client: Path | None) -> None:
        try:
            parts = urlsplit(address if "://" in address else f"mqtts://{address}")
            is_encrypted = parts.scheme == "mqtts"
            host, port = parts.hostname, parts.port or (8883 if is_encrypted else 1883)
            if not host or parts.scheme not in ("mqtt", "mqtts") or parts.password:
                raise ValueError
        except ValueError as error:
            raise InputError(
                "write --broker as mqtts://user@host:port, or mqtt:// for no encryption, and give "
                "any password in PYEDGE_BROKER_PASSWORD."
            ) from error
        if (ca or client) and not is_encrypted:
            raise InputError("certificates are for an encrypted broker. Write it as mqtts://.")
        if parts.username:
            password = os.environ.get("PYEDGE_BROKER_PASSWORD")
            self._client.username_pw_set(unquote(parts.username), password)
        try:
            if is_encrypted:
                context = ssl.create_default_context(cafile=ca)
                if client:
                    context.load_cert_chain(client)
                self._client.tls_set_context(context)
            self._client.connect(host, port)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no {'encrypted ' * is_encrypted}connection to {host}:{port} ({error}). Check "
                "--broker and --ca."
            ) from error
        self._client.loop_start()
        is_answered = self.wait_until(
            lambda: self._subscriptions > 1 or bool(self._refusal), _ANSWER_SECONDS
        )
        if self._refusal or not is_answered:
            self.__exit__()
            raise InputError(
                f"{host}:{port} says: {self._refusal or 'nothing'}. Check --broker, the user and "
                "PYEDGE_BROKER_PASSWORD."
            )

    def _on_connect(self, client: paho.Client, _: Any, flags: Any, code: Any, more: Any) -> None:
        self._note(code)
        if not code.is_failure:
            # The answer to the second comes after all that is retained for the first.
            topics = messages.status_topic(self.name, "+"), messages.online_topic("+")
            client.subscribe([(topic, 0) for topic in topics])
            client.subscribe(messages.status_topic(self.name, "-"))

    def _on_subscribe(self, client: Any, _: Any, number: int, codes: list[Any], more: Any) -> None:
        self._subscriptions += 1
        self._note(*codes)

    def _on_message(self, client: Any, _: Any, message: paho.MQTTMessage) -> None:
        first, second, *_, last = map(messages.printable, message.topic.split("/"))
        with self._changed:
            if first == "pyedge":
                (self.online.add if message.payload == b"true" else self.online.discard)(second)
            elif status := Status.decoded(bytes(message.payload)):
                self.statuses[last] = status
            self._changed.notify_all()

    def _note(self, *codes: Any) -> None:
        with self._changed:
            self._refusal = next((str(code) for code in codes if code.is_failure), self._refusal)
            self._changed.notify_all()
