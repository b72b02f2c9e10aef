"""Rows to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from pyedge.arrays import Floats, Indices, Mask
from pyedge.ledger import sample_keys
from pyedge.schema import Schema


@dataclass(frozen=True, eq=False)
class Samples:
    schema: Schema
    inputs: Floats  # [rows, inputs]
    labels: Floats  # [rows, targets], NaN where unknown
    ids: Sequence[Any]  # None for a row without one
    rows: Indices  # where each stood in the caller's data, from zero

    @classmethod
    def of(
        cls, schema: Schema, inputs: Floats, labels: Floats, ids: Sequence[Any] | None = None
    ) -> "Samples":
        names = [None] * len(inputs) if ids is None else list(ids)
        return cls(schema, inputs, labels, names, np.arange(len(inputs)))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def groups(self) -> Indices:
        """Replicates (one id) and copies share a number, and stay together in validation."""
        numbers: dict[str, int] = {}
        groups = []
        pairs = zip(sample_keys(self.inputs, self.ids), sample_keys(self.inputs, None), strict=True)
        for row, (key, content) in enumerate(pairs):
            groups.append(numbers.get(key, numbers.get(content, row)))
            numbers[key] = numbers[content] = groups[-1]
        return np.unique(groups, return_inverse=True)[1]

    def take(self, chosen: Mask) -> "Samples":
        ids = list(compress(self.ids, chosen))
        return Samples(
            self.schema, self.inputs[chosen], self.labels[chosen], ids, self.rows[chosen]
        )

    @property
    def complete(self) -> Mask:
        """The rows whose inputs the engine accepts."""
        return np.asarray((np.abs(self.inputs) < 1e15).all(axis=1))

    def name(self, row: int) -> str:
        return f"row {self.rows[row] + 1}" if self.ids[row] is None else f"sample {self.ids[row]}"
