"""The standalone ONNX file of a model whose backbone is a user's own ONNX graph."""

import onnx
from onnx import compose, helper, version_converter

from pyedge.foreign import foreign_file
from pyedge.graph import Graph, Op


def with_backbone(rest: bytes, graph: Graph, op: Op) -> bytes:
    """`rest` takes the raw inputs, and then the backbone's features, which it now makes itself."""
    parts = [onnx.load_from_string(rest), onnx.load_from_string(foreign_file(graph, op))]
    opset = max(map(_opset, parts))
    model, backbone = (
        part if _opset(part) == opset else version_converter.convert_version(part, opset)
        for part in parts
    )
    inner, outer = compose.add_prefix_graph(backbone.graph, "backbone/"), model.graph
    raw, features = (entry.name for entry in outer.input)
    nodes = [
        helper.make_node("Identity", [raw], [inner.input[0].name]),
        *inner.node,
        helper.make_node("Identity", [inner.output[0].name], [features]),
        *outer.node,
    ]
    constants = [*inner.initializer, *outer.initializer]
    outer.CopyFrom(helper.make_graph(nodes, outer.name, outer.input[:1], outer.output, constants))
    model.opset_import.extend(entry for entry in backbone.opset_import if entry.domain)
    model.functions.extend(backbone.functions)
    model.ir_version = max(model.ir_version, backbone.ir_version)
    return bytes(model.SerializeToString())


def _opset(model: onnx.ModelProto) -> int:
    return int(next(entry.version for entry in model.opset_import if not entry.domain))
