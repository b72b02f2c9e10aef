"""How synthetic rows compare with the real ones that they were learned from."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import ks_2samp

from pyedge.arrays import Floats, Mask
from pyedge_training.relevance import correlations

_COPY = 0.1  # of the usual distance from a real row to its nearest neighbour
_PILE = 0.02  # a share of the rows


@dataclass(frozen=True, eq=False)
class Checks:
    distances: Floats  # for each column: Kolmogorov and Smirnov's, from 0 to 1
    at_limits: Floats  # [2, columns]: the share of real and of synthetic rows at a column's ends
    correlation_gap: float  # the largest difference
    copies: int
    not_finite: int

    @property
    def piled(self) -> Mask:
        """The columns whose ends hold clearly more synthetic rows than real ones."""
        return np.asarray(self.at_limits[1] > 1.5 * self.at_limits[0] + _PILE)


def check(real: Floats, synthetic: Floats) -> Checks:
    is_finite = np.isfinite(synthetic).all(axis=1)
    made, spread = synthetic[is_finite], np.where(real.std(axis=0) > 0, real.std(axis=0), 1)
    known = KDTree(np.unique(real, axis=0) / spread)
    usual = np.median(known.query(known.data, 2)[0][:, 1])
    ends = np.vstack([real, made]).min(axis=0), np.vstack([real, made]).max(axis=0)
    return Checks(
        ks_2samp(real, made, method="asymp").statistic,
        np.array([((x == ends[0]) | (x == ends[1])).mean(axis=0) for x in (real, made)]),
        float(np.abs(correlations(real) - correlations(made)).max()),
        int((known.query(made / spread)[0] <= _COPY * usual).sum()),
        int((~is_finite).sum()),
    )
