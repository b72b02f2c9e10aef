"""The ResNet at the paper's size, on a simulated mill: 9 signals, windows of 21."""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.signal import lfilter

from pyedge import _core, load
from pyedge.arrays import Floats
from pyedge.graph import INPUT, OUTPUT, SCALED, Graph
from pyedge.model import Model
from pyedge.recalibration.trainers import UNLABELLED_BATCH, Layer, discriminator
from pyedge.sensor import Sensor
from pyedge.timing import in_turn, time_calls
from pyedge.weights import int8_layers, with_precision
from pyedge_export.compiling import float_weights
from pyedge_training import ResNetRegressor
from racing import race
from series_accuracy import network_alone
from tasks import print_table
from torch_heads import adversarial_step, perceptron

SIGNALS, WINDOW = 9, 21
_EPOCHS, _BATCH, _RATE, _WEIGHT = 136, 50, 5e-4, 0.1


def simulated_mill(rows: int, labels: int, seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = lfilter([0.3], [1, -0.95], random.normal(size=(rows + WINDOW, SIGNALS)), axis=0)
    a, b, c = (x[WINDOW - lag : len(x) - lag, i] for i, lag in enumerate((3, 10, 17)))
    y = 15 + 0.5 * a + 0.4 * np.tanh(2 * b) + 0.2 * c**2 + random.normal(0, 0.15, rows)
    data = pd.DataFrame(
        (50 + 5 * x[WINDOW:]).round(3), columns=[f"signal{i}" for i in range(SIGNALS)]
    )
    data.insert(0, "minute", np.arange(rows))
    data["sugar"] = np.where((np.arange(rows) + 1) % (rows // labels) == 0, y.round(3), np.nan)
    return data


def reference_model(cache: Path) -> Model:
    """The gate's limit comes from the whole model's error, which is stricter than the network's."""
    path = cache / "simulated-mill.pyedge"
    if not path.exists():
        data, estimator = (
            simulated_mill(20_000, 500),
            ResNetRegressor(window=WINDOW, detrend="signals"),
        )
        estimator.fit(data.drop(columns="sugar"), data["sugar"], time="minute").to_sensor().save(
            path
        )
    return network_alone(load(path).model)


def compare_prediction(model: Model, everything: bool) -> None:
    data = simulated_mill(400, 10, seed=1)
    raw = Sensor(model).export_inputs(data)["input"][-128:].reshape(128, -1)
    prepared = model.graph.members[0].prepared
    windows = model.graph.evaluate(raw, prepared)
    graph = _without_preparation(float_weights(model.base))
    native = with_precision(graph, int8_layers(model.graph)).program([OUTPUT]).try_one
    row, peer = race("network", native, graph, windows, model.rmse, everything)

    readings = list(data.iloc[:, 1:-1].to_numpy(np.float32).copy())
    push, clock = Sensor(model).stream().push, count(0.0)
    times = time_calls(
        {
            "native": in_turn(lambda reading: push(next(clock), reading), readings),
            "peer": in_turn(_numpy_stream(model.graph, peer), readings),
        },
        0.5,
    )
    ours, theirs = times["native"].median, times["peer"].median
    whole = [
        "whole `push`",
        f"{ours:.1f}",
        "the same, with NumPy",
        f"{theirs:.1f}",
        f"{theirs / ours:.2f}x",
    ]
    print_table(
        ["ResNet 9 x 21", "Native, us", "Fastest peer within the gate", "Peer, us", "Ratio"],
        [row, whole],
    )


def _without_preparation(graph: Graph) -> Graph:
    after = [op for op in graph.toward(OUTPUT).ops if op.slot not in ("align", "prepare")]
    after[0] = replace(after[0], inputs=(INPUT,))
    ops = (*Graph.with_input(WINDOW * SIGNALS).ops, *after)
    return Graph(ops, graph.tensors).toward(OUTPUT)


def _numpy_stream(graph: Graph, network):
    """Scaling, the WMA and the window with as few NumPy calls as we could, and no status."""
    centre, gain = (graph.tensor(SCALED, role)[:SIGNALS] for role in ("centre", "gain"))
    taps = graph.tensor("detrended", "taps")[:, 0]
    recent = np.zeros((len(taps), SIGNALS), np.float32)
    window = np.zeros((WINDOW, SIGNALS), np.float32)
    flat = window.reshape(1, -1)

    def push(reading: Floats) -> Floats:
        recent[:-1] = recent[1:]
        np.multiply(reading - centre, gain, out=recent[-1])
        window[:-1] = window[1:]
        np.dot(taps, recent, out=window[-1])
        return network(flat)

    return push


def compare_head_training(model: Model) -> None:
    """The paper's fine-tuning: 10,000 windows, 100 labels, 136 epochs, batches of 50 and 200."""
    data, member = simulated_mill(10_000, 100, seed=2), model.graph.members[0]
    raw = Sensor(model).export_inputs(data)["input"].reshape(len(data), -1)
    features = model.graph.evaluate(raw, member.features)
    y = (
        (data[["sugar"]].to_numpy() - model.summaries["target.mean"])
        / model.summaries["target.spread"]
    ).astype(np.float32)
    known = np.isfinite(y[:, 0])
    layers = [
        Layer(*(model.graph.tensor(op.name, role) for role in ("weight", "bias")), op.activation)
        for op in member.head
    ]
    judge_layers, optimiser = discriminator(features.shape[1] + 1, 0), _core.Optimiser(False, 0, 0)
    x, labels, unlabelled = (torch.tensor(v) for v in (features[known], y[known], features[~known]))

    def native(adversarial: bool) -> None:
        shared = layers, optimiser, _BATCH, 0
        if adversarial:
            trainer = _core.AdversarialTrainer(
                *shared, judge_layers, _WEIGHT, 0.01, UNLABELLED_BATCH
            )
            trainer.train(features, None, y, _EPOCHS, _RATE)
        else:
            _core.HeadTrainer(*shared, None, None).train(
                features[known], None, y[known], _EPOCHS, _RATE
            )

    def pytorch(adversarial: bool) -> None:
        head, judge = perceptron(layers), perceptron(judge_layers)
        optimisers = [torch.optim.SGD(n.parameters(), r) for n, r in ((head, _RATE), (judge, 0.01))]
        for _ in range(_EPOCHS):
            for rows in torch.randperm(len(x)).split(_BATCH):
                if adversarial:
                    drawn = unlabelled[torch.randint(len(unlabelled), (UNLABELLED_BATCH,))]
                    adversarial_step(
                        head, judge, *optimisers, x[rows], labels[rows], drawn, _WEIGHT
                    )
                else:
                    optimisers[0].zero_grad()
                    torch.nn.functional.mse_loss(head(x[rows]), labels[rows]).backward()
                    optimisers[0].step()

    rows = []
    for name, adversarial in (("supervised", False), ("adversarial", True)):
        times = time_calls(
            {f.__name__: lambda f=f, a=adversarial: f(a) for f in (pytorch, native)}, 1
        )
        theirs, ours = (times[side].median / 1e3 for side in ("pytorch", "native"))
        rows.append([name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x"])
    print_table(["ResNet head", "PyTorch, ms", "Native, ms", "Ratio"], rows)


def time_training() -> None:
    """By the command line, on all cores. Peak memory is the largest so far, so sizes ascend."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (190_000, 1_900_000):
            path, model = Path(folder, "mill.csv"), Path(folder, "mill.pyedge")
            simulated_mill(size, 500 * size // 190_000).to_csv(path, index=False)
            command = [sys.executable, "-m", "pyedge"]
            steps = {
                "train": ["train", path, "--time", "minute", "--target", "sugar", "-o", model],
                "predict": ["predict", model, path, "-o", Path(folder, "out.csv")],
            }
            seconds = []
            for arguments in steps.values():
                start = time.perf_counter()
                subprocess.run(command + arguments, check=True, stdout=sys.stderr)
                seconds.append(f"{time.perf_counter() - start:.0f}")
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            rows.append([f"{size:,}", *seconds, f"{peak:.2f}"])
    print_table(["Simulated rows", "`train`, s", "`predict`, s", "Peak memory, GB"], rows)
