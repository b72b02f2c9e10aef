"""The flags that say how to read a file, shared by every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from pyedge.errors import InputError
from pyedge.files.options import (
    AxisUnit,
    Censored,
    DateOrder,
    DecimalMark,
    ReadOptions,
    Samples,
    Signal,
)

Result = TypeVar("Result")

# Name in ReadOptions: type, placeholder, help.
_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "missing": (list[str], "CODE", "A code or word for no value, such as -200. Repeatable."),
    "ignore": (list[str], "COLUMN", "Leave out a column, or all that match a * pattern."),
    "rename": (list[str], "OLD=NEW", "Give a column another name. Repeatable."),
    "date_order": (DateOrder, None, "The order of day, month and year in 01/02/03."),
    "zone": (str, "ZONE", "Zone of times that name none, such as Europe/Berlin. UTC by default."),
    "decimal": (DecimalMark, None, "The decimal mark."),
    "separator": (str, "MARK", "What stands between cells: a character, tab or space."),
    "encoding": (str, "NAME", "The text encoding, such as cp1251."),
    "header_line": (int, "N", "The line that names the columns; 0 if none does."),
    "sheet": (str, "NAME", "The Excel sheet, MATLAB variables (a,b) or block of a scan."),
    "censored": (Censored, None, "Read <0.05 as missing, as the limit or as half of it."),
    "axis_unit": (AxisUnit, None, "The unit of a spectral axis that names none."),
    "signal": (Signal, None, "Turn declared reflectance and transmittance to absorbance, or not."),
    "samples": (Samples, None, "Whether each spectrum is a row or a column of the file."),
}


def with_read_options(command: Callable[..., Result]) -> Callable[..., Result]:
    """Replace a command's `reading: ReadOptions` parameter with the reading flags."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.name != "reading"]
    for name, (kind, metavar, text) in _FLAGS.items():
        option = typer.Option(metavar=metavar, help=text, rich_help_panel="Reading files")
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option],
            )
        )

    @functools.wraps(command)
    def run(*args: Any, **arguments: Any) -> Result:
        flags = {name: arguments.pop(name, None) for name in _FLAGS}
        flags["rename"] = [_old_and_new(pair) for pair in flags["rename"] or ()]
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in flags.items()
            if value is not None
        }
        return command(*args, **{"reading": ReadOptions(**given), **arguments})

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _old_and_new(pair: str) -> tuple[str, str]:
    old, _, new = pair.rpartition("=")
    if not old.strip() or not new.strip():
        raise InputError(f"--rename {pair} lacks a name. Write it as --rename OLD=NEW.")
    return old, new.strip()
