"""`pyedge handheld`: from a spectrometer's raw counts."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pyedge
from pyedge.atomic import replacing
from pyedge.cli.arguments import ModelOutput, ModelPath, check_output
from pyedge.cli.reading import with_read_options
from pyedge.errors import InputError
from pyedge.files import ReadOptions

if TYPE_CHECKING:
    from pyedge.readings import Reading

app = typer.Typer(no_args_is_help=True, help="Measure and recalibrate from raw detector counts.")

FullScale = Annotated[float, typer.Option(help="The count at which the detector saturates.")]
Scans = Annotated[
    Path | None, typer.Option(help="Recorded counts, in rows named dark, white or the sample.")
]
ScannerCommand = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="A program that prints one scan.")
]
Replicates = Annotated[int, typer.Option(min=1, max=1000, help="Scans to average, for --scanner.")]
MaxNoise = Annotated[float, typer.Option(help="The largest standard error, in absorbance units.")]


@app.command()
@with_read_options
def measure(
    model: ModelPath,
    full_scale: FullScale,
    reading: ReadOptions,
    scans: Scans = None,
    scanner: ScannerCommand = None,
    replicates: Replicates = 5,
    max_noise: MaxNoise = 0.005,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file; else standard output.")
    ] = None,
) -> None:
    """Write a value, an interval, a status and a reason for each sample."""
    from pyedge.handheld import Handheld
    from pyedge.handheld.sources import Recording, Scanner

    check_output(output, model, scans)
    _check_one_source(scans, scanner)
    sensor = pyedge.load(model)
    found: list[tuple[str, Reading]] = []
    if scans:
        for name, counts in Recording(scans, reading).samples:
            handheld = Handheld(sensor, counts.__getitem__, full_scale, max_noise=max_noise)
            found.append((name, handheld.measure(name)))
        _write(sensor, found, output)
        return
    source = Scanner(scanner or "", replicates, reading, _wait)
    handheld = Handheld(sensor, source, full_scale, max_noise=max_noise)
    for name in _sample_names():
        found.append((name, handheld.measure(name)))
        _write(sensor, found[-1:], None, header=len(found) == 1)
        if output:  # after each sample, so that a flat battery loses none
            _write(sensor, found, output)


@app.command()
@with_read_options
def recalibrate(
    model: ModelPath,
    standards: Annotated[Path, typer.Argument(help="Each standard's name and lab values.")],
    output: ModelOutput,
    full_scale: FullScale,
    reading: ReadOptions,
    scans: Scans = None,
    scanner: ScannerCommand = None,
    replicates: Replicates = 5,
    max_noise: MaxNoise = 0.005,
) -> None:
    """Scan a few standards, and keep the old calibration unless the new one is better."""
    from pyedge.handheld import Handheld
    from pyedge.handheld.guide import recalibrate_from_spectra, recalibrate_with_standards
    from pyedge.handheld.sources import Recording, Scanner

    check_output(output, standards, scans)
    _check_one_source(scans, scanner)
    sensor = pyedge.load(model)
    values = _read_standards(sensor, standards, reading)
    instrument = partial(Handheld, sensor, full_scale=full_scale, max_noise=max_noise)
    if scans:
        recording = Recording(scans, reading)
        result = recalibrate_from_spectra(
            sensor, values, lambda name: instrument(recording.scans_of(name).get).spectrum(name)
        )
    else:
        source = Scanner(scanner or "", replicates, reading, _wait)
        result = recalibrate_with_standards(instrument(source), values)
    result.sensor.save(output)
    print(result.report)
    print(f"Wrote {output}.")


def _check_one_source(scans: Path | None, scanner: str | None) -> None:
    if (scans is None) == (scanner is None):
        raise InputError(
            "give one source of scans: a file with --scans, or a program with --scanner."
        )


def _read_standards(sensor: "pyedge.Sensor", path: Path, reading: ReadOptions) -> dict[str, Any]:
    from pyedge.cli.loading import labels_of, read_for
    from pyedge.names import id_text

    schema = sensor.model.schema
    table = read_for(schema, [path], reading)
    labels = labels_of(table, schema)
    others = table.frame.columns.drop([table.find(t) for t in schema.targets], errors="ignore")
    if not len(others):
        raise InputError(f"{path} does not name its standards. Add a column of names.")
    column = table.frame[table.find(schema.id) or table.id_column or others[0]]
    names = [id_text(name) for name in column.astype(object).fillna("")]
    if not all(names) or len(set(names)) < len(names):
        raise InputError(f"{path} has a standard without a name, or one twice. Name each once.")
    return dict(zip(names, labels, strict=True))


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline()


def _wait(instruction: str) -> None:
    if not _ask(f"{instruction}, then press Enter. "):
        raise InputError("the input ended while waiting for Enter. Run this in a terminal.")


def _sample_names() -> Iterator[str]:
    while name := _ask("Name of the next sample, or Enter to stop: ").strip():
        yield name


def _write(
    sensor: "pyedge.Sensor",
    found: list[tuple[str, "Reading"]],
    output: Path | None,
    header: bool = True,
) -> None:
    import pandas as pd

    from pyedge.cli.predictions import write_predictions
    from pyedge.files import Table
    from pyedge.readings import NO_TIME, Readings

    readings = Readings.empty(len(found), len(sensor.targets), NO_TIME)
    for row, (_, reading) in enumerate(found):
        readings.put(row, reading)  # type: ignore[arg-type]
    names = pd.DataFrame({"sample": [name for name, _ in found]}, dtype=object)
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        table = Table("the scans", names, id_column="sample")
        write_predictions(file, table, sensor.model, readings, header)
        file.flush()
