"""Running a model with its backbones in another runtime. Every other slot stays native."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats
from pyedge.errors import InputError
from pyedge.graph import INPUT
from pyedge.model import Model
from pyedge.runtimes import RUNNERS

NATIVE = "native"
FORMATS = {"onnxruntime": "onnx", "litert": "tflite"}
BACKENDS = (NATIVE, *FORMATS)

_BLOCK_ROWS = 256  # features can be fifty times as wide as the input


class Program(Protocol):
    """What `_core.Program` offers."""

    def try_one(self, x: object) -> Floats | None: ...
    def try_sound(self, x: object) -> Floats | None: ...
    def run(self, inputs: Sequence[Floats]) -> tuple[list[Floats], NDArray[np.uint8]]: ...


def resolve_backend(name: str) -> str:
    if name not in ("auto", *BACKENDS):
        raise InputError(f"there is no back end {name!r}. Use auto, {', '.join(BACKENDS)}.")
    return NATIVE if name == "auto" else name


def make_program(model: Model, backend: str, outputs: Sequence[str]) -> Program:
    if backend == NATIVE or not any(member.backbone for member in model.graph.members):
        return model.graph.program(outputs)
    return _SplitProgram(model, FORMATS[backend], outputs)


class _SplitProgram:
    def __init__(self, model: Model, file_format: str, outputs: Sequence[str]) -> None:
        members = [member for member in model.graph.members if member.backbone]
        self._before = model.graph.program([member.prepared for member in members])
        self._backbones = [
            RUNNERS[file_format](model.base.backbones[f"{member.name}.{file_format}"])
            for member in members
        ]
        self._after = model.graph.program(outputs, [INPUT, *(m.features for m in members)])
        self._widths = [np.prod(self._after.output_shape(i)) for i in range(len(outputs))]

    def try_one(self, x: object) -> None:
        return None

    try_sound = try_one

    def run(self, inputs: Sequence[Floats]) -> tuple[list[Floats], NDArray[np.uint8]]:
        (x,) = inputs
        results: list[Floats] = [np.empty((len(x), width), np.float32) for width in self._widths]
        faults = np.empty(len(x), np.uint8)
        for start in range(0, len(x), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            prepared, early_faults = self._before.run([x[rows]])
            features = [run(p) for run, p in zip(self._backbones, prepared, strict=True)]
            if early_faults.any():
                features[0][early_faults != 0] = np.nan  # a runtime's ReLU may hide NaN
            parts, faults[rows] = self._after.run([x[rows], *features])
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results, faults
