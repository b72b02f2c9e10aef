"""What production looks like, judged from lab results that may cover only the flagged samples.

Choosing samples by their score leaves the chance of an event at each score as it is, so a refit
needs no correction. It does hide the misses: among flagged samples, recall is always 100%. So each
band of scores that the lab has seen too little of is filled in from the validation rows.
"""

import numpy as np

from pyedge.arrays import Floats
from pyedge.screening.decision import Tally

_BANDS = (0.5, 0.8, 0.95)  # quantiles of the unflagged samples' scores
_FEW = 0.25  # of the lab samples: fewer unflagged ones say little about the usual sample


def is_mostly_flagged(scores: Floats, threshold: float) -> bool:
    return bool(np.mean(scores < threshold) < _FEW)


def unconfirmed(scores: Floats, expected: Tally, thresholds: list[float]) -> Floats:
    """Counts, at the `expected` scores, of the samples that went by without a lab result.

    `scores` are the lab samples'. All samples over every threshold are taken to have gone there.
    """
    mass, low = expected.counts.sum(axis=0), expected.scores < min(thresholds)
    shares = np.cumsum(mass * low) / max(mass @ low, 1e-30)
    inner = expected.scores[np.minimum(np.searchsorted(shares, _BANDS), len(mass) - 1)]
    edges = np.unique(np.r_[np.minimum(inner, min(thresholds)), thresholds])
    band = np.searchsorted(edges, expected.scores, "right")
    seen = np.bincount(np.searchsorted(edges, scores, "right"), minlength=len(edges) + 1)
    usual = np.bincount(band, mass, len(edges) + 1) + 1e-30
    due = usual * seen[-1] / max(usual[-1], 1e-9 * usual.sum())
    return np.asarray(expected.counts * (np.maximum(due - seen, 0) / usual)[band])


def at_prevalence(tally: Tally, odds: float) -> Tally:
    """One sample that passes, and `odds` events."""
    return Tally(tally.scores, tally.counts / tally.counts.sum(1, keepdims=True) * [[1], [odds]])
