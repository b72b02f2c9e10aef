"""Moving a model to a new instrument on the bench. The result is a new base."""

from dataclasses import replace
from functools import partial

import numpy as np

from pyedge.errors import InputError
from pyedge.metrics import rmse
from pyedge.model import Base, Model
from pyedge.recalibration.candidate import Refit, refit_members
from pyedge.recalibration.head import HeadSettings, summarise_head
from pyedge.recalibration.policy import recalibrate
from pyedge.recalibration.report import Report, TargetChange
from pyedge.weights import merge_corrections
from pyedge_export.compiling import compile_base
from pyedge_export.freezing import frozen_float_base
from pyedge_training.fine_tuning import update_whole_network
from pyedge_training.samples import Samples
from pyedge_training.standardisation import refit_slope_bias, standardise

STRATEGIES = {
    "1": "no change",
    "2": "all layers",
    "3": "the first FC layer",
    "4": "the last FC layer",
    "5": "all FC layers",
    "6": "all FC layers with BDA",
    "ds": "direct standardisation",
    "pds": "piecewise direct standardisation",
    "slope-bias": "slope and bias",
}
_LAYERS = {"3": (0,), "4": (-1,)}


def transfer(
    model: Model,
    target: Samples,
    source: Samples | None = None,
    strategy: str = "6",
    seed: int = 0,
    progress: bool = False,
) -> tuple[Model, Report]:
    """The transferred model, or `model` itself if the strategy does not beat it."""
    strategy = str(strategy).lower().replace("/", "-").replace("_", "-")
    if strategy not in STRATEGIES:
        raise InputError(f"there is no strategy {strategy!r}. Use {', '.join(STRATEGIES)}.")
    base = _merged(frozen_float_base(model))
    rows = target.inputs[np.isfinite(base.graph.evaluate(target.inputs)).all(axis=1)]
    if not len(rows):
        raise InputError("no row has a complete set of inputs. Give at least one that has.")
    if strategy == "1":
        return model, _unchanged(base, target)
    if strategy in ("ds", "pds"):
        if source is None:
            raise InputError(
                f"{STRATEGIES[strategy]} needs the same samples measured on the old instrument. "
                "Give them with --source."
            )
        base, report = standardise(base, target, source, strategy == "pds")
    else:
        if source is not None:
            base = _with_reference_from(base, source)
        refit = _refit(strategy, seed, progress)
        tuned, report = recalibrate(
            Model(base), target.inputs, target.labels, target.ids, None, refit
        )
        base = _merged(frozen_float_base(tuned))
    if not report.accepted:
        return model, report
    line = f"Transferred on {len(rows)} rows by strategy {strategy}: {STRATEGIES[strategy]}"
    base = compile_base(replace(base, history=(*base.history, line)), rows)
    return Model(base), replace(report, verdict=f"{line}.")


def _refit(strategy: str, seed: int, progress: bool) -> Refit:
    if strategy == "slope-bias":
        return refit_slope_bias
    settings = HeadSettings(layers=_LAYERS.get(strategy), bda=strategy == "6", seed=seed)
    whole = partial(update_whole_network, seed=seed, progress=progress) if strategy == "2" else None
    return partial(refit_members, settings=settings, update_network=whole)


def _merged(base: Base) -> Base:
    return replace(base, graph=merge_corrections(base.graph))


def _with_reference_from(base: Base, source: Samples) -> Base:
    """BDA aligns with these source rows in place of those that the model was trained on."""
    rows = source.inputs[np.isfinite(base.graph.evaluate(source.inputs)).all(axis=1)]
    summaries = dict(base.summaries)
    for member in base.graph.members:
        if not member.is_linear and len(rows) > 1:
            summaries |= summarise_head(base.graph, member, rows)
    return replace(base, summaries=summaries)


def _unchanged(base: Base, target: Samples) -> Report:
    errors = base.graph.evaluate(target.inputs) - target.labels
    counts = np.isfinite(errors).sum(axis=0)
    changes = {
        name: TargetChange(int(count), float(error) if count else None, None, False)
        for name, count, error in zip(base.schema.targets, counts, rmse(errors), strict=True)
    }
    return Report(False, "The old calibration is kept: strategy 1 changes nothing.", changes)
