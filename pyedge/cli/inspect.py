"""`pyedge inspect`: show how files are read, before any model is trained on them."""

from dataclasses import astuple, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pyedge.cli.reading import with_read_options
from pyedge.files.options import ReadOptions


@with_read_options
def inspect(
    data: Annotated[list[Path], typer.Argument(help="Data files, or folders of scans.")],
    target: Annotated[
        list[str] | None, typer.Option(help="Count its labels; look for inputs that give it away.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column of times.")] = None,
    batch: Annotated[str | None, typer.Option(help="The column of batch names.")] = None,
    id: Annotated[str | None, typer.Option(help="The column of sample names.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A separate file of lab values.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            "--plot", "-o", help="Where to draw the data.", show_default="NAME.inspect.png"
        ),
    ] = None,
    no_plot: Annotated[bool, typer.Option("--no-plot", help="Draw nothing.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Show what is understood of data files: roles, units, rate, gaps and labels."""
    from pyedge.files import read_table
    from pyedge.files.summary import Column, summarise, with_likely_time

    options = replace(reading, targets=tuple(target or ()), time=time, batch=batch, id=id)
    table = read_table(data, options, labels)
    for name in filter(None, (time, batch, id)):
        table.require(name)
    table = with_likely_time(table, options)
    summary = summarise(table, options)
    rows = [[field.name for field in fields(Column)], *map(astuple, summary.columns)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [table.source, *(f"  {fact}" for fact in summary.facts), ""]
    lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += ["", *(f"note: {note}" for note in table.notes)]
    lines += [f"warning: {warning}" for warning in summary.warnings]
    # A file's text must not reach the terminal as control codes.
    typer.echo("\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines))
    if no_plot:
        return
    if find_spec("matplotlib") is None:
        typer.echo("No plot without matplotlib: pip install 'pyedge[report]'.")
        return
    from pyedge.files.plot import write_plot

    path = plot or Path(f"{data[0].resolve().stem}.inspect.png")
    write_plot(table, options, path)
    typer.echo(f"Plot: {path}")
