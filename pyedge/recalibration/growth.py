"""Intervals that grow with the value, as a batch's errors do from inoculation to harvest."""

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.graph import QUALIFIED, named
from pyedge.metrics import mean_error, rmse

_GROWTHS = (0.0, 0.5, 1.0, 2.0)  # for each standard deviation of the lab values


def fit_growth(labels: Floats, errors: Floats) -> Tensors:
    """For each target, the growth under which these held-out errors are most probable."""
    floor, spread = np.nanmin(labels, axis=0), np.nanstd(labels, axis=0)

    def tensors(growth: Floats | float) -> Tensors:
        return named(QUALIFIED, floor=floor, growth=growth / spread)

    def cost(growth: float) -> Floats:
        sizes = interval_sizes(tensors(growth), labels + errors)
        return np.asarray(np.log(rmse(errors / sizes) + 1e-30) + mean_error(np.log(sizes)))

    return tensors(np.take(_GROWTHS, np.argmin([cost(growth) for growth in _GROWTHS], axis=0)))


def interval_sizes(tensors: Tensors, values: Floats) -> Floats:
    """What the qualify op multiplies the half width by, at these values."""
    floor, growth = (tensors.get(f"{QUALIFIED}.{role}", 0.0) for role in ("floor", "growth"))
    return np.asarray(1 + growth * np.maximum(values - floor, 0))
