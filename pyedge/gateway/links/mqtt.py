"""The gateway's broker: tags, results with an outbox, and messages for other parts."""

import asyncio
import json
import ssl
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from pyedge.errors import InputError
from pyedge.gateway.clock import span
from pyedge.gateway.config import MqttSettings, Tag
from pyedge.gateway.config_file import read_secret
from pyedge.gateway.links import Fault, Link, LinkError, Reader, Writer
from pyedge.gateway.logs import warn
from pyedge.gateway.store import Store, StoreError

Handler = Callable[[str, bytes], Awaitable[None]]
Message = tuple[str, str]

MAX_MESSAGE = 1 << 20
_KEEPALIVE, _CONNECT_WAIT = 5, 3.0
_UNACKNOWLEDGED, _WAITING, _REPLAY = 2000, 1000, 200  # messages


class Broker(Link):
    """Each connection has a new paho client. An old one would send old results as if live."""

    is_polled = False

    def __init__(self, settings: MqttSettings, gateway: str) -> None:
        super().__init__("mqtt")
        self.store: Store | None = None  # without one, it only looks: no will, no session
        self._settings, self._id = settings, f"pyedge-{gateway}"
        self._online = f"pyedge/{gateway}/online"
        self._password = settings.password_file and read_secret(settings.password_file)
        self._tls = _tls(settings) if settings.is_encrypted else None
        self._client: Any = None
        self._latest: dict[str, tuple[float, Any]] = {}
        self._handlers: list[tuple[str, Handler, bool]] = []
        self._on_connect: list[Callable[[], None]] = []
        self._inbox: asyncio.Queue[tuple[Any, Any]] = asyncio.Queue()
        self._sent: dict[int, Message | None] = {}  # not yet acknowledged
        self._unsent: deque[Message] = deque(maxlen=settings.outbox)
        self._may_have_backlog = True

    def subscribe(self, topic: str, handler: Handler, *, live_only: bool = False) -> None:
        """A message is acknowledged once `handler` returns, and comes again if it could not store.

        With `live_only`, none is taken that the broker retained or queued.
        """
        self._handlers.append((topic, handler, live_only))
        if not self.problem:
            self._client.subscribe(topic, 0 if live_only else 1)

    def on_connect(self, callback: Callable[[], None]) -> None:
        self._on_connect.append(callback)

    def publish(self, topic: str, payload: bytes | str, retain: bool = False) -> bool:
        """False, and nothing is kept, if the broker is away."""
        return self._send(topic, payload, retain) is not None

    def reader(self, tags: Sequence[Tag], period: float) -> Reader:
        self._latest |= {tag.topic or "": (-1e300, None) for tag in tags}

        async def read() -> list[Any]:
            self.require()
            now, values = time.monotonic(), []
            for tag in tags:
                (received, content), limit = (
                    self._latest[tag.topic or ""],
                    tag.max_age or 2 * period,
                )
                is_stale = now - received > limit
                stale = Fault(f"no message on {tag.topic} for {span(limit)}")
                values.append(stale if is_stale else _field(tag, content))
            return values

        return read

    def writer(self, tags: Sequence[Tag]) -> Writer:
        async def write(payloads: Sequence[str]) -> dict[int, str]:
            for tag, payload in zip(tags, payloads, strict=True):
                message = tag.topic or "", payload
                if (number := self._send(*message)) is None:
                    self._unsent.append(message)
                else:
                    self._sent[number] = message
            return {}

        return write

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._deliver())
            tasks.create_task(self._replay())
            await super().run()

    async def connect(self) -> None:
        settings, loop, is_service = self._settings, asyncio.get_running_loop(), bool(self.store)
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2,
            self._id if is_service else "",
            clean_session=not is_service,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout = _CONNECT_WAIT
        client.max_inflight_messages_set(0)
        if is_service:
            client.will_set(self._online, "false", 1, retain=True)
        if settings.user:
            client.username_pw_set(settings.user, self._password or None)
        if self._tls:
            client.tls_set_context(self._tls)
        answers: asyncio.Queue[Any] = asyncio.Queue()

        def hand_over(action: Callable[..., Any], *arguments: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(lambda: client is self._client and action(*arguments))

        client.on_connect = lambda c, u, f, code, p: hand_over(answers.put_nowait, code)
        client.on_disconnect = lambda *_: hand_over(self._lost)
        client.on_message = lambda c, u, message: hand_over(self._receive, message)
        client.on_publish = lambda c, u, number, *_: hand_over(self._sent.pop, number, None)
        port = settings.port or (8883 if self._tls else 1883)
        where = f"no connection to {settings.host}:{port}"
        try:
            await asyncio.to_thread(client.connect, settings.host, port, _KEEPALIVE)
            client.loop_start()
            code = await asyncio.wait_for(answers.get(), _CONNECT_WAIT)
        except ssl.SSLError as error:
            raise LinkError(f"{where}: TLS failed ({error.reason}). Check ca and tls") from error
        except (OSError, ValueError) as error:
            raise LinkError(where) from error
        if code.is_failure:
            raise LinkError(f"the broker refuses: {code}")
        wanted = dict.fromkeys(self._latest, 0)
        wanted |= {topic: 0 if live_only else 1 for topic, _, live_only in self._handlers}
        if wanted:
            client.subscribe(list(wanted.items()))
        if is_service:
            client.publish(self._online, "true", 1, retain=True)
        for callback in self._on_connect:
            loop.call_soon(callback)

    async def disconnect(self) -> None:
        client, self._client = self._client, None
        self.problem = self.problem or "disconnected"
        self._unsent.extend(message for message in self._sent.values() if message)
        self._sent.clear()
        self._latest = dict.fromkeys(self._latest, (-1e300, None))
        if client:
            if self.store and client.is_connected():
                client.publish(self._online, "false", 1, retain=True)
            client.disconnect()
            await asyncio.to_thread(client.loop_stop)

    async def keep_unsent(self) -> None:
        if self.store and (messages := list(self._unsent)):
            self._unsent.clear()
            try:
                await asyncio.to_thread(self.store.outbox.add, messages, self._settings.outbox)
            except StoreError:
                self._unsent = deque([*messages, *self._unsent], self._settings.outbox)
                raise
            self._may_have_backlog = True

    def _send(self, topic: str, payload: bytes | str, retain: bool = False) -> int | None:
        if len(self._sent) >= _UNACKNOWLEDGED:
            self.fail("the broker takes no messages")
        if self.problem:
            return None
        number = int(self._client.publish(topic, payload, 1, retain).mid)
        self._sent[number] = None
        return number

    def _lost(self) -> None:
        self.fail(self.problem or "the connection was lost")

    def _receive(self, message: Any) -> None:
        # A retained value is of unknown age.
        if message.topic in self._latest and not message.retain:
            self._latest[message.topic] = time.monotonic(), _parsed(message.payload)
        # The broker itself limits how many await an acknowledgement.
        if message.qos or (self._inbox.qsize() < _WAITING and self._handlers_of(message)):
            self._inbox.put_nowait((self._client, message))

    def _handlers_of(self, message: Any) -> list[Handler]:
        return [
            handler
            for topic, handler, live_only in self._handlers
            if paho.topic_matches_sub(topic, message.topic) and not (live_only and message.retain)
        ]

    async def _deliver(self) -> None:
        while True:
            client, message = await self._inbox.get()
            for handler in self._handlers_of(message):
                while not await _handled(handler, message):
                    await asyncio.sleep(2)
            if client is self._client:
                client.ack(message.mid, message.qos)

    async def _replay(self) -> None:
        """Results that missed their time go to a topic of their own, oldest first."""
        while True:
            await asyncio.sleep(0.2)
            if self.problem or not self.store or not (self._may_have_backlog or self._unsent):
                continue
            with suppress(StoreError):
                await self.keep_unsent()
            with suppress(StoreError):
                self._may_have_backlog = False
                stored = await asyncio.to_thread(self.store.outbox.oldest, _REPLAY)
                self._may_have_backlog |= bool(stored)
                client = self._client
                numbers = {self._send(f"{topic}/backlog", payload) for _, topic, payload in stored}
                while numbers & self._sent.keys():
                    await asyncio.sleep(0.02)
                if stored and client is self._client and None not in numbers:
                    await asyncio.to_thread(self.store.outbox.remove, stored[-1][0])


async def _handled(handler: Handler, message: Any) -> bool:
    try:
        await handler(message.topic, message.payload)
    except StoreError:
        return False
    except Exception as error:  # or it would come again after every restart
        warn("message refused", topic=message.topic, problem=f"{type(error).__name__}: {error}")
    return True


def _tls(settings: MqttSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca)
        if settings.certificate:
            context.load_cert_chain(settings.certificate, settings.key)
    except OSError as error:
        raise InputError(f"ca, certificate or key cannot be used ({error.strerror})") from error
    return context


def _parsed(payload: bytes) -> Any:
    if len(payload) > MAX_MESSAGE:
        return Fault("its message is over 1 MB")
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return payload.decode(errors="replace").strip()


def _field(tag: Tag, content: Any) -> Any:
    for key in tag.field.split(".") if tag.field else ():
        if not isinstance(content, dict) or key not in content:
            return Fault(f"its message has no field {tag.field}")
        content = content[key]
    return content
