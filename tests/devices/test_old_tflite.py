"""tflite-runtime 2.14 is the only TFLite runtime with wheels for 32-bit ARM."""

import subprocess

import numpy as np
import pytest

from emulation.cpus import PROJECT
from pyedge.runtimes import tflite_runner
from pyedge.weights import with_precision
from pyedge_export.compiling import float_weights
from pyedge_export.gate import quantisable_layers
from pyedge_export.writers import standalone_inputs, write_standalone

OLD = PROJECT / "build" / "old"
PROGRAM = """
import pathlib, numpy, tflite_runtime
from pyedge.runtimes import tflite_runner
assert tflite_runtime.__version__ == "2.14.0"
run = tflite_runner(pathlib.Path("model.tflite").read_bytes())
numpy.save("output", run(*numpy.load("inputs.npz").values()))
"""


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_exports_are_right_in_the_old_runtime_and_in_litert(case, precision, tmp_path):
    if not any(OLD.glob("lib/*/site-packages/tflite_runtime")):
        pytest.skip("`make old-test` has not installed tflite-runtime, which needs Python 3.11")
    model = case.sensor.model
    graph = float_weights(model.base)
    graph = with_precision(graph, quantisable_layers(graph) if precision == "int8" else ())
    rows = case.sensor.export_inputs(case.inputs)["input"].reshape(len(case.inputs), -1)
    content, inputs = write_standalone(graph, "tflite"), standalone_inputs(graph, rows)
    (tmp_path / "model.tflite").write_bytes(content)
    np.savez(tmp_path / "inputs.npz", *inputs)
    command = [OLD / "bin/python", "-c", PROGRAM]
    subprocess.run(command, cwd=tmp_path, check=True)
    limit = (0.2 if precision == "int8" else 0.002) * model.rmse
    for found in (np.load(tmp_path / "output.npy"), tflite_runner(content)(*inputs)):
        assert (np.sqrt(np.mean((found - graph.evaluate(rows)) ** 2, axis=0)) < limit).all()
