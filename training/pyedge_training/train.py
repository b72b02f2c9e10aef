"""From samples to a compiled model, whatever the method."""

from dataclasses import dataclass, replace

import numpy as np

from pyedge.errors import InputError
from pyedge.model import Model
from pyedge.recalibration.blend import standardised
from pyedge_export.compiling import compile_base
from pyedge_training.assembly import assemble, target_scaling
from pyedge_training.inception.recipe import train_inception
from pyedge_training.inception.settings import InceptionSettings
from pyedge_training.pls.recipe import PlsSettings, train_pls
from pyedge_training.samples import Samples
from pyedge_training.screening import Outlier, find_outliers
from pyedge_training.splits import validation_rows

MIN_SAMPLES = 8
_VALIDATION_SHARE = 0.2

Settings = InceptionSettings | PlsSettings


@dataclass(frozen=True)
class Training:
    model: Model
    outliers: tuple[str, ...]  # these name samples, so they stay out of the model file
    notes: tuple[str, ...]


def train(
    samples: Samples,
    settings: Settings,
    seed: int = 0,
    keep_outliers: bool = False,
    progress: bool = False,
) -> Training:
    samples, notes = _usable(samples)
    outliers = find_outliers(samples, seed)
    named = tuple(_describe(samples, outlier) for outlier in outliers)
    if outliers and not keep_outliers:
        labels = samples.labels.copy()
        labels[[o.row for o in outliers], [o.target for o in outliers]] = np.nan
        samples = _usable(replace(samples, labels=labels))[0]

    y = standardised(samples.labels, target_scaling(samples))
    if isinstance(settings, InceptionSettings):
        validation = validation_rows(samples, settings.split, _VALIDATION_SHARE, seed)
        members = train_inception(samples, y, validation, settings, seed, progress)
    else:  # cross-validated, so every row was held out once
        validation = np.ones(len(samples), bool)
        members = [train_pls(samples, y, settings, seed)]
    base = assemble(members, samples)
    base = replace(base, history=(f"Trained on {len(samples)} rows, seed {seed}", *base.history))
    return Training(Model(compile_base(base, samples.inputs[validation])), named, notes)


def _usable(samples: Samples) -> tuple[Samples, tuple[str, ...]]:
    points = len(samples.schema.axis)
    spectra, complete = samples.inputs[:, :points], samples.complete
    with np.errstate(invalid="ignore", over="ignore"):
        flat = (
            spectra.std(axis=1) <= 2e-5 * np.abs(spectra.mean(axis=1)) if points > 1 else ~complete
        )
    labelled = np.asarray(np.isfinite(samples.labels).any(axis=1))
    notes = []
    for unusable, why in ((~complete, "missing inputs"), (complete & flat, "a flat spectrum")):
        rows = np.flatnonzero(unusable & labelled)
        if len(rows):
            listed = ", ".join(map(samples.name, rows[:10])) + (", ..." if len(rows) > 10 else "")
            notes.append(f"Left out {len(rows)} with {why}: {listed}.")
    kept = samples.take(complete & ~flat & labelled)
    for target, y in zip(samples.schema.targets, kept.labels.T, strict=True):
        known = np.isfinite(y)
        count = len(np.unique(kept.groups[known]))
        if count < MIN_SAMPLES:
            raise InputError(
                f"only {count} samples have all their inputs and a lab value for {target}, and "
                f"training needs {MIN_SAMPLES}. {_mend(samples)}"
            )
        if np.ptp(y[known]) == 0:
            raise InputError(f"{target} is always {y[known][0]:g}, so there is nothing to learn.")
    if not np.ptp(kept.inputs, axis=0).any():
        raise InputError("every row has the same inputs, so there is nothing to learn from.")
    return kept, tuple(notes)


def _mend(samples: Samples) -> str:
    gaps = np.isnan(samples.inputs).mean(axis=0) if len(samples) else np.zeros(1)
    if gaps.max() < 0.5:
        return "Add more samples."
    return f"The input {samples.schema.inputs[gaps.argmax()]} is mostly empty: leave it out."


def _describe(samples: Samples, outlier: Outlier) -> str:
    return (
        f"{samples.name(outlier.row)}: {samples.schema.targets[outlier.target]} is "
        f"{outlier.lab:g}, but the other samples suggest {outlier.predicted:.4g}"
    )
