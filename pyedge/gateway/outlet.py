"""Writing results to one link, in an order that never shows a status better than its value."""

import asyncio
import json
import math
from collections.abc import Sequence
from typing import Any

from pyedge.gateway.channel import Channel
from pyedge.gateway.links import Link, LinkError
from pyedge.gateway.logs import warn
from pyedge.gateway.results import Result, Status
from pyedge.gateway.wiring import HEARTBEAT, RESULT, STATUS
from pyedge.names import name_key

_BEATS = 1 << 15  # fits a signed register


class Outlet:
    """Outputs may take several requests, and any may fail. So a status falls before the values
    are written, and rises only after they all were."""

    def __init__(self, link: Link, channels: Sequence[Channel]) -> None:
        self.link, self._channels = link, channels
        self._points = [
            (owner, point)
            for owner, channel in enumerate(channels)
            for point in channel.wiring.outputs
            if point.tag.link == link.name
        ]
        self._names = [(owner, point.name, name_key(point.name)) for owner, point in self._points]
        self._write = link.writer([point.tag for _, point in self._points])
        self._statuses = [(owner, p.tag) for owner, p in self._points if p.name == STATUS]
        self._write_statuses = link.writer([tag for _, tag in self._statuses])
        self._shown: list[Status] | None = None  # unknown at first, and after the link was down
        self._failed: dict[int, str] = {}
        self._beat = 0
        self._lock = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    async def send(self) -> None:
        """The channels' latest results."""
        async with self._lock:
            self._beat = self._beat % (_BEATS - 1) + 1
            try:
                await self._send([channel.latest for channel in self._channels])
            except LinkError:
                self._shown = None

    async def _send(self, results: list[Result]) -> None:
        wanted = [result.status for result in results]
        shown = self._shown or [Status.BAD] * len(wanted)
        held = list(map(min, shown, wanted))
        if held != self._shown:
            await self._show(held)
        problems = await self._write(self._values(results, held))
        failed = {}
        for place, problem in problems.items():
            owner, point = self._points[place]
            failed[owner] = f"{point.name} was not written to {self.link.name}: {problem}"
            wanted[owner] = held[owner] = Status.BAD
            results[owner] = results[owner]._replace(numbers=[])
        if failed:
            await self._show(held)
            await self._write(self._values(results, held))
        if wanted != held:
            await self._show(wanted)
        if failed or self._failed:
            self._note(failed)

    async def _show(self, statuses: list[Status]) -> None:
        if self._statuses:
            await self._write_statuses([statuses[owner] for owner, _ in self._statuses])
        self._shown = list(statuses)

    def _values(self, results: list[Result], statuses: list[Status]) -> list[Any]:
        values: list[Any] = []
        for owner, name, key in self._names:
            result = results[owner]
            if name == STATUS:
                values.append(statuses[owner])
            elif name == HEARTBEAT:
                values.append(self._beat)
            elif name == RESULT:
                extra = {"sensor": self._channels[owner].name, "heartbeat": self._beat}
                values.append(json.dumps(result.message() | extra))
            else:
                numbers = result.numbers
                values.append(numbers[result.layout.places[key]] if numbers else math.nan)
        return values

    def _note(self, failed: dict[int, str]) -> None:
        for owner in self._failed.keys() - failed.keys():
            self._channels[owner].problems.pop(self.link.name, None)
        for owner, problem in failed.items():
            self._channels[owner].problems[self.link.name] = problem
            if owner not in self._failed:
                warn("output failed", sensor=self._channels[owner].name, problem=problem)
        self._failed = failed
