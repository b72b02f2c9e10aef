"""Standing in for a signal that is missing, from the signals that are not."""

import numpy as np

from pyedge.arrays import Floats, Indices, Mask, Tensors
from pyedge.graph import named

BRIDGED = "bridge.signals"  # 1 for each signal that the model was trained to do without


def summarise_signals(rows: Floats) -> Tensors:
    """Each signal's mean and spread, and their correlations over the rows that have both."""
    known = np.isfinite(rows)
    mean, spread = np.nanmean(rows, axis=0, dtype=float), np.nanstd(rows, axis=0, dtype=float)
    z = np.where(known, rows - mean, 0) / np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(z.T @ z / np.maximum(known.T.astype(float) @ known, 1))
    # Pairs taken from different rows need not make a valid matrix.
    correlation = vectors * np.maximum(values, 0.01) @ vectors.T
    return named("bridge", mean=mean, spread=spread, correlation=correlation)


def absent_signals(rows: Floats, batches: list[Indices]) -> Mask:
    """Those that some batch lacks on most of its rows."""
    return np.asarray(
        np.any([np.isnan(rows[batch]).mean(axis=0) > 0.5 for batch in batches], axis=0)
    )


def bridge(rows: Floats, signals: Mask, summaries: Tensors) -> tuple[Floats, Mask]:
    """The rows with those signals' gaps set to their conditional mean, and which rows had any."""
    gaps = np.isnan(rows)
    filled = (
        gaps.any(axis=1) & ~gaps[:, ~signals].any(axis=1) & (2 * gaps.sum(axis=1) <= rows.shape[1])
    )
    if not filled.any():
        return rows, filled
    mean, spread, correlation = (
        summaries[f"bridge.{n}"].astype(float) for n in ("mean", "spread", "correlation")
    )
    result = rows.copy()
    for gap in np.unique(gaps[filled], axis=0):
        chosen = np.flatnonzero(filled & (gaps == gap).all(axis=1))
        weights = np.linalg.solve(correlation[np.ix_(~gap, ~gap)], correlation[np.ix_(~gap, gap)])
        z = (rows[np.ix_(chosen, ~gap)] - mean[~gap]) / np.where(spread > 0, spread, np.inf)[~gap]
        result[np.ix_(chosen, gap)] = mean[gap] + spread[gap] * (z @ weights)
    return result, filled
