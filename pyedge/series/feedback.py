"""Lab feedback: how much of the lab level and of the model's recent error is added to a value.

The formula is in csrc/engine/lab_feedback.h.
"""

from dataclasses import astuple, dataclass, replace
from itertools import product

import numpy as np

from pyedge import _core
from pyedge.arrays import Floats, Names, Tensors
from pyedge.metrics import mean_error, rmse
from pyedge.series.timing import Timing, runs

SETTINGS = "feedback.settings"
HALF_WIDTH = "feedback.half_width"  # of the interval while lab values are fresh
LEVEL_ALPHA, LEVEL_LENGTH = 2.0, 10

_LEVEL_GAINS = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_BIAS_GAINS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
_FILTER_GAINS = (1.0, 0.6, 0.3, 0.15)
_EARLIER_LABELS = 100  # the gains before a recalibration weigh as much as this many lab values
_CLAMP = 3.0  # times the model's RMSE, for one lab value's step
_REACH = 10.0  # times the lab values' spread; further from their mean, one is not believed


@dataclass(frozen=True, eq=False)
class Feedback:
    """Each field has one value for each target."""

    level_gain: Floats
    bias_gain: Floats
    filter_gain: Floats
    clamp: Floats
    interval: Floats  # usual time between lab values
    fresh_for: Floats
    centre: Floats
    reach: Floats

    @classmethod
    def read(cls, tensors: Tensors) -> "Feedback":
        return cls(*tensors[SETTINGS])

    @classmethod
    def level_alone(
        cls, timing: Timing, times: Floats, labels: Floats, summaries: Tensors
    ) -> "Feedback":
        """The paper's level: all of the lab values' moving average, and no bias."""
        steps = (np.diff(times[known]) for known in np.isfinite(labels).T)
        interval = np.array(
            [max(np.median(s), timing.period) if len(s) else timing.period for s in steps]
        )
        one, reach = np.ones(len(interval)), _REACH * summaries["target.spread"]
        fresh_for = timing.lab_delay + 2 * interval
        return cls(one, 0 * one, one, reach, interval, fresh_for, summaries["target.mean"], reach)

    @property
    def table(self) -> Floats:
        return np.array(astuple(self), np.float64)

    def native(self, max_gap: float, history: int) -> _core.LabFeedback:
        return _core.LabFeedback(self.table, LEVEL_ALPHA, LEVEL_LENGTH, max_gap, history)

    def levels(
        self,
        times: Floats,
        values: Floats,
        labels: Floats,
        delay: float,
        batches: Names | None = None,
    ) -> Floats:
        """What a device would have added at each of these rows."""
        levels = np.zeros(labels.shape, np.float32)
        for run in runs(times, batches):
            levels[run] = self.native(0, 2).levels(times[run], values[run], labels[run], delay)
        return levels

    def in_words(self) -> str:
        parts = {"level": self.level_gain, "bias": self.bias_gain, "filter": self.filter_gain}
        gains = (f"{name} {', '.join(f'{g:.2f}' for g in gains)}" for name, gains in parts.items())
        return f"lab feedback gains: {'; '.join(gains)}"


def fit_feedback(
    start: Feedback,
    times: Floats,
    labels: Floats,
    errors: Floats,
    delay: float,
    earlier: Feedback | None,
    batches: Names | None,
) -> Feedback:
    """Gains from held-out errors, averaged over a grid by how well each would have done."""
    values, one = labels + errors, np.ones(labels.shape[1])
    usual = rmse(errors - mean_error(errors))
    start = replace(start, clamp=np.where(usual > 0, _CLAMP * usual, start.clamp))
    level = start.levels(times, values, labels, delay, batches)
    gains, losses = [], []
    for bias_gain, filter_gain in product(_BIAS_GAINS, _FILTER_GAINS):
        alone = replace(
            start, level_gain=0 * one, bias_gain=bias_gain * one, filter_gain=filter_gain * one
        )
        rest = errors + alone.levels(times, values, labels, delay, batches)
        gains += [(level_gain, bias_gain, filter_gain) for level_gain in _LEVEL_GAINS]
        losses += [rmse(rest + level_gain * level) for level_gain in _LEVEL_GAINS]
    counts = np.isfinite(errors).sum(axis=0)
    evidence = -counts * np.log(np.nan_to_num(losses, nan=1) + 1e-30)
    belief = np.exp(evidence - evidence.max(axis=0))
    found = np.transpose(gains) @ (belief / belief.sum(axis=0))
    if earlier is not None:
        # A short stretch shows little of the drift that a longer history did.
        share = counts / (counts + _EARLIER_LABELS)
        found = share * found + (1 - share) * earlier.table[: len(found)]
    level_gain, bias_gain, filter_gain = found
    return replace(start, level_gain=level_gain, bias_gain=bias_gain, filter_gain=filter_gain)
