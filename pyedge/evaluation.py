"""Readings scored against lab values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pyedge.arrays import Floats
from pyedge.metrics import Scores, score
from pyedge.readings import Readings


@dataclass(frozen=True, eq=False)
class Evaluation:
    targets: Sequence[str]
    readings: Readings
    labels: Floats  # [rows, targets], NaN where not scored

    @cached_property
    def scores(self) -> dict[str, Scores]:
        columns = (self.labels, self.readings.value, self.readings.lower, self.readings.upper)
        return {name: score(*(c[:, t] for c in columns)) for t, name in enumerate(self.targets)}

    @property
    def statuses(self) -> str:
        return statuses_in_words(Counter(self.readings.status))


def statuses_in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in ("good", "uncertain", "bad"))
