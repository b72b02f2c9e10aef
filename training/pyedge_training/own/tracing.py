"""What an ONNX graph does to some rows: its nodes in order, with their constants and shapes."""

from dataclasses import dataclass
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from pyedge.arrays import Floats
from pyedge.errors import InputError
from pyedge_training.own.reading import INPUT

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout")


@dataclass(frozen=True, eq=False)
class Node:
    kind: str  # "Reshape" for all that leave the values as they are
    attributes: dict[str, Any]
    sources: tuple[str, ...]  # the inputs that depend on a row's values
    constants: tuple[NDArray[Any] | None, ...]  # for each input
    result: str
    shape: tuple[int, ...]  # of the result, for one row


def trace(model: onnx.ModelProto, rows: Floats) -> list[Node]:
    """Nodes that only work out shapes are left out."""
    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    varying, nodes = {INPUT}, []
    for node in model.graph.node:
        if node.op_type != "Shape" and varying.intersection(node.input):
            varying.update(node.output)
            nodes.append(node)
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in nodes)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
        results = session.run(None, {INPUT: rows})
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(
            f"the network does not run on {len(rows)} rows of {rows.shape[1]} values "
            f"({str(error)[-200:]}). Export it with a dynamic first axis."
        ) from error
    return [
        Node(
            "Reshape" if node.op_type in _RESHAPES else node.op_type,
            {a.name: helper.get_attribute_value(a) for a in node.attribute},
            tuple(name for name in node.input if name in varying),
            tuple(constants.get(name) for name in node.input),
            node.output[0],
            getattr(result, "shape", ())[1:] if len(result) == len(rows) else (-1,),
        )
        for node, result in zip(nodes, results, strict=True)
    ]


def last_chain(nodes: list[Node]) -> list[Node]:
    """The nodes before the output through which all values pass, one after another."""
    by_result = {node.result: node for node in nodes}
    chain = [nodes[-1]]
    while len(chain[-1].sources) == 1 and chain[-1].sources[0] in by_result:
        chain.append(by_result[chain[-1].sources[0]])
    return [node for node in reversed(chain) if len(node.sources) == 1]


def file_toward(model: onnx.ModelProto, value: str, width: int) -> bytes:
    """The part of the model that leads to `value`, flattened."""
    nodes, needed = [helper.make_node("Flatten", [value], ["pyedge_features"])], {value}
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(node.input)
    has_branches = any(a.HasField("g") for node in nodes for a in node.attribute)
    constants = [t for t in model.graph.initializer if t.name in needed or has_branches]
    result = helper.make_tensor_value_info("pyedge_features", TensorProto.FLOAT, ["rows", width])
    part = helper.make_model(
        helper.make_graph(nodes, "backbone", model.graph.input[:1], [result], constants),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=model.functions,
    )
    return bytes(part.SerializeToString())
