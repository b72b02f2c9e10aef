"""The device's own samples, from which every recalibration starts afresh."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyedge.arrays import Floats, Indices, Mask
from pyedge.errors import InputError

MAX_LABELLED = 10_000
MAX_UNLABELLED = 256  # the latest are kept; they only describe the instrument


@dataclass(frozen=True, eq=False)
class Ledger:
    """One entry for each sample."""

    keys: tuple[str, ...]
    inputs: Floats  # [samples, inputs], raw
    labels: Floats  # [samples, targets], NaN where unknown
    fitted: Mask  # whether the current calibration has seen these lab values

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def labelled(self) -> Mask:
        return np.asarray(np.isfinite(self.labels).any(axis=1))

    def take(self, rows: Indices) -> "Ledger":
        keys = tuple(self.keys[row] for row in rows)
        return Ledger(keys, self.inputs[rows], self.labels[rows], self.fitted[rows])

    @classmethod
    def of(cls, inputs: Floats, labels: Floats, ids: Sequence[Any] | None = None) -> "Ledger":
        """Samples are told apart by id, or else by content. Replicates are averaged."""
        groups: dict[str, list[int]] = {}
        for row, key in enumerate(sample_keys(inputs, ids)):
            groups.setdefault(key, []).append(row)
        x = np.empty((len(groups), inputs.shape[1]), np.float32)
        y = np.empty((len(groups), labels.shape[1]))
        for entry, rows in enumerate(groups.values()):
            x[entry] = inputs[rows].mean(axis=0, dtype=np.float64)
            with np.errstate(invalid="ignore"):
                y[entry] = np.nansum(labels[rows], axis=0) / np.isfinite(labels[rows]).sum(axis=0)
        return cls(tuple(groups), x, y, np.zeros(len(groups), bool))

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
            old = by_key.get(keys[row], by_content.get(content))
            if old is None:
                continue
            values = np.where(np.isnan(labels[row]), labels[old], labels[row])
            fitted[old] &= np.array_equal(values, labels[old], equal_nan=True)
            fitted[old] &= np.array_equal(inputs[row], inputs[old])
            inputs[old], labels[old], kept[row] = inputs[row], values, False
        return Ledger(tuple(keys), inputs, labels, fitted).take(np.flatnonzero(kept))

    def bounded(self) -> "Ledger":
        kept = self.labelled
        if kept.sum() > MAX_LABELLED:
            raise InputError(
                f"{kept.sum():,} lab samples are more than the {MAX_LABELLED:,} that a calibration "
                "can hold. With so many, train a new model."
            )
        kept[np.flatnonzero(~kept)[-MAX_UNLABELLED:]] = True
        return self.take(np.flatnonzero(kept))


def sample_keys(inputs: Floats, ids: Sequence[Any] | None) -> list[str]:
    """Each row's id as text, or a digest of the row if it has none."""
    texts = [""] * len(inputs) if ids is None else map(_id_text, ids)
    return [
        text or "#" + hashlib.blake2b(row.tobytes(), digest_size=6).hexdigest()
        for row, text in zip(inputs, texts, strict=True)
    ]


def _id_text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()
