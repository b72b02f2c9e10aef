"""What a user can tell the reader. Light to import, so that `--help` stays quick."""

from dataclasses import dataclass
from typing import Literal, get_args

from pyedge.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
Censored = Literal["missing", "limit", "half"]
AxisUnit = Literal["nm", "cm-1", "um"]
Signal = Literal["absorbance", "stored"]
Samples = Literal["rows", "columns"]

_CHOICES = {
    "date_order": DateOrder,
    "decimal": DecimalMark,
    "censored": Censored,
    "axis_unit": AxisUnit,
    "signal": Signal,
    "samples": Samples,
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. What is left out is worked out from the file."""

    id: str | None = None  # kept as text, exactly as typed
    batch: str | None = None  # likewise
    time: str | None = None  # fills Table.times
    targets: tuple[str, ...] = ()  # lab values, which a join must never carry forward
    has_classes: bool = False  # then "bad" or "failed" in a target is a result, and no gap
    missing: tuple[str, ...] = ()  # codes and words that mean "no value"
    ignore: tuple[str, ...] = ()  # names, or patterns such as "* Setpoint"
    rename: tuple[tuple[str, str], ...] = ()  # (old, new)
    date_order: DateOrder | None = None
    zone: str | None = None  # of times that name none; UTC unless given
    decimal: DecimalMark | None = None
    separator: str | None = None
    encoding: str | None = None
    header_line: int | None = None  # counted from 1; 0 if the file has no header
    sheet: str | None = None  # an Excel sheet, MATLAB variables, or a block of a scan
    censored: Censored | None = None  # what becomes of "<0.05"
    axis_unit: AxisUnit | None = None
    signal: Signal = "absorbance"
    samples: Samples | None = None  # whether a spectrum is a row or a column of the file
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(f"{name} is {value!r}. Use {' or '.join(get_args(choices))}.")


DEFAULTS = ReadOptions()
