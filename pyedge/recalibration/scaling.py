"""Mapping a line in other units or ranges onto the one that a series model was trained on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats, Mask, Tensors
from pyedge.graph import DISTANCE, OUTPUT, SCALED, named
from pyedge.ledger import Ledger
from pyedge.metrics import correlation, mean_error, rmse
from pyedge.model import Base
from pyedge.recalibration.linear import MIN_LABELS

_MIN_ROWS = 20
_MARGIN = 0.9  # a less likely scaling must bring the error down to this share
_MIN_LABELS_TO_OVERTURN = 8
_BESIDE_LOCAL = 1.3
_IN_SIGNAL_UNITS = {SCALED: ("centre", "gain"), DISTANCE: ("centre", "gain", "low", "high")}

# Tensors for the graph, summaries, and notes.
Scaling = tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]], tuple[str, ...]]


def local_spread(windows: Floats, signals: int) -> Floats:
    """How much each signal usually varies within one window."""
    return np.asarray(np.median(windows.reshape(len(windows), -1, signals).std(axis=1), axis=0))


def _unit_ratios(summaries: Tensors, windows: Floats, spread: Floats) -> Floats:
    """Each signal's unit over the source's.

    A short stretch may hold no change of set point, and so almost none of a signal's spread. What
    happens within a window does not depend on that.
    """
    old = summaries["signals.spread"]
    ratio = np.divide(spread, old, out=np.ones(len(old)), where=spread * old > 0)
    local, old = local_spread(windows, len(old)), summaries.get("signals.local_spread", 0 * old)
    local = np.divide(local, old, out=ratio.copy(), where=local * old > 0)
    return np.asarray(np.clip(ratio, local / _BESIDE_LOCAL, local * _BESIDE_LOCAL))


def best_scaling(base: Base, ledger: Ledger) -> Scaling:
    """How to map this line's ranges onto the source's, if they differ."""
    signals = ledger.inputs[:, -len(base.schema.inputs) :].astype(np.float64)
    mean, spread = signals.mean(axis=0), signals.std(axis=0)
    old_mean, old_spread = base.summaries["signals.mean"], base.summaries["signals.spread"]
    ratio = _unit_ratios(base.summaries, ledger.inputs, spread)
    differ = (np.abs(np.log(ratio)) > np.log(2.2)) | (np.abs(mean - old_mean) > 3 * old_spread)
    if len(signals) < _MIN_ROWS:
        differ[:] = False

    def signal_scaling(chosen: Mask) -> Scaling:
        if not chosen.any():
            return {}, {}, ()
        tensors = {}
        for op, roles in _IN_SIGNAL_UNITS.items():
            for name in base.graph.tensors.keys() & {f"{op}.{role}" for role in roles}:
                old = base.graph.tensors[name].reshape(-1, len(mean))
                new = old / ratio if name.endswith("gain") else mean + (old - old_mean) * ratio
                tensors[name] = np.where(chosen, new, old).astype(np.float32).ravel()
        summaries = named(
            "signals",
            mean=np.where(chosen, mean, old_mean),
            spread=np.where(chosen, old_spread * ratio, old_spread),
        )
        if (local := base.summaries.get("signals.local_spread")) is not None:
            summaries |= named("signals", local_spread=np.where(chosen, local * ratio, local))
        names = ", ".join(name for name, c in zip(base.schema.inputs, chosen, strict=True) if c)
        return tensors, summaries, (f"Rescaled from this line's own rows: {names}.",)

    def unexplained(option: Scaling) -> float:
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
    is_evident = ledger.labelled.sum() >= _MIN_LABELS_TO_OVERTURN
    chosen = rival if is_evident and unexplained(rival) < _MARGIN * unexplained(usual) else usual

    def scatter(tensors: Tensors) -> float:
        errors = base.graph.with_tensors(tensors).evaluate(ledger.inputs) - ledger.labels
        return float(np.nanmean(np.log(rmse(errors - mean_error(errors)) + 1e-30)))

    tensors, summaries, notes = _target_scaling(base, ledger.labels)
    levels = np.abs(summaries["target.mean"] - base.summaries["target.mean"])
    is_far = (levels > 3 * base.summaries["target.spread"]).any()
    is_closer = scatter(chosen[0] | tensors) < scatter(chosen[0]) + np.log(_MARGIN)
    # A few lab values may lie close together by chance, unless the signals show another line too.
    ratios = summaries["target.spread"] / base.summaries["target.spread"]
    is_other = differ.mean() > 0.5 or (is_evident and (np.abs(np.log(ratios)) > np.log(3)).any())
    if is_far or (is_other and is_closer):
        return chosen[0] | tensors, chosen[1] | summaries, chosen[2] + notes
    return chosen


def _target_scaling(base: Base, labels: Floats) -> Scaling:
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
