"""The CSV file that `predict` writes."""

from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from pyedge.arrays import Floats
from pyedge.files import Table
from pyedge.model import Model
from pyedge.readings import Readings
from pyedge.schema import Schema

# A spreadsheet would run a cell that starts so, unless the rest is just a number.
_FORMULA = r"^(?![+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?$)(?=[=+\-@\t\r])"


def write_predictions(
    file: BinaryIO,
    table: Table,
    model: Model,
    readings: Readings,
    header: bool,
    attributions: Floats | None = None,
) -> None:
    schema = model.schema
    columns: list[tuple[str, pd.Series[Any]]] = [
        (name, as_text(table.frame[name])) for name in naming_columns(table, schema)
    ]
    for index, target in enumerate(schema.targets):
        parts = {"": readings.value, "_lower": readings.lower, "_upper": readings.upper}
        columns += [(target + end, pd.Series(values[:, index])) for end, values in parts.items()]
    if schema.classes:  # a row without a value has no decision, which must not read as a pass
        flags = pd.Series(readings.flag, dtype="Int8").mask(np.isnan(readings.value[:, 0]))
        columns += [(f"{schema.targets[0]}_flag", flags)]
    columns += [("status", pd.Series(readings.status)), ("reason", pd.Series(readings.reason))]
    if any(member.phases for member in model.graph.members):
        known = readings.phase > 0
        columns += [("phase", pd.Series(readings.phase, dtype="Int32").where(known))]
        columns += [("phase_distance", pd.Series(readings.distance).where(known))]
    if attributions is not None:
        shares = zip(schema.inputs, attributions.round(3).T, strict=True)
        columns += [(f"{name}_share", pd.Series(values)) for name, values in shares]
    names = as_text(pd.Series([name for name, _ in columns])).tolist()
    frame = pd.concat([values for _, values in columns], axis=1, ignore_index=True)
    frame.to_csv(file, header=names if header else False, index=False, lineterminator="\n")


def naming_columns(table: Table, schema: Schema) -> list[str]:
    """The time, batch and id columns that the table has."""
    roles = (table.time_column, table.find(schema.batch), table.find(schema.id) or table.id_column)
    return [column for column in roles if column in table.frame.columns and column]


def as_text(cells: "pd.Series[str]") -> "pd.Series[str]":
    if cells.dtype.kind == "f":
        return cells.map("{:.15g}".format, na_action="ignore")
    return cells.astype(object).str.replace(_FORMULA, "'", regex=True)
