"""A user's network as one simplified ONNX graph from [rows, inputs] to [rows, targets]."""

import io
import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from pyedge.atomic import StrPath
from pyedge.errors import InputError

INPUT = "pyedge_input"
_OPSET = 17


def read_network(network: "StrPath | torch.nn.Module", width: int) -> onnx.ModelProto:
    """For rows of `width` values. Constants are folded."""
    if isinstance(network, torch.nn.Module):
        return _simplified(_with_flat_input(_from_torch(network, width), width))
    path = Path(network)
    if not path.is_file():
        raise InputError(f"cannot read {path}. Check the path.")
    try:
        if path.suffix.lower() == ".onnx":
            return _simplified(_with_flat_input(onnx.load(path), width))
        module = _load_torch(path)
    except InputError:
        raise
    except Exception as error:  # protobuf, ONNX Runtime and PyTorch share no narrower class
        raise InputError(
            f"{path} cannot be read as a network ({_first_line(error)}). Give an ONNX file, or one "
            "from torch.export.save (.pt2) or torch.jit.save (.pt). Weights alone are not enough, "
            "and a pickled module is never opened."
        ) from error
    return read_network(module, width)


def _load_torch(path: Path) -> torch.nn.Module:
    with warnings.catch_warnings(action="ignore"):
        if path.suffix.lower() == ".pt2":
            return torch.export.load(path).module()
        module: torch.nn.Module = torch.jit.load(path, "cpu")  # type: ignore[no-untyped-call]
    return module


def _from_torch(module: torch.nn.Module, width: int) -> onnx.ModelProto:
    # An exported program knows its input's shape. Others take rows of values, or of one channel.
    shapes = [(2, width), (2, 1, width)]
    if isinstance(module, torch.fx.GraphModule):
        nodes: Any = module.graph
        example = next(node for node in nodes.nodes if node.op == "placeholder").meta["val"]
        shapes = [tuple(map(int, example.shape))]
        module.train = lambda *_: None  # type: ignore[method-assign, assignment]  # its mode is fixed
        module = torch.nn.Sequential(module)  # or the exporter takes it for TorchScript
    was_training, causes = module.training, []
    for shape in shapes:
        file = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"):
                with torch.no_grad():
                    module.eval()(torch.zeros(shape))
                torch.onnx.export(
                    module,
                    (torch.zeros(shape),),
                    file,  # type: ignore[arg-type]
                    input_names=["rows"],
                    dynamic_axes={"rows": {0: "rows"}} if shapes[1:] else None,
                    opset_version=_OPSET,
                    dynamo=False,
                )
            return onnx.load_from_string(file.getvalue())
        except Exception as error:  # from the user's own forward
            causes.append(f"as {list(shape[1:])}: {_first_line(error)}")
        finally:
            module.train(was_training)
    raise InputError(
        f"the network cannot be run on rows of {width} float32 values ({'; '.join(causes)}). "
        "Choose its columns with --input or --range, or export it to ONNX yourself."
    )


def _with_flat_input(model: onnx.ModelProto, width: int) -> onnx.ModelProto:
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(
            f"the network has {len(inputs)} inputs and {len(graph.output)} outputs, but must have "
            "one of each. Join them into one tensor."
        )
    kind = inputs[0].type.tensor_type
    if kind.elem_type != TensorProto.FLOAT:
        raise InputError("the network's input is not float32. Export it in float32.")
    rows, *sizes = (dim.dim_value or -1 for dim in kind.shape.dim)
    if -1 not in sizes and math.prod(sizes) != width:
        raise InputError(
            f"the network takes {math.prod(sizes)} values for a row, but the data has {width} "
            "inputs. Choose them with --input, --range or --ignore."
        )
    if rows > 0:
        _free_rows(graph, rows)
    graph.initializer.append(numpy_helper.from_array(np.array([0, *sizes]), "pyedge_shape"))
    graph.node.insert(0, helper.make_node("Reshape", [INPUT, "pyedge_shape"], [inputs[0].name]))
    del graph.input[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", width]))
    graph.output[0].type.tensor_type.ClearField("shape")
    return model


def _free_rows(graph: onnx.GraphProto, rows: int) -> None:
    """Exporters write the example's row count into reshapes. Zero there means "as it was"."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in tensors:
            first, *rest = numpy_helper.to_array(tensors[node.input[1]]).tolist()
            if first == rows:
                node.input[1] = f"{node.output[0]}_shape"
                del node.attribute[:]
                graph.initializer.append(
                    numpy_helper.from_array(np.array([0, *rest]), node.input[1])
                )


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "simple.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        simple = onnx.load(options.optimized_model_filepath)
    domains = {"", *(node.domain for node in simple.graph.node)}
    used = [entry for entry in simple.opset_import if entry.domain in domains]
    del simple.opset_import[:]
    simple.opset_import.extend(used)
    return simple


def _first_line(error: Exception) -> str:
    return str(error).strip().rpartition("RuntimeError: ")[2].partition("\n")[0][:160]
