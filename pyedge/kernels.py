"""The native kernels, on NumPy arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from pyedge import _core
from pyedge._core import instruction_set, instruction_sets
from pyedge.arrays import Floats, Indices, as_numbers
from pyedge.errors import InputError
from pyedge.graph import INPUT, Graph
from pyedge.series.timing import in_time_order, moments

_GAP = 3.5

__all__ = [
    "MovingAverage",
    "Windower",
    "default_bandwidths",
    "instruction_set",
    "instruction_sets",
    "memberships",
    "mmd",
    "mmd_with_gradient",
    "route",
    "route_batch",
    "windows",
    "wma",
]


class MovingAverage:
    """`wma` one reading at a time, with identical results."""

    def __init__(self, channels: int = 1, alpha: float = 2.0, m: int = 10) -> None:
        self._channels = channels
        with _as_input_error():
            self._native = _core.MovingAverage(channels, alpha, m)

    def push(self, row: ArrayLike) -> Floats:
        return np.asarray(self._native.push(_one_row(row, self._channels))[0])


class Windower:
    """`windows` one reading at a time, with identical results."""

    def __init__(
        self, length: int, channels: int = 1, period: float = 1.0, max_gap: float | None = None
    ) -> None:
        self._shape, self._period, self._last = (length, channels), period, -np.inf
        self.is_full = False  # whether the last window needed no padding
        with _as_input_error():
            self._native = _core.Windower(length, channels, period, max_gap or _GAP * period)

    def push(self, row: ArrayLike, time: float | None = None) -> Floats:
        """The window [length, channels] that ends here; by default one period after the last."""
        if time is None:
            time = self._last + self._period if np.isfinite(self._last) else 0.0
        if not self._last <= time < np.inf:
            raise InputError(f"times must not go back, but {time} follows {self._last}.")
        window, states = self._native.cut(
            np.array([time]), _one_row(row, self._shape[1]), np.ones(1, bool)
        )
        self._last, self.is_full = time, bool(states[0] == 0)
        return window.reshape(self._shape)


def wma(x: ArrayLike, alpha: float = 2.0, m: int = 10) -> Floats:
    """Weighted moving average down the rows, with weights alpha^(m-1) ... alpha^0, newest first.

    x is [rows] or [rows, channels]. Early rows renormalise over the history that exists, and a NaN
    stays for m rows.
    """
    try:
        if (result := _core.try_wma(x, alpha, m)) is not None:
            return result
    except (ValueError, TypeError):
        pass  # the long way names the cause
    rows = _matrix(x)
    return MovingAverage(rows.shape[1], alpha, m)._native.push(rows).reshape(np.shape(x))


def windows(
    x: ArrayLike,
    length: int,
    time: ArrayLike | None = None,
    period: float = 1.0,
    max_gap: float | None = None,
    rows: ArrayLike | None = None,
) -> Floats:
    """[rows, length, channels]: the window that ends at each row, or only at `rows`, oldest first.

    Slots are `period` apart; each holds the latest reading no later than half a period after it.
    A wait of more than `max_gap` (3.5 periods by default) starts afresh, and slots before the first
    reading repeat it. A row that is not finite or has no time is skipped; its own window is NaN.
    """
    values = _matrix(x)
    is_even = time is rows is max_gap is None and 0 < period < 1e300 and isinstance(length, int)
    if (
        is_even
        and abs(length) < 1 << 30
        and (even := _core.try_windows(values, length)) is not None
    ):
        return even
    times = period * np.arange(len(values)) if time is None else moments(time)
    if times.shape != (len(values),):
        raise InputError(
            f"there are {times.size} times for {len(values)} rows. Give one for each row."
        )
    windower = Windower(length, values.shape[1], period, max_gap)._native
    if rows is None and (
        time is None or (np.isfinite(times).all() and (np.diff(times) >= 0).all())
    ):
        return windower.cut(times, values, np.ones(len(times), bool))[0].reshape(
            -1, length, values.shape[1]
        )
    chosen = np.arange(len(values))[slice(None) if rows is None else np.asarray(rows)].ravel()
    order = in_time_order(times)
    wanted = np.isin(order, chosen)
    cut = windower.cut(times[order], values[order], wanted)[0]
    places = np.full(len(values), -1)
    places[order[wanted]] = np.arange(len(cut))
    padded = np.vstack([cut, np.full((1, cut.shape[1]), np.nan, np.float32)])
    return np.asarray(padded[places[chosen]]).reshape(-1, length, values.shape[1])


def route(x: ArrayLike, centroids: ArrayLike) -> tuple[Indices, Floats]:
    """Each row's nearest centroid, and its Euclidean distance: -1 and infinity if not finite."""
    return _core.route(*_routing_arguments(x, centroids), False)[:2]


def route_batch(x: ArrayLike, centroids: ArrayLike) -> tuple[int, float]:
    """The centroid with the least mean distance from the finite rows, and that distance."""
    nearest, _, squares = _core.route(*_routing_arguments(x, centroids), True)
    if not (nearest >= 0).any():
        raise InputError("routing a batch needs at least one finite row.")
    means = np.sqrt(squares[:, nearest >= 0]).mean(axis=1, dtype=float)
    return int(means.argmin()), float(means.min())


def memberships(x: ArrayLike, centroids: ArrayLike) -> Floats:
    """[rows, centroids]: fuzzy C-means memberships (fuzzifier 1.5), as soft routing uses."""
    rows, centres = _routing_arguments(x, centroids)
    graph = Graph.with_input(rows.shape[1]).then(
        "route", "r", "route", [INPUT], {"soft": 1}, centroids=centres
    )
    return graph.evaluate(rows, "r")[:, :-2]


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


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"{error}.") from error


def _matrix(x: ArrayLike) -> Floats:
    rows = as_numbers(x, "x")
    if rows.ndim > 2:
        raise InputError(f"x has shape {rows.shape}, but must be [rows] or [rows, channels].")
    return rows[:, None] if rows.ndim == 1 else rows


def _routing_arguments(x: ArrayLike, centroids: ArrayLike) -> tuple[Floats, Floats]:
    rows, centres = _matrix(x), _matrix(centroids)
    if rows.shape[1] != centres.shape[1] or not centres.size:
        raise InputError(f"rows {rows.shape} and centroids {centres.shape} must have one width.")
    return rows, centres


def _one_row(row: ArrayLike, channels: int) -> Floats:
    values = as_numbers(row, "a reading").reshape(1, -1)
    if values.size != channels:
        raise InputError(f"a reading has {values.size} values, but must have {channels}.")
    return values


def _mmd_arguments(
    x: ArrayLike, y: ArrayLike, kernel: str, bandwidths: Sequence[float] | None
) -> tuple[Floats, Floats, list[float]]:
    a, b = _matrix(x), _matrix(y)
    if a.shape[1:] != b.shape[1:] or not a.size or not b.size:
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
