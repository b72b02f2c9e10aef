"""Scan files and lab files, as the worker process reads them. Only it imports pandas."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pyedge.errors import InputError
from pyedge.files import ReadOptions
from pyedge.gateway.inputs import Inputs
from pyedge.names import id_text
from pyedge.schema import Schema

if TYPE_CHECKING:
    from pyedge.files import Table

_MOST_ROWS = 10_000
_SAMPLE = re.compile(r"sample[ _.-]?(id|name|number|no\.?|code)?", re.IGNORECASE)


class LabRow(NamedTuple):
    place: str
    sampled_at: float | None
    sample: str | None
    values: dict[str, float]


def read_scans(path: Path, schema: Schema, options: ReadOptions) -> list[Inputs]:
    """A scan that has no name of its own is named after its file."""
    from pyedge.cli.loading import batches_of, ids_of, inputs_of

    table = _table(path, replace(options, batch=schema.batch), schema)
    rows: Any = inputs_of(table, schema)
    if schema.categories:  # a code means nothing to a later model
        rows = rows.astype(object)
        for name in schema.categories:
            texts = table.frame[table.require(name)].fillna("")
            rows[:, schema.inputs.index(name)] = list(map(id_text, texts))
    names, batches = ids_of(table, schema), batches_of(table, schema)
    if schema.batch and batches is None:
        table.require(schema.batch)
    return [
        Inputs(
            row,
            "",
            None if batches is None else batches[place],
            (id_text(names[place]) if names else "") or (path.stem if len(rows) == 1 else None),
        )
        for place, row in enumerate(rows)
    ]


def read_labs(path: Path, schema: Schema, options: ReadOptions) -> list[LabRow]:
    from pyedge.cli.loading import ids_of, labels_of
    from pyedge.files import times

    table = _table(path, options, schema)
    labels, names = labels_of(table, schema), ids_of(table, schema)
    columns = [table.require(options.time)] if options.time else times.date_columns(table)
    if len(columns) > 1:
        raise InputError(
            f"{path} has times in {' and '.join(columns)}. Name that of sampling, as in "
            f'files = {{ time = "{columns[0]}" }}.'
        )
    if columns and table.times is None:
        table = times.with_times(table, columns[0], options)
    if table.times is not None and not (table.dated and (table.zoned or options.zone)):
        raise InputError(
            f"the times in {path} need a date and a time zone. Set zone in the gateway's file."
        )
    if table.times is not None and not table.frame[table.time_column].str.contains(":").any():
        table = replace(table, times=None)  # a date alone would be taken as midnight
    if table.times is None and names is None:
        raise InputError(f"{path} has no times of sampling and no sample names. Add either.")
    return [
        LabRow(
            table.place(place),
            None if table.times is None else float(table.times[place]),
            (id_text(names[place]) or None) if names else None,
            {t: v for t, v in zip(schema.targets, row.tolist(), strict=True) if v == v},
        )
        for place, row in enumerate(labels)
        if np.isfinite(row).any()
    ]


def _table(path: Path, options: ReadOptions, schema: Schema) -> "Table":
    from pyedge.files import read_table

    table = read_table([path], replace(options, id=options.id or schema.id, targets=schema.targets))
    if not table.id_column and (named := list(filter(_SAMPLE.fullmatch, table.frame.columns))):
        options = replace(options, id=named[0], targets=schema.targets)
        table = read_table([path], options)  # again, to keep names such as 007 as typed
    if len(table.frame) > _MOST_ROWS:
        raise InputError(f"{path} has over {_MOST_ROWS:,} rows. Start a new file.")
    return table
