"""The cycle: read, predict and write, for a few sensors at a time.

Rounds are spread over their period, so a sensor's output never waits for hundreds of others.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pyedge.gateway.channel import Channel
from pyedge.gateway.clock import Clock, span
from pyedge.gateway.inputs import LinkFault
from pyedge.gateway.links import Link, LinkError, Reader
from pyedge.gateway.outlet import Outlet

_SIZE = 7  # sensors of eight floats that one Modbus request carries
_PATIENCE = 1.5  # periods that a read may take, so that a hung peer shows within three
_LEAST_PATIENCE = 0.1


class Round:
    def __init__(
        self, channels: Sequence[Channel], links: Mapping[str, Link], clock: Clock, phase: float
    ) -> None:
        self.channels, self.period = channels, channels[0].period
        self.cycles = self.missed = 0
        self.ran_at = time.monotonic()
        self.observe: Callable[[float], None] = lambda seconds: None
        self._clock, self._phase = clock, phase
        self._broker = links.get("mqtt") if channels[0].settings.reading_topic else None
        self._values: list[list[Any]] = [[None] * len(c.wiring.inputs) for c in channels]
        self._readers: list[tuple[Link, Reader, list[tuple[list[Any], int]]]] = []
        for name in sorted(_links_of(channels[0].wiring.inputs)):
            points = [
                (values, place, point.tag)
                for channel, values in zip(channels, self._values, strict=True)
                for place, point in enumerate(channel.wiring.inputs)
                if point.tag.link == name
            ]
            reader = links[name].reader([tag for *_, tag in points], self.period)
            self._readers.append((links[name], reader, [point[:2] for point in points]))
        used = {name for channel in channels for name in _links_of(channel.wiring.outputs)}
        self._outlets = [Outlet(links[name], channels) for name in sorted(used)]
        self._late: dict[str, asyncio.Future[list[Any]]] = {}

    async def run(self) -> None:
        due = time.monotonic() + self._phase * min(self.period, 1.0)
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                await asyncio.sleep(due - time.monotonic())
                await self.cycle()
                self.ran_at = time.monotonic()
                skipped = max(0, int((self.ran_at - due) / self.period))
                self.missed += skipped
                due += (1 + skipped) * self.period

    async def cycle(self) -> None:
        started = time.monotonic()
        if self._readers:
            await self._read()
            now, steady = self._clock.wall(), self._clock.steady()
            for channel, values in zip(self.channels, self._values, strict=True):
                channel.poll(values, now, steady)
        else:
            is_cut_off = self._broker and self._broker.problem
            problem = f"mqtt: {self._broker.problem}" if self._broker and is_cut_off else ""
            for channel in self.channels:
                channel.expire(self._clock.steady(), problem)
        self.cycles += 1
        # A slow link must hold up neither the other links nor the next reading.
        for outlet in self._outlets:
            if outlet.is_busy:
                self.missed += 1
            else:
                self._tasks.create_task(self._send(outlet, started))
        if not self._outlets:
            self.observe(time.monotonic() - started)

    async def send(self) -> None:
        """The latest results, out of turn."""
        await asyncio.gather(*(outlet.send() for outlet in self._outlets))

    async def _send(self, outlet: Outlet, started: float) -> None:
        await outlet.send()
        if not outlet.link.problem:
            self.observe(time.monotonic() - started)

    async def _read(self) -> None:
        limit = max(_PATIENCE * self.period, _LEAST_PATIENCE)
        deadline = asyncio.get_running_loop().time() + limit
        for link, reader, places in self._readers:
            try:
                found = await self._within(link, reader, deadline)
            except LinkError as error:
                found = [LinkFault(f"{link.name}: {error}")] * len(places)
            except TimeoutError:
                found = [LinkFault(f"{link.name}: no answer within {span(limit)}")] * len(places)
            for (values, place), value in zip(places, found, strict=True):
                values[place] = value

    async def _within(self, link: Link, reader: Reader, deadline: float) -> list[Any]:
        """A late request runs on, so that the link sees its own timeout, but is never used."""
        if (late := self._late.get(link.name)) and not late.done():
            await asyncio.wait([late], timeout=deadline - time.monotonic())
            if not late.done():
                raise TimeoutError
        task = self._late[link.name] = asyncio.ensure_future(reader())
        await asyncio.wait([task], timeout=deadline - time.monotonic())
        if not task.done():
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            raise TimeoutError
        return task.result()


def make_rounds(
    channels: Iterable[Channel], links: Mapping[str, Link], clock: Clock
) -> list[Round]:
    """Sensors share a round only if they share their period and the links that they read."""
    alike: dict[Any, list[Channel]] = {}
    for channel in channels:
        sources = _links_of(channel.wiring.inputs) or channel.name
        alike.setdefault((channel.period, sources), []).append(channel)
    groups = [same[i : i + _SIZE] for same in alike.values() for i in range(0, len(same), _SIZE)]
    return [Round(group, links, clock, i / len(groups)) for i, group in enumerate(groups)]


def _links_of(points: Iterable[Any]) -> frozenset[str]:
    return frozenset(point.tag.link for point in points)
