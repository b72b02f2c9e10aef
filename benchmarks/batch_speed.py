"""A routed model against peers that run just one of its networks; routing and MMD on arrays."""

import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import euclidean_distances

from pyedge import kernels
from pyedge.arrays import Floats, evenly
from pyedge.graph import INPUT, OUTPUT, Graph
from pyedge.model import Model
from pyedge.sensor import Sensor
from pyedge.timing import time_calls
from pyedge_export.compiling import float_weights
from racing import race
from tasks import Task, print_table

_BANDWIDTHS = [1.0, 2.0, 4.0]
_TIME_PLAN = Path(__file__).parents[1] / "build/timing/time_plan"


def reference_model(task: Task) -> Model:
    """The paper's size: three phases, each with 9 sigmoid layers of 64, on all components."""
    return task.trained("local", "pichia", phases="3", tune=0, explained=1.0)


def compare_prediction(task: Task, everything: bool) -> None:
    rows = []
    for name, model in (("paper", reference_model(task)), ("default", task.trained("local"))):
        graph = float_weights(model.base)
        x = task.source.inputs[evenly(len(task.source), 128)]
        phase = graph.members[0].phases[0]
        # The peers get prepared inputs, and one network with no routing or blend.
        ops = [replace(phase.head[0], inputs=(INPUT,)), *phase.head[1:]]
        one = Graph((*Graph.with_input(graph.shape(phase.prepared)[0]).ops, *ops), graph.tensors)
        spread = model.summaries["target.spread"]
        one = one.then(
            "dense",
            OUTPUT,
            "combine",
            [phase.output],
            {"activation": 0},
            weight=np.diag(spread),
            bias=0 * spread,
        )
        label = f"{name}: {len(phase.head) - 1} x {len(graph.tensor(phase.head[0].name, 'bias'))}"
        prepared = graph.evaluate(x, phase.prepared)
        row = race(label, Sensor(model).predict, one, prepared, model.rmse, everything, x)[0]
        rows.append([*row, _time_from_cpp(model.graph, x)])
    header = ["Local model", "Native, us", "Fastest peer within the gate", "Peer, us", "Ratio"]
    print_table([*header, "Native from C++, us"], rows)


def _time_from_cpp(graph: Graph, x: Floats) -> str:
    with tempfile.TemporaryDirectory() as folder:
        plan, rows = Path(folder, "plan"), Path(folder, "rows")
        plan.write_bytes(graph.plan)
        x.astype(np.float32).tofile(rows)
        return subprocess.check_output([_TIME_PLAN, plan, rows], text=True).strip()


def compare_kernels() -> None:
    random, rows = np.random.default_rng(0), []
    for count, width, phases in ((800, 8, 3), (100_000, 8, 3), (100_000, 20, 8)):
        x = random.normal(size=(count, width)).astype(np.float32)
        fitted = KMeans(phases, n_init=1, random_state=0).fit(x[:800])
        c = fitted.cluster_centers_
        calls = {
            "native": partial(kernels.route, x, c),
            "NumPy": lambda x=x, c=c: ((c * c).sum(1) - x @ (2 * c.T)).argmin(1),
            "scikit-learn KMeans": partial(fitted.predict, x),
            "scikit-learn argmin": partial(pairwise_distances_argmin, x, c),
            "PyTorch": partial(_nearest_in_torch, torch.tensor(x), torch.tensor(c)),
        }
        rows.append(_row(f"Routing, {count:,} x {width}, {phases} centroids", calls))
    for count, width in ((200, 8), (2000, 8), (2000, 64)):
        x, y = random.normal(size=(2, count, width)).astype(np.float32)
        calls = {
            "native": partial(kernels.mmd, x, y, "rbf", _BANDWIDTHS),
            "NumPy": partial(
                _mmd,
                x,
                y,
                lambda a, b: (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T,
                np.exp,
            ),
            "scikit-learn": partial(_mmd, x, y, partial(euclidean_distances, squared=True), np.exp),
            "PyTorch": partial(
                _mmd,
                torch.tensor(x),
                torch.tensor(y),
                lambda a, b: torch.cdist(a, b) ** 2,
                torch.exp,
            ),
        }
        rows.append(_row(f"RBF MMD, {count:,} + {count:,} x {width}", calls))
    print_table(["Kernel", "Native, us", "Fastest peer", "Peer, us", "Ratio"], rows)


def _nearest_in_torch(x: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    return torch.addmm((c * c).sum(1), x, c.T, alpha=-2).argmin(1)


def _mmd(x: Floats, y: Floats, squares, exp) -> float:
    def mean_kernel(a: Floats, b: Floats) -> float:
        distances = squares(a, b)
        return sum(float(exp(distances * (-0.5 / s**2)).mean()) for s in _BANDWIDTHS) / len(
            _BANDWIDTHS
        )

    return mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)


def _row(name: str, calls: dict) -> list[str]:
    times = {label: taken.median for label, taken in time_calls(calls, 0.4).items()}
    ours = times.pop("native")
    best = min(times, key=times.get)
    return [name, f"{ours:,.1f}", best, f"{times[best]:,.1f}", f"{times[best] / ours:.1f}x"]
