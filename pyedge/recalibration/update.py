"""What refitting one member gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pyedge.arrays import Floats, Mask, Tensors
from pyedge.graph import Member
from pyedge.model import Base


@dataclass(frozen=True, eq=False)
class Update:
    held_out: Floats  # [rows, targets]: standardised predictions made without that row's label
    tensors: Tensors = field(default_factory=dict)
    summaries: Tensors = field(default_factory=dict)
    note: str = ""


# From a base, one of its members, raw inputs and standardised labels (NaN where unknown).
Updater = Callable[[Base, Member, Floats, Floats], Update]


def folds(labels: Floats, count: int, seed: int) -> list[Mask]:
    """The rows that each fold holds out. Unlabelled rows are never held out."""
    labelled = np.flatnonzero(np.isfinite(labels).any(axis=1))
    shuffled = np.random.default_rng(seed).permutation(labelled)
    rows = np.arange(len(labels))
    return [np.isin(rows, shuffled[fold::count]) for fold in range(min(count, len(labelled)))]
