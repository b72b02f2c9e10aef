"""How long a signal may stand still before its sensor counts as frozen."""

import numpy as np

from pyedge.arrays import Tensors
from pyedge.samples import Samples

FROZEN_AFTER = "signals.frozen_after"
_MARGIN = 3.0  # times the longest that it stood still in training
_LEAST_PERIODS = 20
_NEVER = 1e30
_SET_POINT = 0.5  # a signal that stood still for this share of a run is a setting, not a sensor


def frozen_limits(readings: Samples) -> Tensors:
    """For each signal, in the clock's unit. A wait between readings does not count as stillness."""
    timing, times, rows = readings.schema.timing, readings.times, readings.inputs
    assert timing is not None and times is not None
    longest = np.zeros(rows.shape[1])
    for run in readings.runs:
        clock = np.r_[0, np.cumsum(np.minimum(np.diff(times[run]), timing.max_gap))]
        for signal, values in enumerate(rows[run].T):
            known = np.isfinite(values)
            if known.sum() < 2:
                continue
            at = clock[known]
            still = np.diff(np.r_[at[0], at[1:][np.diff(values[known]) != 0], at[-1]]).max()
            is_setting = still > max(_SET_POINT * clock[-1], _LEAST_PERIODS * timing.period)
            longest[signal] = max(longest[signal], _NEVER if is_setting else still)
    limits = np.clip(_MARGIN * longest, _LEAST_PERIODS * timing.period, _NEVER)
    return {FROZEN_AFTER: limits.astype(np.float32)}
