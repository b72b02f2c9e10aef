"""Values with their interval, status and reason."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats, Indices

# Status and reason, by the codes of Outcome in csrc/engine/stream.h.
OUTCOMES = (
    ("good", ""),
    ("bad", "an input is missing or not a finite number"),
    ("bad", "the inputs give no finite result, as a flat spectrum does"),
    ("uncertain", "more extreme than the calibration samples (Hotelling T2)"),
    ("uncertain", "unlike the calibration samples (Q residual)"),
    ("uncertain", "warm-up: the window is not full yet, after the start or a gap"),
    ("bad", "the time is missing"),
)
NO_TIME = 6
_FAULTS = 2
_STATUSES, _REASONS = (np.array(texts, object) for texts in zip(*OUTCOMES, strict=True))


class Reading(NamedTuple):
    """One row's result. The arrays have one entry for each target, NaN if the status is bad."""

    value: Floats
    lower: Floats
    upper: Floats
    status: str
    reason: str


@dataclass(frozen=True, eq=False)
class Readings:
    """`Reading`s as arrays: [rows, targets] for numbers and [rows] for text."""

    value: Floats
    lower: Floats
    upper: Floats
    status: NDArray[np.object_]
    reason: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, row: int) -> Reading:
        return Reading(*(column[row] for column in vars(self).values()))

    def __iter__(self) -> Iterator[Reading]:
        return (self[row] for row in range(len(self)))

    def put(self, rows: Indices, others: "Readings") -> None:
        for name, column in vars(self).items():
            column[rows] = getattr(others, name)

    @classmethod
    def of(cls, value: Floats, lower: Floats, upper: Floats, outcomes: Indices) -> "Readings":
        return cls(value, lower, upper, _STATUSES[outcomes], _REASONS[outcomes])

    @classmethod
    def empty(cls, rows: int, targets: int, outcome: int) -> "Readings":
        value, lower, upper = np.full((3, rows, targets), np.nan, np.float32)
        return cls.of(value, lower, upper, np.full(rows, outcome, np.uint8))

    @classmethod
    def from_engine(cls, value: Floats, qualified: Floats, faults: NDArray[np.uint8]) -> "Readings":
        targets, over = value.shape[1], qualified[:, -1]
        outcomes = np.where(over > 0, over + _FAULTS, faults).astype(np.intp)
        return cls.of(value, qualified[:, :targets], qualified[:, targets:-1], outcomes)
