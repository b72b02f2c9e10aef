"""Recalibrating a series model: rescale a line in other units, refit, and retune the feedback."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats, Mask, Names, Tensors
from pyedge.graph import DISTANCE, OUTPUT, QUALIFIED, SCALED, Graph, named
from pyedge.ledger import Ledger
from pyedge.metrics import correlation, mean_error, rmse
from pyedge.model import Base
from pyedge.recalibration.candidate import Candidate, Refit, convincing
from pyedge.recalibration.evidence import TO_REFUSE, clearly_smaller, half_widths, stated_rmse
from pyedge.recalibration.limits import fit_timed_limits, is_other_instrument
from pyedge.recalibration.linear import MIN_LABELS
from pyedge.samples import batch_groups
from pyedge.series.feedback import HALF_WIDTH, SETTINGS, Feedback, fit_feedback
from pyedge.series.timing import Timing

# Whether the model was trained on lab values minus their moving average, as in the paper.
LEVEL_IS_FIXED = "feedback.level_is_fixed"
_MIN_ROWS_TO_RESCALE = 20
_QUIRK = 1.5  # an ordinary batch errs by up to this many times the RMSE on held-out batches
_RESCALE_MARGIN = 0.9  # a less likely scaling must bring the error down to this share

# Tensors for the graph, summaries, and notes.
_Scaling = tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]], tuple[str, ...]]


def with_feedback(base: Base, graph: Graph, ledger: Ledger, errors: Floats) -> Floats:
    """A model's errors on the ledger as its device would have made them, lab feedback included.

    A batch has too few lab values to lean on, so there a model is judged alone.
    """
    timing = base.schema.timing
    if timing is None or ledger.times is None or base.schema.batch:
        return errors
    feedback, labels = Feedback.read(graph.tensors), ledger.labels
    return np.asarray(
        errors + feedback.levels(ledger.times, labels + errors, labels, timing.lab_delay)
    )


def tuned_feedback(
    timing: Timing,
    times: Floats,
    labels: Floats,
    errors: Floats,
    summaries: Tensors,
    earlier: Feedback | None = None,
    batches: Names | None = None,
) -> tuple[Feedback, Floats]:
    """Feedback for a model with these held-out errors, and its errors with that feedback."""
    feedback = Feedback.level_alone(timing, times, labels, summaries)
    if LEVEL_IS_FIXED not in summaries:
        feedback = fit_feedback(feedback, times, labels, errors, timing.lab_delay, earlier, batches)
    return feedback, errors + feedback.levels(
        times, labels + errors, labels, timing.lab_delay, batches
    )


def fixed_levels(timing: Timing, times: Floats, labels: Floats, summaries: Tensors) -> Floats:
    """What is taken off lab values before a model is fitted to them; zero by default."""
    if LEVEL_IS_FIXED not in summaries:
        return np.zeros(labels.shape)
    feedback = Feedback.level_alone(timing, times, labels, summaries)
    return feedback.levels(times, labels, labels, timing.lab_delay)


def refit_series(base: Base, ledger: Ledger, refit: Refit) -> Candidate:
    timing, times, inputs, labels = base.schema.timing, ledger.times, ledger.inputs, ledger.labels
    assert timing is not None and times is not None
    tensors, summaries, notes = ({}, {}, ()) if base.schema.batch else best_scaling(base, ledger)
    scaled = replace(
        base, graph=base.graph.with_tensors(tensors), summaries={**base.summaries, **summaries}
    )
    levels = fixed_levels(timing, times, labels, scaled.summaries)
    groups = batch_groups(ledger.batches, labels)
    if base.schema.batch and groups is None:
        inner = _refit_on_one_batch(base, inputs, labels, refit)
    else:
        inner = refit(scaled, inputs, labels - levels, groups)
    alone = np.where(inner.changed, inner.errors - levels, scaled.graph.evaluate(inputs) - labels)
    feedback, fed = tuned_feedback(
        timing,
        times,
        labels,
        alone,
        scaled.summaries,
        Feedback.read(base.graph.tensors),
        ledger.batches,
    )
    errors = alone if base.schema.batch else fed

    before = with_feedback(base, base.graph, ledger, base.graph.evaluate(inputs) - labels)
    notes += (*inner.notes, feedback.in_words())
    # One batch can only be validated in stretches, so there any gain must do.
    gains = inner.changed if base.schema.batch else convincing(base, inputs, errors, before)
    # A new scaling serves every target, so the whole candidate stands or falls together.
    if not gains.any() or clearly_smaller(before, errors, TO_REFUSE).any():
        return Candidate({}, {}, np.zeros(labels.shape[1], bool), errors, notes)
    changed, old = np.isfinite(errors).sum(axis=0) >= MIN_LABELS, scaled.graph.tensors
    earlier = scaled.summaries["target.rmse"]
    tensors |= {k: v for k, v in inner.tensors.items() if not k.startswith((DISTANCE, QUALIFIED))}
    if SCALED + ".gain" in tensors or is_other_instrument(base.graph, inputs):
        latest = inputs[:, -len(base.schema.inputs) :]
        if len(latest) >= _MIN_ROWS_TO_RESCALE:
            tensors |= fit_timed_limits(latest, times, ledger.batches, timing)
    tensors[SETTINGS] = np.where(changed, feedback.table, old[SETTINGS])
    for name, found in ((HALF_WIDTH, fed), (f"{QUALIFIED}.half_width", alone)):
        tensors[name] = np.where(changed, half_widths(found, earlier), old[name]).astype(np.float32)
    error = named("target", rmse=np.where(changed, stated_rmse(errors, earlier), earlier))
    return Candidate(tensors, {**summaries, **inner.summaries, **error}, changed, errors, notes)


def _refit_on_one_batch(base: Base, inputs: Floats, labels: Floats, refit: Refit) -> Candidate:
    """One batch cannot show whether its own quirks will recur.

    The model's error on held-out batches says how large quirks are, so only the share of this
    batch's squared error that exceeds it is learned. A phase's network changes only near the rows
    that it sees. Any other change reaches every future batch, and must clear a higher bar.
    """
    before = base.graph.evaluate(inputs) - labels
    usual = (base.summaries["target.rmse"] / (rmse(before) + 1e-30)) ** 2
    is_unusual = usual < 1
    if not is_unusual.any():
        note = "This batch is within the usual differences between batches."
        return Candidate({}, {}, is_unusual, before, (note,))
    full = refit(base, inputs, np.where(is_unusual, labels, np.nan), None)
    near, far = ((1 - bar**2 * usual[is_unusual]).clip(0).mean() for bar in (1, _QUIRK))
    routed = tuple(f"{member.name}." for member in base.graph.members if member.phases)
    tensors, old = dict(full.tensors), base.graph.tensors
    for name in tensors.keys() & old.keys():
        share = np.float32(near if name.startswith(routed) else far)
        if old[name].dtype.kind == "f":
            tensors[name] = old[name] + share * (tensors[name] - old[name])
    overall = (near + far) / 2 if routed else far
    notes = (*full.notes, f"With one batch, about {overall:.0%} of the change is taken.")
    errors = before + overall * (full.errors - before)
    return Candidate(tensors, full.summaries, full.changed & (overall > 0), errors, notes)


def best_scaling(base: Base, ledger: Ledger) -> _Scaling:
    """How to map this line's ranges onto the source's, if they differ."""
    signals = ledger.inputs[:, -len(base.schema.inputs) :].astype(np.float64)
    mean, spread = signals.mean(axis=0), signals.std(axis=0)
    old_mean, old_spread = base.summaries["signals.mean"], base.summaries["signals.spread"]
    ratio = np.divide(spread, old_spread, out=np.ones(len(spread)), where=spread * old_spread > 0)
    differ = (np.abs(np.log(ratio)) > np.log(2.5)) | (np.abs(mean - old_mean) > 3 * old_spread)
    if len(signals) < _MIN_ROWS_TO_RESCALE:
        differ[:] = False

    def signal_scaling(chosen: Mask) -> _Scaling:
        if not chosen.any():
            return {}, {}, ()
        centre, gain = (
            base.graph.tensor(SCALED, r).reshape(-1, len(mean)) for r in ("centre", "gain")
        )
        tensors = named(
            SCALED,
            centre=np.where(chosen, mean + (centre - old_mean) * ratio, centre).ravel(),
            gain=np.where(chosen, gain / ratio, gain).ravel(),
        )
        summaries = named(
            "signals",
            mean=np.where(chosen, mean, old_mean),
            spread=np.where(chosen, old_spread * ratio, old_spread),
        )
        names = ", ".join(name for name, c in zip(base.schema.inputs, chosen, strict=True) if c)
        return tensors, summaries, (f"Rescaled from this line's own rows: {names}.",)

    def unexplained(option: _Scaling) -> float:
        """What no straight line through the model's values explains, in any units."""
        values = base.graph.with_tensors(option[0]).evaluate(ledger.inputs)
        return float(np.sqrt(1 - correlation(values, ledger.labels).clip(0, 0.9999) ** 2).mean())

    # If most signals differ, it is another line and all are rescaled; if few do, it may be the same
    # line on another day. The lab values must speak clearly to overturn that.
    # A few signals also swing wider in an upset, so for them only what no upset explains counts.
    foreign = differ & (
        (np.abs(np.log(ratio)) > np.log(8)) | (np.abs(mean - old_mean) > 4 * old_spread)
    )
    options = (
        (np.ones_like(differ), foreign, np.zeros_like(differ))
        if differ.mean() > 0.5
        else (np.zeros_like(differ), foreign)
    )
    usual, *others = map(signal_scaling, options)
    rival = min(others, key=unexplained)
    chosen = rival if unexplained(rival) < _RESCALE_MARGIN * unexplained(usual) else usual

    def scatter(tensors: Tensors) -> float:
        errors = base.graph.with_tensors(tensors).evaluate(ledger.inputs) - ledger.labels
        return float(np.nanmean(np.log(rmse(errors - mean_error(errors)) + 1e-30)))

    tensors, summaries, notes = _target_scaling(base, ledger.labels)
    levels = np.abs(summaries["target.mean"] - base.summaries["target.mean"])
    is_far = (levels > 3 * base.summaries["target.spread"]).any()
    if is_far or scatter(chosen[0] | tensors) < scatter(chosen[0]) + np.log(_RESCALE_MARGIN):
        return chosen[0] | tensors, chosen[1] | summaries, chosen[2] + notes
    return chosen


def _target_scaling(base: Base, labels: Floats) -> _Scaling:
    graph, old = base.graph, base.summaries
    found = rmse(labels - mean_error(labels))
    usable = (np.isfinite(labels).sum(axis=0) >= MIN_LABELS) & (found > 0)
    mean = np.where(usable, mean_error(labels), old["target.mean"])
    ratio = np.where(usable, found / old["target.spread"], 1)
    tensors = named(
        OUTPUT,
        weight=graph.tensor(OUTPUT, "weight") * ratio[:, None],
        bias=mean + (graph.tensor(OUTPUT, "bias") - old["target.mean"]) * ratio,
    )
    summaries = named(
        "target", mean=mean, spread=old["target.spread"] * ratio, rmse=old["target.rmse"] * ratio
    )
    return tensors, summaries, ("Rescaled the targets from this line's own lab values.",)
