"""Historian exports: quality flags, and one row for each tag and time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyedge.errors import InputError
from pyedge.files import limits
from pyedge.files.columns import as_text, without
from pyedge.files.joins import held_rows, is_lab
from pyedge.files.layout import unique_names
from pyedge.files.options import ReadOptions
from pyedge.files.table import Table, listed
from pyedge.files.times import date_columns, first_cells, with_times

_TAG = re.compile(
    r"(var|tag|point|item|signal|sensor|variable|parameter|channel)[ _]?(name|id)?|name"
)
_VALUE = re.compile(r"(var|tag|real)?[ _]?(value|val)|wert|reading|result")
_QUALITY = r"quality|validity|valid|status|flag|q"
_UNIT = re.compile(r"(eng\w*[ _]?)?units?|uom")
_TIME = re.compile(r".*(time|date|stamp).*|ts|ms|millitm")
_FLAG_OF = re.compile(rf"(.*?)[ ._:/-]*[(\[]?(?:{_QUALITY})[)\]]?( \(\d+\))?", re.IGNORECASE)
_GOOD = re.compile(r"good.*|ok|valid|true|19[2-9]|2[01]\d", re.IGNORECASE)  # 192 up: OPC DA
_NOT_GOOD = re.compile(r"(bad|uncertain|questionable|invalid).*|\d\d?", re.IGNORECASE)


@dataclass(frozen=True)
class LongForm:
    """The columns of an export with one row for each tag and time."""

    tag: str
    value: str
    time: str
    quality: str | None
    unit: str | None


def long_form(table: Table, options: ReadOptions) -> LongForm | None:
    names = table.frame.columns.tolist()
    if len(names) > 12:
        return None

    def named(form: re.Pattern[str] | str) -> list[str]:
        return [name for name in names if re.fullmatch(form, name.lower())]

    roles = {table.find(name) for name in (options.id, options.batch, *options.targets)}
    tags = sorted(set(named(_TAG)) - roles, key=lambda name: (name.lower()[-2:] == "id", name))
    tags = [name for name in tags if table.frame[name].dtype.kind == "O"]
    values = [name for name in named(_VALUE) if name not in roles]
    time = table.find(options.time) or next(iter(date_columns(table) + named(_TIME)), None)
    if not tags or len(values) != 1 or time is None:
        return None
    if tags[0].lower() == "name" and table.frame[tags[0]].is_unique:  # a sheet of samples
        return None
    known = {*named(_TAG), *values, time, *named(_QUALITY), *named(_TIME), *roles}
    if any(
        table.frame[name].dropna().size and table.frame[name].dtype.kind != "O"
        for name in set(names) - known
    ):
        return None  # other measurements stand beside the value, so the table is wide
    quality, unit = (next(iter(named(form)), None) for form in (_QUALITY, _UNIT))
    return LongForm(tags[0], values[0], time, quality, unit)


def widened(table: Table, form: LongForm, options: ReadOptions) -> Table:
    """A row for each time and a column for each tag, which holds its value until its next."""
    tags = as_text(table.frame[form.tag])
    events = tags.isna() | tags.str.fullmatch(r"\$.*\$")  # WinCC's $RT_OFF$ and $RT_COUNT$
    if events.any():
        table = table.noting(f"left out {events.sum()} rows of {listed(tags[events].unique())}.")
    table = table.only(~events.to_numpy(bool))
    if not len(table.frame):
        raise InputError(f"{table.source} has no values of any tag. Export it again.")
    frame = table.frame.assign(**{form.time: as_text(table.frame[form.time])})
    table = with_times(replace(table, frame=frame), form.time, options)
    frame, times = table.frame, table.times
    assert times is not None
    values = frame[form.value]
    if form.quality and (bad := ~_good(frame[form.quality])).any():
        flags = listed(as_text(frame[form.quality][bad]).unique())
        table = table.noting(f"{bad.sum()} values count as missing: {form.quality} is {flags}.")
        values = values.mask(bad)
    batch = table.find(options.batch)
    batches = pd.factorize(frame[batch])[0] if batch else np.zeros(len(frame), dtype=np.intp)
    first = np.unique(np.stack([batches, times], axis=1), axis=0, return_index=True)[1]
    rows_of = frame.groupby(as_text(frame[form.tag]), sort=False).indices
    limits.check_shape(table.source, len(first), len(rows_of))
    keys = [form.time, *([batch] if batch else [])]
    names = unique_names([*keys, *map(str, rows_of)])[0][len(keys) :]
    columns = {key: frame[key].to_numpy()[first] for key in keys}
    units, held = {}, 0
    densest = max(map(len, rows_of.values()))
    for name, rows in zip(names, map(np.asarray, rows_of.values()), strict=True):
        at = held_rows(times[rows], times[first], batches[rows], batches[first])
        carried = (at >= 0) & (times[rows][at] != times[first])
        if is_lab([name], len(rows), densest, options):
            at[carried] = -1
        else:
            held += int(carried.sum())
        columns[name] = values.iloc[rows[at]].mask(at < 0).to_numpy()
        if form.unit and (stated := first_cells(frame[form.unit].iloc[rows])):
            units[name] = stated[0]
    wide = replace(table, frame=pd.DataFrame(columns), times=times[first], units=units, lines=())
    return wide.noting(
        f"one row for each tag and time became {len(first)} rows of {len(names)} tags."
        + (f" {held} cells hold their tag's last value." if held else "")
    )


def _good(flags: pd.Series) -> NDArray[np.bool_]:
    texts = as_text(flags)
    seen = texts.value_counts().index.tolist()  # the commonest first
    good = [flag for flag in seen if _GOOD.fullmatch(flag)]
    if not good:  # 0 is good in OPC UA, 1 in WinCC and 100 in Proficy
        usual = ["1"] if "valid" in str(flags.name).lower() else ["0", "1", "100"]
        good = [flag for flag in seen if flag in usual][:1]
    return (texts.isin(good) | texts.isna()).to_numpy(bool)


def flag_columns(table: Table, options: ReadOptions) -> dict[str, str]:
    """In a wide export, each column of quality flags, with the column that it judges."""
    names = table.frame.columns.tolist()
    targets = {table.find(name) for name in options.targets}
    found = {}
    for position, name in enumerate(names):
        if name in targets or not (match := _FLAG_OF.fullmatch(name)):
            continue
        if match[1]:
            spellings = (match[1] + end for end in ("", " value", ".value", "_value"))
            judged = next(filter(None, map(table.find, spellings)), None)
        else:  # a lone "Quality" may be what the user wants to predict
            judged = names[position - 1] if match[2] or table.find(f"{name} (2)") else None
        flags = as_text(table.frame[name].drop_duplicates().dropna()).tolist() if judged else []
        known = all(_GOOD.fullmatch(flag) or _NOT_GOOD.fullmatch(flag) for flag in flags)
        if judged and known and any(_GOOD.fullmatch(f) or not f.isdigit() for f in flags):
            found[name] = judged
    return found


def without_flagged(table: Table, flags: Mapping[str, str]) -> Table:
    """Blank each value whose flag is not good, and drop the flags."""
    if not flags:
        return table
    frame, count = table.frame.copy(deep=False), 0
    for flag, judged in flags.items():
        bad = ~as_text(frame[flag]).fillna("good").str.fullmatch(_GOOD.pattern, case=False)
        count += int((bad & frame[judged].notna()).sum())
        frame[judged] = frame[judged].mask(bad)
    table = without(replace(table, frame=frame), flags)
    return table.noting(f"{count} values count as missing by the flags in {listed(flags)}.")
