"""Speed against LiteRT, ONNX Runtime, OpenVINO and PyTorch, as ratios from one run.

python benchmarks/speed.py TASKS [--only PART]... [--all-variants]
"""

import argparse
import tempfile
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import batch_speed
import series_speed
from head_speed import compare_head_training
from pyedge.arrays import evenly
from pyedge.kernels import instruction_set
from pyedge.model import Model
from pyedge.samples import Samples
from pyedge.sensor import Sensor
from pyedge.weights import merge_corrections
from pyedge_export.freezing import frozen_float_base
from racing import race
from tasks import Task, print_table

PARTS = ("spectra", "spectra-head", "series", "batches", "scale")
# The paper's two networks, then what `train` builds by default.
NETWORKS = (("tablet", "tablet"), ("corn_mp5", "corn"), ("tablet", None), ("corn_mp5", None))


def compare_prediction(name: str, model: Model, samples: Samples, everything: bool) -> list[str]:
    """Peers get the float model with any correction merged in, which is their cheapest form."""
    graph = merge_corrections(frozen_float_base(model).graph)
    x = samples.inputs[evenly(len(samples), 128)]
    return race(name, Sensor(model).predict, graph, x, model.rmse, everything)[0]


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
    parser.add_argument("--only", choices=PARTS, action="append", help="repeatable")
    parser.add_argument("--all-variants", action="store_true", help="show every peer variant")
    parser.add_argument("--cache", type=Path, help="keep trained models here between runs")
    arguments = parser.parse_args()
    parts, everything = arguments.only or PARTS, arguments.all_variants
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        # Training uses all cores, so it comes before anything is timed on one.
        for name, preset in NETWORKS if {"spectra", "spectra-head"} & {*parts} else ():
            Task(arguments.tasks / name, cache).trained("inception", preset)
        mill = series_speed.reference_model(cache) if "series" in parts else None
        yeast = Task(arguments.tasks / "yeast", cache)
        if "scale" in parts:
            series_speed.time_training()
        print(f"One thread, {instruction_set()} kernels\n")
        torch.set_num_threads(1)
        with threadpool_limits(1):
            if "spectra" in parts:
                prediction_table(arguments.tasks, cache, everything)
            if "spectra-head" in parts:
                compare_head_training(
                    {p: Task(arguments.tasks / n, cache) for n, p in NETWORKS if p}
                )
            if mill:
                series_speed.compare_prediction(mill, everything)
                series_speed.compare_head_training(mill)
            if "batches" in parts:
                batch_speed.compare_prediction(yeast, everything)
                batch_speed.compare_kernels()


if __name__ == "__main__":
    main()
