"""Parity and residual plots."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from pyedge.arrays import Floats
from pyedge.recalibration.components import evenly

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # told apart with colour blindness too
_MAX_POINTS = 5000


def parity_figure(target: str, series: Mapping[str, tuple[Floats, Floats]]) -> Figure:
    """`series` maps a label to lab values and predictions."""
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    parity, residuals = figure.subplots(1, 2)
    for index, (label, (lab, predicted)) in enumerate(series.items()):
        known = np.flatnonzero(np.isfinite(lab) & np.isfinite(predicted))
        shown = known[evenly(len(known), _MAX_POINTS)]
        for axes, y in ((parity, predicted), (residuals, predicted - lab)):
            colour = _COLOURS[index % len(_COLOURS)]
            axes.scatter(lab[shown], y[shown], 16, colour, alpha=0.7, linewidths=0, label=label)
    ends = (*parity.get_xlim(), *parity.get_ylim())
    parity.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)), title="Parity")
    parity.axline((min(ends), min(ends)), slope=1, color="0.3", linewidth=1, zorder=0)
    residuals.axhline(0, color="0.3", linewidth=1, zorder=0)
    residuals.set_title("Residuals")
    for axes, what in ((parity, f"Predicted {target}"), (residuals, "Predicted minus lab")):
        axes.set_xlabel(f"Lab {target}", parse_math=False)
        axes.set_ylabel(what, parse_math=False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        parity.legend(frameon=False, loc="upper left", fontsize=9)
    return figure


def data_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
