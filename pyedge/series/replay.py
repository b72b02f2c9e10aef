"""History as a device would have seen it, beside what its lab values alone would have given."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from pyedge.arrays import Floats, Names
from pyedge.evaluation import statuses_in_words
from pyedge.metrics import Scores, score
from pyedge.readings import Readings
from pyedge.samples import Samples
from pyedge.sensor import Sensor
from pyedge.series.feedback import Feedback
from pyedge.series.timing import Timing


@dataclass(frozen=True, eq=False)
class Replay:
    timing: Timing
    times: Floats
    batches: Names | None
    labs: Floats  # those that were fed back
    truth: Floats  # those that are scored
    readings: Readings
    unaided: Floats  # the model without lab feedback
    level: Floats  # the moving average of the lab values reported so far

    @classmethod
    def of(cls, sensor: Sensor, rows: Samples, truth: Floats) -> "Replay":
        timing, times, labs, batches = (
            sensor.model.schema.timing,
            rows.times,
            rows.labels,
            rows.batches,
        )
        assert timing is not None and times is not None
        fitted = Feedback.read(sensor.model.graph.tensors)
        one = np.ones(len(fitted.centre))
        alone = replace(fitted, level_gain=one, bias_gain=0 * one, reach=np.inf * one)
        level = alone.centre + alone.levels(times, labs, labs, timing.lab_delay, batches)
        readings, unaided = (
            sensor.stream().run(times, rows.inputs, fed, batches) for fed in (labs, None)
        )
        return cls(timing, times, batches, labs, truth, readings, unaided.value, level)

    @property
    def statuses(self) -> str:
        return statuses_in_words(Counter(self.readings.status))

    def scores(self, target: int) -> dict[str, Scores]:
        """All on the same rows: those where the model gave a value."""
        value, lower, upper = (
            v[:, target] for v in (self.readings.value, self.readings.lower, self.readings.upper)
        )
        truth = np.where(np.isnan(value), np.nan, self.truth[:, target])
        return {
            "Model": score(truth, value, lower, upper),
            "Model without lab values": score(truth, self.unaided[:, target]),
            "Past lab values alone": score(truth, self.level[:, target]),
        }
