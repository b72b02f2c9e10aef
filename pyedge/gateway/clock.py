"""Wall time for records, and a steady time that setting the clock does not move."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

_STEP = 2.0  # seconds between two looks; less is taken as drift


class Clock:
    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self.wall = wall
        self._start = wall() - time.monotonic()
        self._lead = 0.0

    def steady(self) -> float:
        """Seconds that began as Unix time."""
        return self._start + time.monotonic()

    def lead(self) -> float:
        """How far the wall clock is ahead of the steady one."""
        return self.wall() - self.steady()

    def step(self) -> float:
        """How far the wall clock was set since the last call."""
        before, self._lead = self._lead, self.lead()
        return self._lead - before if abs(self._lead - before) > _STEP else 0.0


def stamp(moment: float, zone: tzinfo | None = None) -> str:
    return datetime.fromtimestamp(moment, zone or UTC).strftime("%Y-%m-%d %H:%M:%S %Z")


def span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s"
