"""The device's own samples, from which every recalibration starts afresh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyedge.arrays import Floats, Indices, Mask, Names
from pyedge.errors import InputError
from pyedge.names import id_text
from pyedge.series.timing import runs

MAX_LABELLED = 10_000
# The latest unlabelled samples are kept. Spectra only describe the instrument, while windows are
# trained on.
MAX_UNLABELLED, MAX_UNLABELLED_WINDOWS = 256, 2048


@dataclass(frozen=True, eq=False)
class Ledger:
    """One entry for each sample."""

    keys: tuple[str, ...]
    inputs: Floats  # [samples, inputs], raw
    labels: Floats  # [samples, targets], NaN where unknown
    fitted: Mask  # whether the current calibration has seen these lab values
    times: Floats | None = None  # for a series, whose inputs are windows; ascending in a batch
    batches: Names | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def labelled(self) -> Mask:
        return np.asarray(np.isfinite(self.labels).any(axis=1))

    def take(self, rows: Indices) -> "Ledger":
        keys = tuple(self.keys[row] for row in rows)
        times = None if self.times is None else self.times[rows]
        batches = None if self.batches is None else self.batches[rows]
        return Ledger(keys, self.inputs[rows], self.labels[rows], self.fitted[rows], times, batches)

    @classmethod
    def of(
        cls,
        inputs: Floats,
        labels: Floats,
        ids: Sequence[Any] | None = None,
        times: Floats | None = None,
        batches: Names | None = None,
    ) -> "Ledger":
        """Samples are told apart by time, id, or else content. Replicates are averaged."""
        ids = ids if times is None else [f"at {time:.15g}" for time in times]
        if ids is not None and batches is not None:
            ids = [f"{at} in {batch}" for at, batch in zip(ids, batches, strict=True)]
        groups: dict[str, list[int]] = {}
        for row, key in enumerate(sample_keys(inputs, ids)):
            groups.setdefault(key, []).append(row)
        x = np.empty((len(groups), inputs.shape[1]), np.float32)
        y = np.empty((len(groups), labels.shape[1]))
        for entry, rows in enumerate(groups.values()):
            x[entry] = inputs[rows].mean(axis=0, dtype=np.float64)
            with np.errstate(invalid="ignore"):
                y[entry] = np.nansum(labels[rows], axis=0) / np.isfinite(labels[rows]).sum(axis=0)
        firsts = [rows[0] for rows in groups.values()]
        times, batches = (
            None if times is None else times[firsts],
            None if batches is None else batches[firsts],
        )
        return cls(tuple(groups), x, y, np.zeros(len(groups), bool), times, batches)

    def merged(self, new: "Ledger") -> "Ledger":
        """With `new` added. A sample that is here already keeps what `new` does not replace."""
        by_key = {key: row for row, key in enumerate(self.keys)}
        by_content = {content: row for row, content in enumerate(sample_keys(self.inputs, None))}
        keys = [*self.keys, *new.keys]
        inputs = np.concatenate([self.inputs, new.inputs])
        labels = np.concatenate([self.labels, new.labels])
        fitted = np.concatenate([self.fitted, new.fitted])
        kept = np.ones(len(keys), bool)
        for row, content in enumerate(sample_keys(new.inputs, None), len(self)):
            old = by_key.get(keys[row], by_content.get(content) if self.times is None else None)
            if old is None:
                continue
            values = np.where(np.isnan(labels[row]), labels[old], labels[row])
            fitted[old] &= np.array_equal(values, labels[old], equal_nan=True)
            fitted[old] &= np.array_equal(inputs[row], inputs[old])
            inputs[old], labels[old], kept[row] = inputs[row], values, False
        both = Ledger(tuple(keys), inputs, labels, fitted)
        if self.batches is not None and new.batches is not None:
            both = replace(both, batches=np.concatenate([self.batches, new.batches]))
        if self.times is None or new.times is None:
            return both.take(np.flatnonzero(kept))
        times = np.concatenate([self.times, new.times])
        order = np.concatenate(runs(times, both.batches))
        return replace(both, times=times).take(order[kept[order]])

    def bounded(self) -> "Ledger":
        kept = self.labelled
        spare = np.flatnonzero(~kept)
        if self.times is not None:  # a process moves on, so its oldest lab values may go
            kept[np.flatnonzero(kept)[:-MAX_LABELLED]] = False
        if kept.sum() > MAX_LABELLED:
            raise InputError(
                f"{kept.sum():,} lab samples are more than the {MAX_LABELLED:,} that a calibration "
                "can hold. With so many, train a new model."
            )
        kept[spare[-(MAX_UNLABELLED if self.times is None else MAX_UNLABELLED_WINDOWS) :]] = True
        return self.take(np.flatnonzero(kept))


def sample_keys(inputs: Floats, ids: Sequence[Any] | None) -> list[str]:
    """Each row's id as text, or a digest of the row if it has none."""
    import hashlib  # not needed to predict, and large

    texts = [""] * len(inputs) if ids is None else map(id_text, ids)
    return [
        text or "#" + hashlib.blake2b(row.tobytes(), digest_size=6).hexdigest()
        for row, text in zip(inputs, texts, strict=True)
    ]
