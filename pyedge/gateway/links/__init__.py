"""The one interface behind which every protocol reads and writes tags."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from pyedge.gateway.config import Tag
from pyedge.gateway.logs import log, warn

RETRY = 0.5  # seconds between attempts to connect


class Fault(NamedTuple):
    """In place of a value. With a value, it is only a doubt."""

    reason: str
    value: Any = None


class LinkError(Exception):
    """The whole link is down."""


# Gives, for each tag, a raw number, text, a list of numbers or a Fault.
Reader = Callable[[], Awaitable[list[Any]]]
# Takes a value for each tag, NaN for none. Gives the problem of each place that was not written.
Writer = Callable[[Sequence[Any]], Awaitable[dict[int, str]]]


class Link(ABC):
    """Readers and writers raise LinkError at once while it is down. `run` mends it."""

    is_polled = True  # or else its inputs are sent to it

    def __init__(self, name: str) -> None:
        self.name = name
        self.problem = "not connected yet"
        self.tried = asyncio.Event()
        self._broken = asyncio.Event()

    @abstractmethod
    def reader(self, tags: Sequence[Tag], period: float) -> Reader: ...

    @abstractmethod
    def writer(self, tags: Sequence[Tag]) -> Writer: ...

    @abstractmethod
    async def connect(self) -> None:
        """Raises LinkError."""

    @abstractmethod
    async def disconnect(self) -> None: ...

    async def check_outputs(self, tags: Sequence[Tag]) -> dict[int, str]:
        """What would keep these from being written. Writes nothing."""
        return {}

    async def run(self) -> None:
        while True:
            try:
                self._broken.clear()
                await self.connect()
                if not self._broken.is_set():
                    self.problem = ""
                    log("link is up", link=self.name)
                self.tried.set()
                await self._broken.wait()
            except LinkError as error:
                self.fail(str(error))
                self.tried.set()
            finally:
                await self.disconnect()
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # a library swallowed it
            await asyncio.sleep(RETRY)

    def fail(self, problem: str) -> LinkError:
        """Take the link down until it has connected afresh."""
        if problem != self.problem:
            warn("link is down", link=self.name, problem=problem)
        self.problem = problem
        self._broken.set()
        return LinkError(problem)

    def require(self) -> None:
        if self.problem:
            raise LinkError(self.problem)


async def cancel(tasks: list[asyncio.Task[Any]]) -> None:
    """Again and again, since a library may swallow a cancellation."""
    while pending := [task for task in tasks if task.cancel()]:
        await asyncio.wait(pending, timeout=2)


def raw_number(tag: Tag, value: float, limits: tuple[int, int] | None) -> float:
    """What stands for an output on the wire. `limits` are those of an integer type.

    An integer type has no NaN, so its most extreme value means none. Raises OverflowError.
    """
    if value != value and tag.when_bad is not None:
        value = tag.when_bad
    if value != value:
        return math.nan if limits is None else limits[0] or limits[1]
    raw = (value - tag.offset) / tag.scale
    if limits is None:
        return raw
    if not limits[0] <= round(raw) <= limits[1]:
        raise OverflowError(f"{value:.6g} does not fit its integer type")
    return round(raw)


def integer_limits(type_name: str) -> tuple[int, int] | None:
    """For names such as int16 and UInt32."""
    kind, _, bits = type_name.lower().partition("int")
    if not bits:
        return None
    return (0, 2 ** int(bits) - 1) if kind else (-(2 ** (int(bits) - 1)), 2 ** (int(bits) - 1) - 1)
