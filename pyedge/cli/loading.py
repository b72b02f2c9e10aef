"""From files to a model's inputs and lab values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyedge.arrays import Floats
from pyedge.cli.showing import show_notes
from pyedge.errors import InputError
from pyedge.files import ReadOptions, Table, read_chunks, read_table
from pyedge.names import axis_position
from pyedge.schema import Schema


def read_for(
    schema: Schema, paths: Sequence[Path], reading: ReadOptions, labels: Path | None = None
) -> Table:
    table = read_table(paths, _with_roles(schema, reading), labels)
    show_notes(table.notes)
    return table


def chunks_for(schema: Schema, paths: Sequence[Path], reading: ReadOptions) -> Iterator[Table]:
    shown: set[str] = set()
    for table in read_chunks(paths, _with_roles(schema, reading)):
        show_notes(note for note in table.notes if note not in shown)
        shown.update(table.notes)
        yield table


def inputs_of(table: Table, schema: Schema) -> Floats:
    named = {table.require(name): name for name in schema.inputs[len(schema.axis) :]}
    frame = table.frame
    # Text where numbers belong gets the reader's message, which knows the line.
    for column in table.text_columns():
        if column in named or (schema.axis and axis_position(column) is not None):
            frame = frame.assign(**{column: table.numbers(column)})
    return schema.align(frame.rename(columns=named), table.source)


def labels_of(table: Table, schema: Schema, required: bool = True) -> Floats:
    """NaN for a target that the file lacks."""
    labels = np.full((len(table.frame), len(schema.targets)), np.nan)
    present = [index for index, name in enumerate(schema.targets) if table.find(name)]
    if required and not present:
        table.require(schema.targets[0])
    for index in present:
        labels[:, index] = table.numbers(schema.targets[index])
    return schema.align_labels(labels, len(labels), f"the lab values of {table.source}")


def ids_of(table: Table, schema: Schema) -> Sequence[Any] | None:
    column = table.find(schema.id) or table.id_column
    return None if column is None else replace(schema, id=column).ids_in(table.frame)


def truth_for(table: Table, schema: Schema, path: Path, reading: ReadOptions) -> Floats:
    """Lab values from a second file: by sample id where both have one, or else row for row."""
    truth = read_for(schema, [path], reading)
    ids, truth_ids = ids_of(table, schema), ids_of(truth, schema)
    if ids is not None and truth_ids is not None and ids != truth_ids:
        rows = {name: row for row, name in enumerate(truth_ids) if name is not None}
        if len(rows) < sum(name is not None for name in truth_ids):
            raise InputError(f"{path} names a sample twice, so it cannot be matched. Keep one row.")
        labels = np.vstack([labels_of(truth, schema), np.full(len(schema.targets), np.nan)])
        return labels[[rows.get(name, -1) for name in ids]]
    if len(truth.frame) != len(table.frame):
        truth = read_for(schema, [path], replace(reading, keep_empty_rows=True))
    labels = labels_of(truth, schema)
    if len(labels) < len(table.frame) or np.isfinite(labels[len(table.frame) :]).any():
        raise InputError(
            f"{path} has {len(labels)} rows, but {table.source} has {len(table.frame)}. They are "
            "matched row for row: give one for each, with an empty cell where there is no value."
        )
    return labels[: len(table.frame)]


def _with_roles(schema: Schema, reading: ReadOptions) -> ReadOptions:
    return replace(reading, id=reading.id or schema.id, targets=schema.targets)
