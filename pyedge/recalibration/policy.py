"""Recalibration: refit from the base and the whole ledger, and accept only on evidence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from pyedge.arrays import Floats, Mask
from pyedge.errors import InputError
from pyedge.graph import OUTPUT, QUALIFIED
from pyedge.ledger import Ledger
from pyedge.metrics import rmse
from pyedge.model import Calibration, Model
from pyedge.recalibration.candidate import Candidate, Refit, refit_members
from pyedge.recalibration.evidence import TO_REFUSE, clearly_smaller, gross_errors, unrelated
from pyedge.recalibration.head import HeadSettings
from pyedge.recalibration.linear import MIN_LABELS
from pyedge.recalibration.report import Report, TargetChange

_KEPT = "The old calibration is kept: "


def recalibrate(
    model: Model,
    inputs: Floats,
    labels: Floats,
    ids: Sequence[Any] | None = None,
    settings: HeadSettings | None = None,
    refit: Refit | None = None,
) -> tuple[Model, Report]:
    """The model with these samples in its ledger, and with a new calibration if that is better."""
    ledger, notes = _extended_ledger(model, inputs, labels, ids)
    base, targets = model.base, model.schema.targets
    base_errors = base.graph.evaluate(ledger.inputs) - ledger.labels
    gross = gross_errors(
        base_errors, base.summaries["target.rmse"], base.summaries["target.spread"]
    )
    notes += [
        f"Set aside {targets[t]} = {ledger.labels[row, t]:g} of "
        f"{_sample_name(ledger, row, inputs)}: it is far from what the other samples suggest."
        for row, t in np.argwhere(gross)
    ]
    trusted, base_errors = (np.where(gross, np.nan, v) for v in (ledger.labels, base_errors))
    counts = np.isfinite(trusted).sum(axis=0)
    unseen = np.where(ledger.fitted[:, None], np.nan, trusted)
    current_errors = model.graph.evaluate(ledger.inputs) - unseen

    def report(verdict: str, candidate: Candidate | None, changed: Mask | None = None) -> Report:
        after = np.full(len(targets), np.nan) if candidate is None else rmse(candidate.errors)
        changes = {
            name: TargetChange(
                int(counts[t]),
                _figure(rmse(current_errors)[t]),
                _figure(after[t]),
                changed is not None and bool(changed[t]),
            )
            for t, name in enumerate(targets)
        }
        fitting = candidate.notes if candidate is not None and changed is not None else ()
        return Report(changed is not None, verdict, changes, (*notes, *fitting))

    held = Model(base, replace(model.calibration, ledger=ledger))
    if counts.max() < MIN_LABELS:
        return held, report(f"{_KEPT}at least {MIN_LABELS} lab values are needed.", None)
    if not np.isfinite(unseen).any():
        return held, report(f"{_KEPT}there is no new lab value to use.", None)

    refit = refit or partial(refit_members, settings=settings or HeadSettings())
    candidate = refit(base, ledger.inputs, trusted)
    if not candidate.tensors and not model.calibration.tensors:
        return held, report(f"{_KEPT}no candidate is clearly better.", candidate)
    usual = base.summaries["target.rmse"]
    if (candidate.changed & unrelated(trusted, candidate.errors, base_errors, usual)).any():
        why = "these lab values do not follow their inputs. Check that the rows are in step."
        return held, report(_KEPT + why, candidate)
    errors = np.where(candidate.changed, candidate.errors, base_errors)
    if not _improves_on_current(candidate, errors, current_errors):
        return held, report(f"{_KEPT}it predicts the new lab values at least as well.", candidate)

    calibration = Calibration(
        candidate.tensors, candidate.summaries, replace(ledger, fitted=np.ones(len(ledger), bool))
    )
    result = Model(base, calibration)
    # Validation ran in the trainer; this is the model that will really run, int8 and all.
    deployed = rmse(result.graph.evaluate(ledger.inputs) - trusted)
    if not (deployed <= rmse(base_errors))[candidate.changed].all():
        return held, report(f"{_KEPT}the candidate lost its gain when compiled.", candidate)
    verdict = "Recalibrated." if candidate.tensors else "Went back to the original calibration."
    return result, report(verdict, candidate, candidate.changed)


def _improves_on_current(candidate: Candidate, errors: Floats, current_errors: Floats) -> bool:
    """A refit has more lab values behind it, so it gets the benefit of the doubt; the base none."""
    if candidate.tensors:
        return not clearly_smaller(current_errors, errors, TO_REFUSE).any()
    on_new_rows = np.where(np.isfinite(current_errors), errors, np.nan)
    return bool(np.nanmean(rmse(on_new_rows) / (rmse(current_errors) + 1e-30)) < 1)


def _extended_ledger(
    model: Model, inputs: Floats, labels: Floats, ids: Sequence[Any] | None
) -> tuple[Ledger, list[str]]:
    if ids is not None and len(ids) != len(inputs):
        raise InputError(f"there are {len(ids)} ids for {len(inputs)} rows. Give one for each row.")
    usable = model.base.graph.program([OUTPUT, QUALIFIED]).run([inputs])[1] == 0
    if not usable.any():
        raise InputError("no row has a complete set of inputs. Give at least one that has.")
    notes = []
    if not usable.all():
        rows = np.flatnonzero(~usable) + 1
        listed = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
        notes.append(f"Left out {len(rows)} with missing or unusable inputs: row {listed}.")
    kept_ids = None if ids is None else list(compress(ids, usable))
    ledger = Ledger.of(inputs[usable], labels[usable], kept_ids)
    if len(ledger) < usable.sum():
        notes.append(f"Averaged replicates: {usable.sum()} rows are {len(ledger)} samples.")
    if (earlier := model.calibration.ledger) is not None:
        given, ledger = len(ledger), earlier.merged(ledger)
        if repeated := len(earlier) + given - len(ledger):
            notes.append(f"{repeated} of these samples were known already, and count once.")
    return ledger.bounded(), notes


def _sample_name(ledger: Ledger, entry: int, given: Floats) -> str:
    if not ledger.keys[entry].startswith("#"):
        return f"sample {ledger.keys[entry]}"
    rows = np.flatnonzero((given == ledger.inputs[entry]).all(axis=1))
    return f"row {rows[0] + 1}" if len(rows) else "an earlier sample"


def _figure(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
