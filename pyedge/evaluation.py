"""Readings scored against lab values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pyedge.arrays import Floats
from pyedge.metrics import Scores, score
from pyedge.model import Model
from pyedge.readings import Readings
from pyedge.screening.classes import events
from pyedge.screening.decision import prevalence_of, threshold_of
from pyedge.screening.scores import score_screening


@dataclass(frozen=True, eq=False)
class Evaluation:
    targets: Sequence[str]
    readings: Readings
    labels: Floats  # [rows, targets], NaN where not scored
    model: Model | None = None  # needed for a screening, whose classes and threshold it holds

    @cached_property
    def events(self) -> Floats:
        assert self.model is not None
        return events(self.model.schema.classes, self.labels[:, 0])

    @cached_property
    def scores(self) -> dict[str, Scores]:
        if (model := self.model) is not None and model.schema.classes:
            setting = threshold_of(model.graph), prevalence_of(model.summaries)
            value = self.readings.value[:, 0]
            return {self.targets[0]: score_screening(self.events, value, *setting)}
        columns = (self.labels, self.readings.value, self.readings.lower, self.readings.upper)
        return {name: score(*(c[:, t] for c in columns)) for t, name in enumerate(self.targets)}

    @property
    def statuses(self) -> str:
        return statuses_in_words(Counter(self.readings.status))


def statuses_in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[status]:,} {status}" for status in ("good", "uncertain", "bad"))
