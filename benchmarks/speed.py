"""Speed against LiteRT, ONNX Runtime, OpenVINO and PyTorch, as ratios from one run.

python benchmarks/speed.py TASKS [--only predict|recalibrate] [--all-variants]
"""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from head_speed import compare_head_training
from pyedge.arrays import evenly
from pyedge.kernels import instruction_set
from pyedge.metrics import rmse
from pyedge.model import Model
from pyedge.samples import Samples
from pyedge.sensor import Sensor
from pyedge.timing import in_turn, time_calls
from pyedge.weights import merge_corrections
from pyedge_export.freezing import frozen_float_base
from pyedge_export.gate import LIMIT
from tasks import Task, print_table

# The paper's two networks, then what `train` builds by default.
NETWORKS = (("tablet", "tablet"), ("corn_mp5", "corn"), ("tablet", None), ("corn_mp5", None))


def compare_prediction(name: str, model: Model, samples: Samples, everything: bool) -> list[str]:
    """Peers get the float model with any correction merged in, which is their cheapest form."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read on import
    from peers import peer_variants

    graph = merge_corrections(frozen_float_base(model).graph)
    x = samples.inputs[evenly(len(samples), 128)]
    rows, expected = list(x[:, None]), graph.evaluate(x)
    with contextlib.redirect_stdout(sys.stderr):  # the quantisers talk
        calls = {"native": Sensor(model).predict, **dict(peer_variants(graph, x))}
    shares = {
        label: (
            rmse(np.vstack([call(row) for row in rows]) - expected) / (LIMIT * model.rmse)
        ).max()
        for label, call in calls.items()
    }
    times = time_calls({label: in_turn(call, rows) for label, call in calls.items()}, 0.3)
    if everything:
        print_table(
            [name, "Median, us", "Share of the gate's limit"],
            [[label, f"{t.median:.1f}", f"{shares[label]:.2f}"] for label, t in times.items()],
        )
    ours = times.pop("native")
    passing = min((label for label in times if shares[label] <= 1), key=lambda k: times[k].median)
    return [
        name,
        f"{ours.median:.1f}" + ("" if shares["native"] <= 1 else " (fails the gate)"),
        passing,
        f"{times[passing].median:.1f}",
        f"{times[passing].median / ours.median:.2f}x",
    ]


def prediction_table(folder: Path, cache: Path, everything: bool) -> None:
    rows = []
    for name, preset in NETWORKS:
        task = Task(folder / name, cache)
        model = task.trained("inception", preset)
        after = Sensor(model).recalibrate(task.target.inputs, task.target.labels).sensor.model
        label = f"{name.partition('_')[0]}, {'paper' if preset else 'default'}"
        rows.append(compare_prediction(label, model, task.source, everything))
        rows.append(compare_prediction(f"{label}, recalibrated", after, task.target, everything))
    print_table(
        ["Network", "Native, us", "Fastest peer within the gate", "Peer, us", "Ratio"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--cache", type=Path, help="keep trained models here between runs")
    parser.add_argument("--only", choices=["predict", "recalibrate"])
    parser.add_argument("--all-variants", action="store_true", help="show every peer variant")
    arguments = parser.parse_args()
    scratch = tempfile.TemporaryDirectory()
    arguments.cache = arguments.cache or Path(scratch.name)
    for name, preset in NETWORKS:  # on all cores, before anything is timed
        Task(arguments.tasks / name, arguments.cache).trained("inception", preset)
    print(f"One thread, {instruction_set()} kernels\n")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        if arguments.only in (None, "predict"):
            prediction_table(arguments.tasks, arguments.cache, arguments.all_variants)
        if arguments.only in (None, "recalibrate"):
            tasks = {p: Task(arguments.tasks / name, arguments.cache) for name, p in NETWORKS if p}
            compare_head_training(tasks)


if __name__ == "__main__":
    main()
