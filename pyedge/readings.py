"""Values with their interval, status and reason."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats

# By code: the engine's faults, then the distances of the qualify op in their order.
_OUTCOMES = (
    ("good", ""),
    ("bad", "an input is missing or not a finite number"),
    ("bad", "the inputs give no finite result, as a flat spectrum does"),
    ("uncertain", "more extreme than the calibration samples (Hotelling T2)"),
    ("uncertain", "unlike the calibration samples (Q residual)"),
)
_FAULTS = 2
_STATUSES, _REASONS = (np.array(texts, object) for texts in zip(*_OUTCOMES, strict=True))


@dataclass(frozen=True, eq=False)
class Reading:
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
        return Reading(
            self.value[row], self.lower[row], self.upper[row], self.status[row], self.reason[row]
        )

    def __iter__(self) -> Iterator[Reading]:
        return (self[row] for row in range(len(self)))

    @classmethod
    def from_engine(cls, value: Floats, qualified: Floats, faults: NDArray[np.uint8]) -> "Readings":
        targets = value.shape[1]
        over = qualified[:, -1]
        codes = np.where(over > 0, over + _FAULTS, faults).astype(np.intp)
        lower, upper = qualified[:, :targets], qualified[:, targets:-1]
        return cls(value, lower, upper, _STATUSES[codes], _REASONS[codes])
