"""The native kernels, on NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pyedge import _core
from pyedge._core import instruction_set, instruction_sets
from pyedge.arrays import Floats, as_numbers
from pyedge.errors import InputError

__all__ = ["default_bandwidths", "instruction_set", "instruction_sets", "mmd", "mmd_with_gradient"]


def mmd(
    x: ArrayLike, y: ArrayLike, kernel: str = "rbf", bandwidths: Sequence[float] | None = None
) -> float:
    """Squared maximum mean discrepancy between two sets of rows, in memory linear in the rows.

    This is the biased estimate. `kernel` is "linear", or "rbf": the mean of
    exp(-|a - b|^2 / (2 s^2)) over the bandwidths s, by default `default_bandwidths(y)`.
    """
    return _core.mmd(*_mmd_arguments(x, y, kernel, bandwidths), False)[0]


def mmd_with_gradient(
    x: ArrayLike, y: ArrayLike, kernel: str = "rbf", bandwidths: Sequence[float] | None = None
) -> tuple[float, Floats, Floats]:
    """`mmd`, and its gradients by x and by y with the bandwidths held fixed."""
    return _core.mmd(*_mmd_arguments(x, y, kernel, bandwidths), True)


def default_bandwidths(rows: Floats) -> list[float]:
    """Half, once and twice the rows' root-mean-square distance from their centre."""
    radius = float(np.sqrt(rows.var(axis=0, dtype=np.float64).sum())) or 1.0
    return [radius / 2, radius, radius * 2]


def _mmd_arguments(
    x: ArrayLike, y: ArrayLike, kernel: str, bandwidths: Sequence[float] | None
) -> tuple[Floats, Floats, list[float]]:
    a, b = (v[:, None] if v.ndim == 1 else v for v in (as_numbers(x, "x"), as_numbers(y, "y")))
    if a.ndim != 2 or a.shape[1:] != b.shape[1:] or not a.size or not b.size:
        raise InputError(f"MMD needs two sets of rows of one width, not {a.shape} and {b.shape}.")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise InputError("MMD needs finite values. Leave out the rows with NaN or infinity.")
    if kernel == "linear":
        return a, b, []
    if kernel != "rbf":
        raise InputError(f"the MMD kernel is 'rbf' or 'linear', not {kernel!r}.")
    widths = default_bandwidths(b) if bandwidths is None else [float(s) for s in bandwidths]
    if not widths or not all(1e-18 < s < 1e18 for s in widths):
        raise InputError(f"MMD needs at least one bandwidth, and all positive, not {widths}.")
    return a, b, widths
