"""What a few held-out errors do and do not show, for each target.

The rules are in csrc/learn/evidence.h, where the C library finds them too. Arrays are [rows,
targets], NaN where unknown.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyedge import _core
from pyedge.arrays import Floats, Mask

TO_ACCEPT, TO_REFUSE = _core.TO_ACCEPT, 0.9  # the confidence needed for a change, and against one

student_quantile = _core.student_quantile


def clearly_smaller(errors: Floats, others: Floats, confidence: float = TO_ACCEPT) -> Mask:
    return _for_each_target(_core.clearly_smaller, [errors, others], confidence)


def justify_change(errors: Floats, base_errors: Floats, usual: Floats, has_moved: bool) -> Mask:
    """`usual` is the base's RMSE. `has_moved`: the inputs already show another instrument."""
    return _for_each_target(_core.convincing, [errors, base_errors], usual, has_moved)


def much_worse(errors: Floats, current_errors: Floats) -> Mask:
    return _for_each_target(_core.much_worse, [errors, current_errors])


def stated_rmse(errors: Floats, earlier: Floats | float = 0.0) -> Floats:
    return _for_each_target(_core.stated_rmse, [errors], earlier)


def half_widths(errors: Floats, earlier: Floats | float = 0.0) -> Floats:
    """Of intervals that cover 90% of such errors."""
    return _for_each_target(_core.half_width, [errors], earlier)


def unrelated(labels: Floats, errors: Floats, base_errors: Floats, usual: Floats) -> Mask:
    """Whether the lab values look as if they belong to other samples."""
    return _for_each_target(_core.unrelated, [labels, errors, base_errors], usual)


def gross_errors(values: Floats, labels: Floats, usual: Floats, least: Floats) -> Mask:
    """[rows, targets]: lab values too far from the others' pattern to be real."""
    return _for_each_target(_core.gross_errors, [values, labels], usual, least).T


def too_many_outside(errors: Floats, widths: Floats) -> Mask:
    return _for_each_target(_core.too_many_outside, [errors], widths)


def distance_limits(distances: Floats) -> Floats:
    """For each column of held-out distances."""
    return _for_each_target(_core.distance_limit, [distances])


def _for_each_target(
    rule: Callable[..., Any], tables: list[Floats], *settings: Any
) -> np.ndarray[Any, Any]:
    count = tables[0].shape[1]
    own = [np.broadcast_to(setting, count).tolist() for setting in settings]
    return np.array([rule(*given) for given in zip(*(t.T for t in tables), *own, strict=True)])
