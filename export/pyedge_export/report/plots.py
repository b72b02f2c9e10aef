"""Parity, residual and trend plots."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from pyedge.arrays import Floats, Indices, evenly
from pyedge.series.replay import Replay
from pyedge.series.timing import in_time_order, runs

COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)  # told apart with colour blindness too
_MAX_POINTS, _MAX_BATCHES = 5000, 24


def parity_figure(target: str, series: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """`series` maps a label to lab values and predictions."""
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    parity, residuals = figure.subplots(1, 2)
    for index, (label, (lab, predicted)) in enumerate(series.items()):
        known = np.flatnonzero(np.isfinite(lab) & np.isfinite(predicted))
        shown = known[evenly(len(known), _MAX_POINTS)]
        for axes, y in ((parity, predicted), (residuals, predicted - lab)):
            colour = COLOURS[index % len(COLOURS)]
            axes.scatter(lab[shown], y[shown], 16, colour, alpha=0.7, linewidths=0, label=label)
    ends = (*parity.get_xlim(), *parity.get_ylim())
    parity.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)), title="Parity")
    parity.axline((min(ends), min(ends)), slope=1, color="0.3", linewidth=1, zorder=0.9)
    residuals.axhline(0, color="0.3", linewidth=1, zorder=0.9)
    residuals.set_title("Residuals")
    for axes, what in ((parity, f"Predicted {target}"), (residuals, "Predicted minus lab")):
        label_axes(axes, f"Lab {target}", what)
    if len(series) > 1:
        parity.legend(frameon=False, loc="upper left", fontsize=9)
    return figure


def trend_figure(replay: Replay, target: int, name: str) -> Figure:
    timing, order = replay.timing, in_time_order(replay.times)
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    axes = figure.subplots()

    def when(rows: Indices) -> Any:
        return (
            (replay.times[rows] * 1e3).astype("datetime64[ms]")
            if timing.dated
            else replay.times[rows]
        )

    shown = order[evenly(len(order), _MAX_POINTS)]
    # A line must not be drawn across a gap.
    steps = np.diff(replay.times[shown], append=replay.times[shown[-1:]])
    broken = np.where(steps > max(timing.max_gap, 5 * float(np.median(steps))), np.nan, 0)
    value, lower, upper, level = (
        column[shown, target] + broken
        for column in (
            replay.readings.value,
            replay.readings.lower,
            replay.readings.upper,
            replay.level,
        )
    )
    axes.fill_between(
        when(shown), lower, upper, color=COLOURS[0], alpha=0.15, lw=0, label="90% interval"
    )
    axes.plot(when(shown), level, color=COLOURS[1], lw=1, label="Past lab values alone")
    axes.plot(when(shown), value, color=COLOURS[0], lw=1, label="Model")
    sampled = order[np.isfinite(replay.labs[order, target])]
    sampled = sampled[evenly(len(sampled), _MAX_POINTS)]
    axes.scatter(
        when(sampled), replay.labs[sampled, target], 10, "0.1", zorder=3, label="Lab value"
    )
    if timing.dated:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    label_axes(axes, f"{timing.column or 'Time'}{' (UTC)' * timing.dated}", name)
    figure.legend(frameon=False, loc="outside upper center", ncols=4, fontsize=9)
    return figure


def batch_figure(replay: Replay, target: int, name: str) -> Figure:
    """Each batch's trajectory, coloured by phase, with its lab values."""
    shown = runs(replay.times, replay.batches)[:_MAX_BATCHES]
    across = min(3, len(shown))
    down = -(-len(shown) // across)
    figure = Figure(figsize=(9.5, 0.6 + (3.2 if across == 1 else 2.5) * down), layout="constrained")
    panels, readings = (
        figure.subplots(down, across, sharey=True, squeeze=False).ravel(),
        replay.readings,
    )
    marks: dict[str, Any] = {}
    labs = np.where(np.isnan(replay.truth), replay.labs, replay.truth)
    trusted = np.r_[readings.value[readings.status == "good", target], labs[:, target]]
    trusted = trusted[np.isfinite(trusted)]
    view = -np.inf, np.inf
    if len(trusted) and (margin := np.ptp(trusted) / 4):  # a wild value is drawn at the edge
        view = trusted.min() - margin, trusted.max() + margin
    values, *band = (
        v[:, target].clip(*view) for v in (readings.value, readings.lower, readings.upper)
    )
    for index, (axes, run) in enumerate(zip(panels, shown, strict=False)):
        dated = replay.timing.dated
        age = (replay.times - replay.times[run[0]]) / 3600 if dated else replay.times
        rows = run[evenly(len(run), _MAX_POINTS)]
        marks["90% interval"] = axes.fill_between(
            age[rows], band[0][rows], band[1][rows], color="0.88", lw=0
        )
        for phase in np.unique(readings.phase[rows][readings.status[rows] != "bad"]):
            own = rows[readings.phase[rows] == phase]
            marks[f"Phase {phase}" if phase else "Model"] = axes.scatter(
                age[own], values[own], 5, COLOURS[(phase - 1) % len(COLOURS)], linewidths=0
            )
        if len(doubted := rows[readings.status[rows] == "uncertain"]):
            marks["Uncertain"] = axes.scatter(
                age[doubted], values[doubted], 14, "0.45", marker="x", linewidths=0.6, zorder=1
            )
        marks["Lab value"] = axes.scatter(age[run], labs[run, target], 12, "0.1")
        axes.set_title(
            "" if replay.batches is None else replay.batches[run[0]], fontsize=10, parse_math=False
        )
        label_axes(
            axes, "Hours" if dated else replay.timing.column or "Time", name * (index % across == 0)
        )
    for axes in panels[len(shown) :]:
        axes.remove()
    names = sorted(marks)
    figure.legend(
        [marks[n] for n in names],
        names,
        frameon=False,
        loc="outside upper center",
        ncols=8,
        fontsize=9,
        markerscale=2,
    )
    return figure


def label_axes(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def data_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
