"""What `pyedge export` starts from: a model file, or a user's own network with lab samples."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pyedge
from pyedge.errors import InputError
from pyedge.files import ReadOptions

if TYPE_CHECKING:
    from pyedge.model import Model

_ENDINGS = (".onnx", ".pt2", ".pt", ".pth", ".ts")
_PANEL = "Your own network"

Exportable = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .pyedge file, or your own .onnx, .pt2 or .pt.")
]
DeviceProfile = Annotated[
    str | None,
    typer.Option(help="x86-64-gateway, arm64-gateway, armv7-gateway, handheld or a TOML file."),
]
OwnTargets = Annotated[
    list[str] | None,
    typer.Option("--target", help="For each output, its column in --data.", rich_help_panel=_PANEL),
]
OwnInputs = Annotated[
    list[str] | None,
    typer.Option("--input", help="Its inputs, in order, as for train.", rich_help_panel=_PANEL),
]
OwnRange = Annotated[
    str | None,
    typer.Option("--range", metavar="LOW:HIGH", help="Its wavelengths.", rich_help_panel=_PANEL),
]


def model_to_export(
    path: Path,
    data: Path | None,
    reading: ReadOptions,
    targets: list[str] | None,
    inputs: list[str] | None,
    wavelengths: str | None,
) -> "Model":
    if path.suffix.lower() not in _ENDINGS:
        if targets or inputs or wavelengths:
            raise InputError(
                f"{path} knows its columns. --target, --input and --range are for your own "
                f"network, whose file ends in {', '.join(_ENDINGS)}."
            )
        return pyedge.load(path).model
    if data is None or not targets:
        raise InputError(
            f"{path} does not say what it takes or how well it predicts. Give lab samples that it "
            "was not trained on with --data, and name its outputs with --target."
        )
    from pyedge.cli.training_data import read_training_data
    from pyedge.description import inputs_in_words
    from pyedge_training.own.model import model_around

    reading = replace(reading, targets=tuple(targets))
    model = model_around(path, read_training_data([data], reading, None, inputs or [], wavelengths))
    print(f"Inputs: {inputs_in_words(model.schema)}.")
    print(*model.base.history, sep="\n  ")
    return model
