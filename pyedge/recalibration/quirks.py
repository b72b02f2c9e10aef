"""How much of a refit to take when a few batches cannot show whether their quirks will recur."""

from dataclasses import replace

import numpy as np

from pyedge.arrays import Floats, Indices
from pyedge.graph import OUTPUT
from pyedge.metrics import rmse
from pyedge.model import Base
from pyedge.recalibration.candidate import Candidate, Refit

_QUIRK = 2.0  # an ordinary batch errs by up to this many times the RMSE on held-out batches
_LUCK = 3.0  # lab values' worth of doubt about how large a batch's error really is


def refit_batches(
    base: Base,
    inputs: Floats,
    labels: Floats,
    groups: Indices | None,
    refit: Refit,
    is_new: bool,
) -> Candidate:
    """Only the share of the new batches' squared error that quirks cannot explain is learned.

    The model's error on held-out batches says how large quirks are, and they average out over
    batches. If the process `is_new` by the user's word, a shift needs no proof.
    """
    before, known = base.graph.evaluate(inputs) - labels, np.isfinite(labels)
    batches = 1 if groups is None else len(np.unique(groups[known.any(axis=1)]))
    quirks = (base.summaries["target.rmse"] / (rmse(before) + 1e-30)) ** 2 / batches
    if is_new:
        shares = 1 / (1 + 2 * quirks)
    else:
        shares = 1 - _QUIRK**2 * quirks * (1 + _LUCK / known.sum(axis=0).clip(1))
    shares = np.nan_to_num(shares).clip(0)
    if not shares.any():
        note = "This is within the usual differences between batches."
        return Candidate({}, {}, shares > 0, before, (note,))
    full = refit(base, inputs, np.where(shares > 0, labels, np.nan), groups)
    if not full.changed.any():
        return full
    graph, shares = base.graph, shares * full.changed
    ends = {OUTPUT, *(end.output for member in graph.members for end in member.phases or [member])}
    tensors, overall = dict(full.tensors), shares[full.changed].mean()
    for name in tensors.keys() & graph.tensors.keys():
        old, (layer, _, role) = graph.tensors[name], name.rpartition(".")
        if old.dtype.kind == "f" and role in ("weight", "bias"):
            share = shares.reshape(-1, *[1] * (old.ndim - 1)) if layer in ends else overall
            tensors[name] = (old + share * (tensors[name] - old)).astype(np.float32)
    note = (
        f"With {batches} batch{'es' * (batches > 1)}, about {overall:.0%} of the change is taken."
    )
    errors = before + shares * np.nan_to_num(full.errors - before)
    return replace(full, tensors=tensors, errors=errors, notes=(*full.notes, note))
