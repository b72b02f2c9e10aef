"""Windows, the moving average, routing and MMD against NumPy, SciPy, scikit-learn and PyTorch."""

from functools import partial

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d
from scipy.signal import lfilter
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import euclidean_distances

from pyedge import kernels
from pyedge.arrays import Floats
from pyedge.timing import time_calls
from tasks import print_table

_WAITS = [0.02, 0.94, 0.02, 0.015, 0.005]
_BANDWIDTHS = [1.0, 2.0, 4.0]


def compare_kernels() -> None:
    random, rows = np.random.default_rng(0), []
    for count, width, length in ((500, 9, 21), (200_000, 9, 21), (20_000, 200, 5)):
        x = random.normal(size=(count, width)).astype(np.float32)
        places = np.maximum(np.arange(count)[:, None] + np.arange(1 - length, 1), 0)
        calls = {
            "native": partial(kernels.windows, x, length),
            "NumPy strides": partial(_windows_by_strides, x, length),
            "NumPy take": partial(np.take, x, places, axis=0),
            "PyTorch": partial(_windows_in_torch, torch.tensor(x), length),
        }
        rows.append(_row(f"Windows of {length}, even times, {count:,} x {width}", calls))
        times = np.cumsum(random.choice([0.9, 1.0, 1.1, 2.0, 9.0], count, p=_WAITS))
        calls = {
            "native": partial(kernels.windows, x, length, times),
            "NumPy": partial(_windows_by_search, x, length, times),
        }
        np.testing.assert_array_equal(calls["native"](), calls["NumPy"]())
        rows.append(_row(f"Windows of {length}, jitter and gaps, {count:,} x {width}", calls))
    taps = (2.0 ** np.arange(10) / 1023).astype(np.float32)
    for count, width in ((500, 1), (500, 9), (1_000_000, 1), (200_000, 9), (20_000, 200)):
        x = random.normal(size=(count, width)).astype(np.float32)
        calls = {
            "native": partial(kernels.wma, x),
            "NumPy einsum": lambda x=x: np.einsum("rct,t->rc", sliding_window_view(x, 10, 0), taps),
            "SciPy lfilter": partial(lfilter, taps[::-1], np.ones(1, np.float32), x, axis=0),
            "SciPy correlate1d": partial(correlate1d, x, taps, axis=0, origin=4),
            "PyTorch": partial(
                torch.conv2d, torch.tensor(x)[None, None], torch.tensor(taps)[None, None, :, None]
            ),
        }
        if width == 1:
            calls["NumPy correlate"] = partial(np.correlate, x[:, 0], taps)
        rows.append(_row(f"WMA of 10, {count:,} x {width}", calls))
    for count, width, phases in ((800, 8, 3), (100_000, 8, 3), (100_000, 20, 8)):
        x = random.normal(size=(count, width)).astype(np.float32)
        fitted = KMeans(phases, n_init=1, random_state=0).fit(x[:800])
        c = fitted.cluster_centers_
        calls = {
            "native": partial(kernels.route, x, c),
            "NumPy": lambda x=x, c=c: ((c * c).sum(1) - x @ (2 * c.T)).argmin(1),
            "scikit-learn KMeans": partial(fitted.predict, x),
            "scikit-learn argmin": partial(pairwise_distances_argmin, x, c),
            "PyTorch": partial(_nearest_in_torch, torch.tensor(x), torch.tensor(c)),
        }
        rows.append(_row(f"Routing, {count:,} x {width}, {phases} centroids", calls))
    for count, width in ((200, 8), (2000, 8), (2000, 64)):
        x, y = random.normal(size=(2, count, width)).astype(np.float32)
        calls = {
            "native": partial(kernels.mmd, x, y, "rbf", _BANDWIDTHS),
            "NumPy": partial(
                _mmd,
                x,
                y,
                lambda a, b: (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T,
                np.exp,
            ),
            "scikit-learn": partial(_mmd, x, y, partial(euclidean_distances, squared=True), np.exp),
            "PyTorch": partial(
                _mmd,
                torch.tensor(x),
                torch.tensor(y),
                lambda a, b: torch.cdist(a, b) ** 2,
                torch.exp,
            ),
        }
        rows.append(_row(f"RBF MMD, {count:,} + {count:,} x {width}", calls))
    print_table(["Kernel", "Native, us", "Fastest peer", "Peer, us", "Ratio"], rows)


def _windows_by_strides(x: Floats, length: int) -> Floats:
    """Copied, as a network needs them. The first rows, which lack history, are left out."""
    flat = sliding_window_view(x.ravel(), length * x.shape[1])[:: x.shape[1]]
    return np.ascontiguousarray(flat)


def _windows_by_search(x: Floats, length: int, times: Floats) -> Floats:
    limits = times[:, None] - (length - 1.5 - np.arange(length))
    places = np.searchsorted(times, limits, "right") - 1
    rows = np.arange(len(x))
    starts = np.maximum.accumulate(rows * (np.diff(times, prepend=times[0]) > 3.5))
    return x.take(places.clip(starts[:, None], rows[:, None]), axis=0)


def _windows_in_torch(x: torch.Tensor, length: int) -> torch.Tensor:
    return x.flatten().unfold(0, length * x.shape[1], x.shape[1]).contiguous()


def _nearest_in_torch(x: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    return torch.addmm((c * c).sum(1), x, c.T, alpha=-2).argmin(1)


def _mmd(x: Floats, y: Floats, squares, exp) -> float:
    def mean_kernel(a: Floats, b: Floats) -> float:
        distances = squares(a, b)
        return sum(float(exp(distances * (-0.5 / s**2)).mean()) for s in _BANDWIDTHS) / len(
            _BANDWIDTHS
        )

    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


def _row(name: str, calls: dict) -> list[str]:
    times = {label: taken.median for label, taken in time_calls(calls, 0.25).items()}
    ours = times.pop("native")
    best = min(times, key=times.get)
    return [name, f"{ours:,.1f}", best, f"{times[best]:,.1f}", f"{times[best] / ours:.1f}x"]
