"""A picture of a table: its spectra, and a panel for each column that varies."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pyedge.atomic import write_bytes
from pyedge.errors import InputError
from pyedge.files.options import ReadOptions
from pyedge.files.reader import as_datetimes
from pyedge.files.summary import roles
from pyedge.files.table import Table
from pyedge.names import split_unit

_FORMATS = (".png", ".svg", ".pdf")
_PANELS, _ACROSS = 24, 3
_SPECTRA = 100
_BINS = 2000
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "font.size": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_plot(table: Table, options: ReadOptions, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot draw {path}. End its name with {' or '.join(_FORMATS)}.")
    picture = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # glyphs that a font lacks
        draw(table, options).savefig(picture, format=path.suffix[1:].lower(), dpi=110)
    write_bytes(path, picture.getvalue())


def draw(table: Table, options: ReadOptions) -> Figure:
    role_of = roles(table, options)
    varying = [
        name
        for role in ("target", "lab value", "input", "number")
        for name, its in role_of.items()
        if its == role and table.frame[name].dtype == np.float64 and table.frame[name].count()
    ]
    shown = varying[:_PANELS]
    across = min(_ACROSS, max(len(shown), 1))
    top = 2 if table.axis_columns else 0
    down = max(top + math.ceil(len(shown) / across), 1)
    figure = Figure(figsize=(12, 0.6 + 1.6 * down), layout="constrained")
    grid = figure.add_gridspec(down, across)
    more = f" ({len(shown)} of {len(varying)} varying columns)" if shown != varying else ""
    figure.suptitle(", ".join(Path(name).name for name in table.source.split(", ")) + more)
    if table.axis_columns:
        _draw_spectra(figure.add_subplot(grid[:top, :]), table)
    along = _along(table, options)
    for number, name in enumerate(shown):
        axes = figure.add_subplot(grid[top + number // across, number % across])
        lab = role_of[name] in ("target", "lab value")
        _draw_column(axes, along, table.frame[name], "C1" if lab else "C0")
        unit = table.units.get(name)
        axes.set_title(f"{split_unit(name)[0]} [{unit}]" if unit else name)
        if along.dtype.kind == "M":
            locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif number >= len(shown) - across:
            axes.set_xlabel(str(table.time_column) if along is table.times else "row")
    return figure


def _along(table: Table, options: ReadOptions) -> NDArray[Any]:
    """Times where they run one way, else row numbers."""
    if table.times is not None and table.dated:
        return as_datetimes(table, options).tz_localize(None).to_numpy()
    if table.times is not None and (np.diff(table.times) >= 0).all():
        return table.times
    return np.arange(1, len(table.frame) + 1)


def _draw_spectra(axes: Axes, table: Table) -> None:
    rows = table.frame.iloc[:: math.ceil(len(table.frame) / _SPECTRA)]
    values = rows[list(table.axis_columns)].to_numpy()
    axes.plot(np.array(table.axis_columns, dtype=float), values.T, linewidth=0.6)
    axes.set_title(f"{len(values)} of {len(table.frame)} spectra")
    axes.set_xlabel("wavelength")
    axes.set_ylabel(table.units.get(table.axis_columns[0], ""))


def _draw_column(axes: Axes, along: NDArray[Any], cells: pd.Series, colour: str) -> None:
    filled = cells.dropna()
    if len(filled) > 2 * _BINS:  # each bin's extremes, so that no spike is thinned away
        bins = filled.groupby(np.arange(len(filled)) * _BINS // len(filled))
        filled = filled[np.union1d(bins.idxmin(), bins.idxmax())]
    size = 4 if len(filled) < 100 else 1.5
    axes.plot(along[filled.index], filled, ".", markersize=size, color=colour)
    axes.plot(along[[0, -1]], filled.iloc[[0, 0]], " ")  # unseen; every panel gets the same span
