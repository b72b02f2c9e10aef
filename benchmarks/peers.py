"""Every variant of a float graph that LiteRT, ONNX Runtime and OpenVINO can run, on one thread."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import nncf
import onnxruntime
import openvino
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from onnxruntime import quantization

from pyedge.arrays import Floats
from pyedge.graph import MEMBERS, Graph
from pyedge.weights import with_precision
from pyedge_export.gate import quantisable_layers
from pyedge_export.writers import write_standalone

Call = Callable[[Floats], Floats]  # one row in, one row out

nncf.set_log_level(logging.ERROR)


def peer_variants(graph: Graph, calibration: Floats) -> Iterator[tuple[str, Call]]:
    """pyedge's own exports at each mix of precisions, and each runtime's own static int8."""
    if any(op.name == MEMBERS for op in graph.ops):
        layers = quantisable_layers(graph)
    else:  # a bare stack of FC layers
        layers = tuple(op.name for op in graph.ops[2:-2])
    mixes = [(), *((layer,) for layer in layers if len(layers) == 2), layers]
    for chosen in mixes:
        name = (
            f"int8 {chosen[0].partition('.')[2]}"
            if len(chosen) == 1
            else "int8"
            if chosen
            else "float"
        )
        variant = with_precision(graph, chosen)
        yield f"LiteRT {name}", _litert(write_standalone(variant, "tflite"))
        yield f"ONNX Runtime {name}", _onnxruntime(write_standalone(variant, "onnx"))

    rows = [row[None] for row in calibration]
    onnx = write_standalone(graph, "onnx")
    yield "ONNX Runtime static int8", _onnxruntime(_static_onnx(onnx, rows))
    for name, content in _static_tflite(write_standalone(graph, "tflite"), calibration):
        yield f"LiteRT {name}", _litert(content)
    model = openvino.Core().read_model(onnx)
    model.reshape([1, calibration.shape[1]])
    yield "OpenVINO float", _openvino(model)
    yield "OpenVINO int8 weights", _openvino(nncf.compress_weights(model.clone()))
    static = nncf.quantize(model, nncf.Dataset(rows), subset_size=len(rows))
    yield "OpenVINO static int8", _openvino(static)


def _litert(content: bytes) -> Call:
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def call(x: Floats) -> Floats:
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return call


def _onnxruntime(content: bytes) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("rows", 1)
    session = onnxruntime.InferenceSession(content, options)
    return lambda x: session.run(["output"], {"input": x})[0]


def _openvino(model: openvino.Model) -> Call:
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # with bf16, compiling these graphs never returns
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    source, result = request.get_input_tensor().data, request.get_output_tensor().data

    def call(x: Floats) -> Floats:
        source[:] = x
        request.infer(share_outputs=True)
        return result.copy()

    return call


def _static_onnx(content: bytes, rows: list[Floats]) -> bytes:
    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"input": row} for row in rows])

        def get_next(self) -> dict | None:
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        before.write_bytes(content)
        quantization.quantize_static(
            before,
            after,
            Reader(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Gemm", "Relu", "LeakyRelu", "Concat", "Add"],
        )
        return after.read_bytes()


def _static_tflite(content: bytes, calibration: Floats) -> Iterator[tuple[str, bytes]]:
    """Static int8 over several spans of the network. Outside them, the wide layer is dynamic."""
    details = Interpreter(model_content=content).get_tensor_details()
    tensors = [t for t in details if not t["name"].startswith("constant")]
    names = [tensor["name"] for tensor in tensors]
    (rule,), (dynamic,) = recipe.static_wi8_ai8(), recipe.dynamic_wi8_afp32()
    spans, wide = _spans(names)
    for label, (begin, end) in spans.items():
        pattern = rf"^({'|'.join(names[begin:end])})\b"
        rules = [{**dynamic, "regex": rf"^{names[wide]}\b"}, {**rule, "regex": pattern}]
        tool = quantizer.Quantizer(bytearray(content), rules)
        ranges = tool.calibrate({"serving_default": [{"input": calibration}]}, num_threads=1)
        yield f"static int8 {label}", bytes(tool.quantize(ranges).quantized_model)


def _spans(names: list[str]) -> tuple[dict[str, tuple[int, int]], int]:
    """Ranges of tensors to make static, and the first FC layer after any convolutions."""

    def places(kind: str) -> list[int]:
        return [index for index, name in enumerate(names) if name.startswith(kind)]

    if not places("conv"):
        first, *_, last = places("fully")
        return {"hidden layers": (first + 1, last), "all layers": (first, last + 1)}, first
    start, pooling = places("conv")[0], places("mean")[-1]
    wide = min(index for index in places("fully") if index > max(pooling, *places("reshape")))
    return {
        "later convolutions": (start + 1, pooling),
        "convolutions": (start, pooling),
        "convolutions and mean": (start, pooling + 1),
        "up to the first FC layer": (start, wide + 1),
    }, wide
