"""Rows to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyedge import _core
from pyedge.arrays import Floats, Indices, Mask, evenly
from pyedge.errors import InputError
from pyedge.ledger import MAX_LABELLED, sample_keys
from pyedge.schema import Schema
from pyedge.series.timing import in_time_order


@dataclass(frozen=True, eq=False)
class Samples:
    schema: Schema
    inputs: Floats  # [rows, inputs]; once `windowed`, [rows, history * inputs]
    labels: Floats  # [rows, targets], NaN where unknown
    ids: Sequence[Any] | None  # an entry is None for a row without one
    rows: Indices  # where each stood in the caller's data, from zero
    times: Floats | None = None  # for a series

    @classmethod
    def of(
        cls,
        schema: Schema,
        inputs: Floats,
        labels: Floats,
        ids: Sequence[Any] | None = None,
        times: Floats | None = None,
    ) -> "Samples":
        if ids is not None and len(ids) != len(inputs):
            raise InputError(f"there are {len(ids)} ids for {len(inputs)} rows. Give one for each.")
        names = None if ids is None else list(ids)
        return cls(schema, inputs, labels, names, np.arange(len(inputs)), times)

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def labelled(self) -> Mask:
        return np.asarray(np.isfinite(self.labels).any(axis=1))

    @property
    def complete(self) -> Mask:
        """The rows whose inputs the engine accepts."""
        return np.asarray((np.abs(self.inputs) < 1e15).all(axis=1))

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

    def folds(self, count: int, seed: int) -> list[Mask]:
        return folds(
            self.labels, count, seed, self.schema, None if self.schema.timing else self.groups
        )

    def take(self, chosen: Mask | Indices) -> "Samples":
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        ids = None if self.ids is None else [self.ids[row] for row in rows.tolist()]
        times = None if self.times is None else self.times[rows]
        return Samples(
            self.schema, self.inputs[rows], self.labels[rows], ids, self.rows[rows], times
        )

    def name(self, row: int) -> str:
        known = None if self.ids is None else self.ids[row]
        return f"row {self.rows[row] + 1}" if known is None else f"sample {known}"

    def names(self, chosen: Mask) -> str:
        rows = np.flatnonzero(chosen).tolist()
        return ", ".join(map(self.name, rows[:10])) + (", ..." if len(rows) > 10 else "")

    def windowed(self, unlabelled: int) -> "Samples":
        """For a series: whole windows in order of time, at the labelled rows and at some others.

        Only those windows are ever stored. Other kinds of samples are returned as they are.
        """
        timing = self.schema.timing
        if timing is None:
            return self
        assert self.times is not None
        order = in_time_order(self.times)
        times, inputs = self.times[order], self.inputs[order]

        def cut(wanted: Mask) -> tuple[Floats, Indices]:
            sizes = timing.history, inputs.shape[1], timing.period, timing.max_gap
            return _core.Windower(*sizes).cut(times, inputs, wanted)

        wanted = np.zeros(len(order), bool)
        whole, labelled = cut(wanted)[1] == 0, self.labelled[order]
        for kind, most in ((labelled, MAX_LABELLED), (~labelled, unlabelled)):
            rows = np.flatnonzero(whole & kind)
            wanted[rows[evenly(len(rows), most)]] = True
        return replace(self.take(order[wanted]), inputs=cut(wanted)[0])


def folds(
    labels: Floats, count: int, seed: int, schema: Schema, groups: Indices | None = None
) -> list[Mask]:
    """The labelled rows that each fold holds out.

    A series is cut into stretches of time, since neighbours would vouch for each other.
    """
    labelled = np.isfinite(labels).any(axis=1)
    groups = np.arange(len(labels)) if groups is None else groups
    distinct = np.unique(groups[labelled])
    if schema.timing is None:
        distinct = np.random.default_rng(seed).permutation(distinct)
    parts = np.array_split(distinct, min(count, len(distinct)))
    return [np.isin(groups, part) & labelled for part in parts]
