"""Whether our float exports handicap a peer, against the files of its own converter."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import openvino
import torch
from torch import Tensor
from torch.nn import functional

from peer_pipeline import starting_at
from peers import network_file, opened, openvino_files
from pyedge.graph import INPUT, OUTPUT, Member, Op
from pyedge.timing import in_turn, time_calls
from pyedge_training.graph_module import GraphModule
from racing import Race
from tasks import print_table

# litert-torch pins other versions than ours, so it runs in an environment of its own.
_CONVERT = """
import sys, torch, litert_torch
program = torch.export.load(sys.argv[1])
litert_torch.convert(program.module(), program.example_inputs[0]).export(sys.argv[2])
"""


class PlainModule(GraphModule):
    """In the layers that a user would write. Training's forms could handicap a converter."""

    def _separable(self, op: Op, x: Tensor) -> Tensor:
        channels, branches = x.shape[1], []
        pointwise, shortcut = self._get(op, "weight")[:, :, None, None].split(channels, 1)
        for number, weight in enumerate(pointwise.chunk(op.attributes["branches"])):
            taps = self._get(op, f"depthwise{number}").T[:, None, None]
            filtered = functional.conv2d(x, taps, padding=(0, taps.shape[3] // 2), groups=channels)
            branches.append(functional.conv2d(filtered, weight))
        return torch.cat(branches, 1) + functional.conv2d(x, shortcut, self._get(op, "bias"))

    def _excite_pool(self, op: Op, x: Tensor) -> Tensor:
        hidden = self._dense(op, x.mean((2, 3)), "squeeze_").relu()
        gates = self._dense(op, hidden, "excite_").sigmoid()[:, :, None, None]
        return functional.adaptive_avg_pool2d(x * gates, (1, op.attributes["bins"]))


def compare_converters(races: list[Race], litert_python: Path | None) -> None:
    """On each model's first network, where PyTorch can rebuild it from the graph."""
    rows = []
    for race in races:
        member = race.model.graph.members[0]
        member = (member.phases or [member])[0]
        own = {op.name: op for op in race.graph.ops}
        ops = [own[op.name] for op in (*member.backbone, *member.head) if op.name in own]
        if not all(hasattr(GraphModule, f"_{op.kind}") for op in ops):
            continue
        whole = race.graph.with_op(replace(own[OUTPUT], kind="concat", inputs=(ops[-1].name,)))
        x = (
            race.rows[:32]
            if ops[0].inputs[0] == INPUT
            else whole.evaluate(race.rows[:32], ops[0].inputs[0])
        )
        graph = starting_at(whole, ops[0].inputs[0])
        module = PlainModule(graph, Member((), tuple(graph.ops[1:-1]))).eval()
        theirs = _converted(module.requires_grad_(False), torch.tensor(x[:1]), litert_python)
        onnx = network_file(graph, "onnx")
        ours = {
            "ONNX Runtime": (onnx,),
            "OpenVINO": openvino_files(openvino.Core().read_model(onnx)),
            "LiteRT": (network_file(graph, "tflite"),),
        }
        cells = []
        for name, files in ours.items():
            if name not in theirs:
                cells.append("-")
                continue
            calls = {"ours": opened(name, files), "theirs": opened(name, theirs[name])}
            np.testing.assert_allclose(*(call(x[:1]) for call in calls.values()), atol=1e-3)
            times = time_calls({k: in_turn(c, list(x[:, None])) for k, c in calls.items()}, 0.2)
            cells.append(" / ".join(f"{taken.median:.3g}" for taken in times.values()))
        rows.append([race.contender.name, *cells])
    print_table(["us: our file / theirs", "ONNX Runtime", "OpenVINO", "LiteRT"], rows)


def _converted(module: torch.nn.Module, x: torch.Tensor, litert_python: Path | None) -> dict:
    program = torch.export.export(module, (x,))
    onnx = torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    converted = openvino.convert_model(program, input=list(x.shape))
    files = {"ONNX Runtime": (onnx,), "OpenVINO": openvino_files(converted)}
    if litert_python:
        with tempfile.TemporaryDirectory() as folder:
            saved, result = Path(folder, "network.pt2"), Path(folder, "network.tflite")
            torch.export.save(program, saved)
            subprocess.run([litert_python, "-c", _CONVERT, saved, result], check=True, stdout=2)
            files["LiteRT"] = (result.read_bytes(),)
    return files
