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
    ("bad", "the time or the batch is missing"),
    ("uncertain", "a missing signal was estimated from the others"),
)
NO_TIME, ESTIMATED = 6, 7
_FAULTS = 2
_STATUSES, _REASONS = (np.array(texts, object) for texts in zip(*OUTCOMES, strict=True))


class Reading(NamedTuple):
    """One row's result. The arrays have one entry for each target, NaN if the status is bad."""

    value: Floats
    lower: Floats
    upper: Floats
    status: str
    reason: str
    phase: int = 0  # of a routed model, from 1; else 0
    distance: float = 0.0  # from that phase's centroid


@dataclass(frozen=True, eq=False)
class Readings:
    """`Reading`s as arrays: [rows, targets] for numbers and [rows] for text."""

    value: Floats
    lower: Floats
    upper: Floats
    status: NDArray[np.object_]
    reason: NDArray[np.object_]
    phase: Indices
    distance: Floats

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
    def of(
        cls,
        value: Floats,
        lower: Floats,
        upper: Floats,
        outcomes: Indices,
        route: Floats | None = None,
    ) -> "Readings":
        """`route` is [rows, 2], the engine's phase and distance, or has no columns."""
        if route is None or not route.shape[1]:
            phase, distance = np.zeros(len(value), np.int32), np.zeros(len(value), np.float32)
        else:
            phase, distance = (
                np.nan_to_num(route[:, 0] + 1).astype(np.int32),
                np.nan_to_num(route[:, 1]),
            )
        return cls(value, lower, upper, _STATUSES[outcomes], _REASONS[outcomes], phase, distance)

    @classmethod
    def empty(cls, rows: int, targets: int, outcome: int) -> "Readings":
        value, lower, upper = np.full((3, rows, targets), np.nan, np.float32)
        return cls.of(value, lower, upper, np.full(rows, outcome, np.uint8))

    @classmethod
    def from_engine(cls, value: Floats, qualified: Floats, faults: NDArray[np.uint8]) -> "Readings":
        targets, over = value.shape[1], qualified[:, 2 * value.shape[1]]
        outcomes = np.where(over > 0, over + _FAULTS, faults).astype(np.intp)
        return cls.of(value, qualified[:, :targets], qualified[:, targets : 2 * targets], outcomes)
