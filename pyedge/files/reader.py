"""From paths to one table: read each file, stack those alike, join the rest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyedge.atomic import StrPath
from pyedge.errors import InputError
from pyedge.files import joins, times
from pyedge.files.formats import files_in, read_file
from pyedge.files.options import DEFAULTS, ReadOptions
from pyedge.files.stacking import stacked
from pyedge.files.table import Table


def read_table(
    paths: Sequence[StrPath], options: ReadOptions = DEFAULTS, labels: StrPath | None = None
) -> Table:
    """Read files or folders as one table. `labels` is a lab file, joined by time or by name."""
    files = [read_file(path, options) for path in files_in(paths, but=labels)]
    lab_files = [read_file(path, options) for path in files_in([labels])] if labels else []
    unknown = set(options.ignore).difference(*(table.ignored for table in files + lab_files))
    tables, labs = stacked(files, options), stacked(lab_files, options)
    base = _base(tables, options)
    table = _with_time(base, options.time, options)
    for other in tables:
        if other is not base:
            lab = _is_lab(other, base, options)
            other = other.noting("taken as lab values, so not as inputs.") if lab else other
            table = _joined(table, other, options, lab=lab)
    for other in labs:
        table = _joined(table, other, options, lab=True)
    if options.time and table.time_column and not table.find(options.time):
        table = table.renamed({table.time_column: options.time})
    table = table.noting(*(f"no column matches --ignore {pattern}." for pattern in sorted(unknown)))
    return finished(table, options)


def finished(table: Table, options: ReadOptions) -> Table:
    table = replace(table, id_column=table.find(options.id) or table.id_column)
    return times.noting_disorder(table, options)


def _is_lab(table: Table, densest: Table, options: ReadOptions) -> bool:
    rows, most = len(table.frame), len(densest.frame)
    if densest.axis_columns:
        return not table.axis_columns
    return joins.is_lab(table.frame.columns, rows, most, options)


def _base(tables: list[Table], options: ReadOptions) -> Table:
    """The table whose rows are kept: spectra, else the first with the time, else the widest."""
    if spectra := [table for table in tables if table.axis_columns]:
        return spectra[0]
    densest = max(tables, key=lambda table: len(table.frame))
    # A file with a target is the plant's own log if it is about as dense as any.
    readings = [
        table
        for table in tables
        if not _is_lab(table, densest, options) or 2 * len(table.frame) > len(densest.frame)
    ]
    timed = [table for table in readings if table.find(options.time)]
    if len(timed) > 1 or not timed:
        return max(timed or readings, key=lambda table: table.frame.shape[1])
    return timed[0]


def _with_time(table: Table, name: str | None, options: ReadOptions) -> Table:
    column = table.find(name)
    if table.times is not None or column is None:
        return table
    return times.with_times(table, column, options)


def _joined(base: Table, other: Table, options: ReadOptions, *, lab: bool) -> Table:
    named = base.find(options.id) and other.find(options.id)
    if named or (base.axis_columns and base.times is None):
        keys = joins.name_columns(base, other, options)
        if keys and not set(keys) & {*times.date_columns(base), *times.date_columns(other)}:
            return joins.joined_by_name(base, other, keys, options, lab=lab)
    clocks = [
        table.time_column or table.find(options.time) or next(iter(times.date_columns(table)), None)
        for table in (base, other)
    ]
    if all(clocks):
        ours, theirs = _with_time(base, clocks[0], options), _with_time(other, clocks[1], options)
        return joins.joined_on_time(ours, theirs, options, lab=lab)
    if base.id_column and (keys := joins.name_columns(base, other, options)):
        return joins.joined_by_name(base, other, keys, options, lab=lab)
    raise InputError(
        f"{base.source} and {other.source} have different columns, and no times or sample names "
        "to join them by. Give --time or --id a column that both have, with --rename if need be."
    )


def read(*paths: StrPath, labels: StrPath | None = None, **options: Any) -> pd.DataFrame:
    """Read files as the commands do. Options are the fields of `ReadOptions`.

    `attrs` holds the units and the notes. A time column of dates becomes zoned datetimes.

        frame = pyedge.read("plant.csv", labels="lab.xlsx", time="Timestamp", missing=-200)
    """
    for name in ("targets", "missing", "ignore"):
        value = options.get(name) if options.get(name) is not None else ()
        many = isinstance(value, Iterable) and not isinstance(value, str)
        options[name] = tuple(map(str, value if many else [value]))  # type: ignore[arg-type]
    if isinstance(options.get("rename"), Mapping):
        options["rename"] = tuple(options["rename"].items())
    reading = ReadOptions(**options)
    table = read_table(paths, reading, labels)
    frame = table.frame
    if reading.time:
        table.require(reading.time)
    if table.time_column and table.times is not None:
        frame[table.time_column] = as_datetimes(table, reading) if table.dated else table.times
    frame.attrs = {"units": dict(table.units), "notes": table.notes}
    return frame


def as_datetimes(table: Table, options: ReadOptions) -> pd.DatetimeIndex:
    assert table.times is not None
    stamps = pd.to_datetime(np.round(table.times * 1e6), unit="us", utc=True)
    return stamps.tz_convert(times.time_zone(options.zone)) if options.zone else stamps
