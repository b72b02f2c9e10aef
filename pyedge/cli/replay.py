"""`pyedge replay`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

import pyedge
from pyedge.atomic import write_bytes
from pyedge.cli import arguments
from pyedge.cli.reading import with_read_options
from pyedge.cli.showing import show_grid, show_json
from pyedge.errors import InputError
from pyedge.files import ReadOptions


@with_read_options
def replay(
    model: arguments.ModelPath,
    data: arguments.DataPaths,
    reading: ReadOptions,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The HTML report to write.")
    ] = Path("replay.html"),
    labels: arguments.LabelsPath = None,
    lab_delay: arguments.LabDelay = None,
    truth: arguments.TruthPath = None,
    as_json: arguments.AsJson = False,
) -> None:
    """Run history as the device would have seen it, and plot it beside past lab values alone."""
    from pyedge.cli.loading import read_for, samples_of, truth_for
    from pyedge.series.replay import Replay
    from pyedge.tables import score_grid
    from pyedge_export.report.pages import replay_page

    arguments.check_output(output, model, labels, truth, *data)
    loaded = pyedge.load(model).model
    schema = loaded.schema
    if schema.timing is None:
        raise InputError(f"{model} was not trained on a series. Use `pyedge evaluate`.")
    if lab_delay is not None:
        schema = replace(
            schema, timing=replace(schema.timing, lab_delay=schema.timing.duration(lab_delay))
        )
        loaded = replace(loaded, base=replace(loaded.base, schema=schema))
    table = read_for(schema, data, reading, labels)
    rows = samples_of(table, schema, labelled=False)
    scored = truth_for(table, schema, truth, reading)
    result = Replay.of(pyedge.Sensor(loaded), rows, scored)
    write_bytes(output, replay_page(loaded, result, f"Replay of {model.name}").encode())
    scores = {target: result.scores(index) for index, target in enumerate(schema.targets)}
    if as_json:
        show_json(
            {t: {name: asdict(s) for name, s in found.items()} for t, found in scores.items()}
        )
        return
    for target, found in scores.items():
        print(f"{target}:")
        show_grid(score_grid(found))
    print(f"Rows: {result.statuses}. Lab delay: {result.timing.delay_in_words}. Wrote {output}.")
