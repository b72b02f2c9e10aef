"""Working out a new model's columns from its training files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyedge.cli.loading import batches_of, samples_of
from pyedge.cli.showing import show_notes
from pyedge.errors import InputError
from pyedge.files import ReadOptions, Table, id_like_columns, read_table
from pyedge.files.roles import giveaways
from pyedge.samples import Samples
from pyedge.schema import Schema
from pyedge.series.timing import Timing
from pyedge_training.roles import frame_schema, unfit_category, with_categories


def read_training_data(
    paths: Sequence[Path],
    reading: ReadOptions,
    labels: Path | None,
    inputs: Sequence[str],
    wavelengths: str | None,
    lab_delay: str | None = None,
) -> Samples:
    table = read_table(paths, reading, labels)
    show_notes(table.notes)
    targets = tuple(dict.fromkeys(map(table.require, reading.targets)))
    id_column = table.require(reading.id) if reading.id else table.id_column
    batch = table.require(reading.batch) if reading.batch else None
    named = list(dict.fromkeys(map(table.require, inputs)))
    others = [name for name in (id_column, batch, table.time_column) if name] + [
        *table.label_columns
    ]
    schema = frame_schema(table.frame, targets, table.source, named, others, _range(wavelengths))
    is_table = not (schema.axis or reading.time or batch)
    if not schema.axis and not named:
        schema = _without_unfit_inputs(table, schema, is_table)
    if is_table:  # a damaged column of numbers is no text input: it gets the reader's message
        schema = with_categories(schema, table.frame.drop(columns=list(table.flaws)))
    if not schema.axis:
        used = {*schema.inputs, *targets}
        schema = replace(schema, left_out=tuple(n for n in table.frame.columns if n not in used))
    units = {n: table.units[n] for n in (*schema.inputs, *targets) if n in table.units}
    schema = replace(schema, id=id_column, units=units)
    if (reading.time or batch) and not schema.axis:
        schema = replace(schema, batch=batch)
        schema = replace(schema, timing=_timing(table, schema, reading.time, lab_delay))
    elif lab_delay is not None:
        raise InputError("--lab-delay is for a series of process signals. Name its --time column.")
    elif reading.time or batch:
        show_notes(
            ["these are spectra, so each is predicted on its own, whatever its time or batch."]
        )
    elif table.time_column and not schema.axis:
        show_notes(
            [f"rows are taken one by one. For windows and lab feedback: --time {table.time_column}"]
        )
    for target in targets if not schema.axis else ():
        found = giveaways(table, target)
        show_notes(
            f"{name} may give {target} away: {found[name]}"
            for name in found
            if name in schema.inputs
        )
    return samples_of(table, schema, labelled=True)


def _timing(table: Table, schema: Schema, time: str | None, lab_delay: str | None) -> Timing:
    if time is None:  # batches whose rows are in order, evenly spaced
        timing = Timing(None, False, 1.0, 1e300)
    else:
        column = table.time_column or table.require(time)
        if table.times is None:
            raise InputError(f"{table.source} has no times in {column}. Fill them in.")
        timing = Timing.of(
            table.times, column, table.dated, table.source, batches_of(table, schema)
        )
    return replace(timing, lab_delay=timing.duration(lab_delay or 0))


def _without_unfit_inputs(table: Table, schema: Schema, is_table: bool) -> Schema:
    """Columns that would make a useless or a cheating input, unless the user names them."""
    reasons = dict.fromkeys(id_like_columns(table), "it looks like an id, a counter or a time")
    for name in schema.inputs:
        cells = table.frame[name]
        if cells.isna().all():
            reasons[name] = "it is empty"
        elif cells.dtype == np.float64 or name in table.flaws:
            continue
        elif why := unfit_category(cells) if is_table else "it is text":
            reasons.setdefault(name, why)
    unfit = [name for name in schema.inputs if name in reasons]
    show_notes(f"{name} is not an input: {reasons[name]}." for name in unfit)
    if len(unfit) == len(schema.inputs):
        raise InputError(f"{table.source} has no column of numbers to learn from. Use --input.")
    return replace(schema, inputs=tuple(name for name in schema.inputs if name not in reasons))


def _range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = sorted(map(float, text.split(":")))
    except ValueError as error:
        raise InputError(f"--range {text} is not two numbers. Write it as 1100:1700.") from error
    return low, high
