"""Whole models and single backbones as ONNX or TFLite bytes."""

from collections.abc import Callable, Mapping

from pyedge.graph import INPUT, OUTPUT, Graph
from pyedge_export.builder import Builder
from pyedge_export.expand import expand
from pyedge_export.onnx_builder import OnnxBuilder
from pyedge_export.tflite_builder import TfliteBuilder

BUILDERS: Mapping[str, Callable[[], Builder]] = {"onnx": OnnxBuilder, "tflite": TfliteBuilder}


def write_standalone(graph: Graph, file_format: str, description: str = "") -> bytes:
    """Raw inputs [rows, inputs] to values [rows, targets], NaN for a row that is not finite."""
    builder = BUILDERS[file_format]()
    x = builder.input(INPUT, graph.op(INPUT).attributes["width"])
    # A ReLU or a quantiser can turn NaN into a number. This is zero, or else NaN.
    mean = builder.mean(x)
    poison = builder.arithmetic("subtract", mean, mean)
    values = expand(graph, builder, x, INPUT, OUTPUT)
    return builder.finish(builder.arithmetic("add", values, poison), description)


def write_backbones(graph: Graph) -> dict[str, bytes]:
    """For each member with a backbone, files from its prepared inputs to its features."""
    files = {}
    for member in graph.members:
        for file_format, make_builder in BUILDERS.items() if member.backbone else ():
            builder = make_builder()
            positions, channels = graph.shape(member.prepared)
            x = builder.input(INPUT, positions * channels)
            if channels > 1:
                x = builder.to_map(x, positions)
            features = expand(graph, builder, x, member.prepared, member.features)
            files[f"{member.name}.{file_format}"] = builder.finish(features, "")
    return files
