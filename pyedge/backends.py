"""Running a model with its backbones in another runtime. Every other slot stays native."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats
from pyedge.errors import InputError
from pyedge.foreign import lacking_operators
from pyedge.model import Model
from pyedge.runtimes import RUNNERS
from pyedge.split_program import SplitProgram

NATIVE = "native"
FORMATS = {"onnxruntime": "onnx", "litert": "tflite"}
BACKENDS = (NATIVE, *FORMATS)


class Program(Protocol):
    """What `_core.Program` offers."""

    def try_one(self, x: object) -> Floats | None: ...
    def try_sound(self, x: object) -> Floats | None: ...
    def run(self, inputs: Sequence[Floats]) -> tuple[list[Floats], NDArray[np.uint8]]: ...


def resolve_backend(name: str, model: Model) -> str:
    if name not in ("auto", *BACKENDS):
        raise InputError(f"there is no back end {name!r}. Use auto, {', '.join(BACKENDS)}.")
    if not (lacking := lacking_operators(model.graph)):
        return NATIVE if name == "auto" else name
    if name not in ("auto", "onnxruntime"):
        raise InputError(
            f"this model's network needs {lacking}, which only ONNX Runtime serves. Use the back "
            "end auto or onnxruntime."
        )
    return "onnxruntime"


def make_program(model: Model, backend: str, outputs: Sequence[str]) -> Program:
    graph = model.graph
    members = [] if backend == NATIVE else [member for member in graph.members if member.backbone]
    if not members or lacking_operators(graph):
        return graph.program(outputs)
    kind = FORMATS[backend]
    files = [model.base.backbones.get(f"{member.name}.{kind}", b"") for member in members]
    if not all(files):
        raise InputError(
            f"this model was exported for a device without {backend}. Use the native back end, or "
            "export it for another device."
        )
    parts = [
        (member.prepared, member.features, RUNNERS[kind](file))
        for member, file in zip(members, files, strict=True)
    ]
    return SplitProgram(graph, parts, outputs)
