"""Training each kind of member. A copy never sees its own fold, so every row is held out once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pyedge.arrays import Floats, Indices
from pyedge.graph import Graph
from pyedge_training.annealing import anneal
from pyedge_training.descent import seeded, training_device
from pyedge_training.tabnet.boosting import Boosting, boost
from pyedge_training.tabnet.lowering import lower_perceptron, lower_tabnet, with_head
from pyedge_training.tabnet.network import Network, Perceptron, TabNet
from pyedge_training.tabnet.rows import FOLDS, Rows
from pyedge_training.tabnet.settings import (
    PERCEPTRON_DESCENT,
    PERCEPTRON_WIDTHS,
    Descent,
    Mix,
    ScreeningSettings,
)

_EVENTS_FOR_BATCH = 5
_BATCHES_IN_EPOCH = (16, 200)
_MEASURED_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Family:
    """Members of one kind, whose log-odds are averaged."""

    name: str
    graph: Graph
    members: tuple[str, ...]
    held_out: Floats  # log-odds for each row; NaN if no member held it out
    note: str


def train_tabnets(
    rows: Rows,
    settings: ScreeningSettings,
    synthetic: Sequence[Floats] = (),
    progress: bool = False,
) -> Family:
    """`synthetic` holds, for each copy, events made from its own training rows."""
    shape, inputs = settings.architecture, rows.features.shape[1]
    return _train_copies(
        "tabnet",
        f"TabNet {shape.decision}/{shape.attention}/{shape.steps}",
        lambda width: TabNet(settings.copies, inputs, width // inputs, shape),
        lower_tabnet,
        rows,
        settings.descent,
        synthetic,
        settings.mix if synthetic else Mix(real=1),
        progress,
    )


def train_perceptrons(rows: Rows, progress: bool = False) -> Family:
    return _train_copies(
        "perceptron",
        f"MLP {'-'.join(map(str, PERCEPTRON_WIDTHS))}",
        lambda width: Perceptron(FOLDS, width, PERCEPTRON_WIDTHS),
        lower_perceptron,
        rows,
        PERCEPTRON_DESCENT,
        (),
        Mix(real=1),
        progress,
    )


def train_trees(rows: Rows) -> Family:
    """Cross-validated, and then grown once on all rows."""
    settings, held_out = Boosting(), np.empty(len(rows.y))

    def grown(chosen: Any, emphasis: Floats) -> Graph:
        tensors = boost(rows.features[chosen], rows.y[chosen], settings, rows.seed, emphasis)
        sizes = {"trees": settings.trees, "depth": settings.depth}
        graph = rows.front.then(
            "trees", "trees.sum", "backbone", [rows.feature_value], sizes, **tensors
        )
        return with_head(graph, "trees", np.ones((1, 1)), np.zeros(1))

    for fold in range(FOLDS):
        out = rows.fold == fold
        held_out[out] = grown(~out, rows.emphasis[fold]).evaluate(
            rows.samples.inputs[out], "trees.score"
        )[:, 0]
    return Family(
        "trees",
        grown(slice(None), rows.emphasis.mean(axis=0)),
        ("trees",),
        held_out,
        f"{settings.trees} boosted trees",
    )


def _train_copies(
    name: str,
    note: str,
    make: Callable[[int], Network],
    lower: Callable[..., Graph],
    rows: Rows,
    descent: Descent,
    synthetic: Sequence[Floats],
    mix: Mix,
    progress: bool,
) -> Family:
    prepared = f"{name}_embedding"
    graph = rows.embedded(prepared, descent.ramps, descent.ramp_height)
    x = graph.evaluate(np.vstack([rows.samples.inputs, *synthetic]), prepared)
    with seeded(rows.seed):
        network = make(x.shape[1])
        pools = _pools(rows, network.copies, [len(made) for made in synthetic], mix)
        _fit(network, x, pools, rows, descent, f"Training {note}" if progress else None)
    members = tuple(f"{name}{copy + 1}" for copy in range(network.copies))
    held_out = np.full(len(rows.y), np.nan)
    for copy, member in enumerate(members):
        graph, out = lower(network, copy, graph, prepared, member), rows.fold == copy
        held_out[out] = graph.evaluate(rows.samples.inputs[out], f"{member}.score")[:, 0]
    return Family(name, graph, members, held_out, f"{len(members)} x {note}")


def _pools(rows: Rows, copies: int, made: list[int], mix: Mix) -> list[tuple[Indices, Indices]]:
    """For each copy, the other rows and the events that its batches are drawn from."""
    random = np.random.default_rng(rows.seed)
    pools: list[tuple[Indices, Indices]] = []
    starts = len(rows.y) + np.cumsum([0, *(made or [0] * copies)])
    for copy in range(copies):
        others, real = (np.flatnonzero((rows.fold != copy) & c) for c in (~rows.y, rows.y))
        if mix.others is not None:
            others = random.permutation(others)[: mix.others * len(real)]
        pools.append((others, np.r_[real.repeat(mix.real), starts[copy] : starts[copy + 1]]))
    return pools


def _fit(
    network: Network,
    x: Floats,
    pools: list[tuple[Indices, Indices]],
    rows: Rows,
    descent: Descent,
    progress: str | None,
) -> None:
    device, random = training_device(), np.random.default_rng(rows.seed)
    inputs, share = torch.tensor(x, device=device), max(descent.event_share, rows.y.mean())
    network.to(device)
    emphasis = np.tile(rows.emphasis[: len(pools)], x.shape[1] // rows.emphasis.shape[1])
    scale = torch.tensor(emphasis, dtype=torch.float32, device=device)[:, :, None]

    def draw(count: int) -> tuple[Tensor, Tensor]:
        # Events are spaced evenly, so that each ghost batch has its share of them.
        is_event = np.diff(np.floor(np.arange(count + 1) * share + random.random())) > 0
        places = np.empty((len(pools), count), np.intp)
        for own, pool in zip(places, pools, strict=True):
            for chosen, members in zip((~is_event, is_event), pool, strict=True):
                own[chosen] = members[random.integers(len(members), size=chosen.sum())]
        batch = inputs[torch.from_numpy(places).to(device)].transpose(1, 2).contiguous()
        return batch, torch.tensor(is_event, dtype=torch.float32, device=device)

    def loss() -> Tensor:
        batch, wanted = draw(descent.batch_size)
        scores, entropy = network(batch * scale + descent.noise * torch.randn_like(batch[0]))
        errors = functional.binary_cross_entropy_with_logits(
            scores, wanted.expand_as(scores), 1 + (descent.event_weight - 1) * wanted
        )
        total: Tensor = errors * len(pools) + descent.sparsity * entropy.sum()
        return total

    rarer = min(rows.y.sum(), (~rows.y).sum())
    batches = descent.epochs * int(
        np.clip(math.ceil(rarer / _EVENTS_FOR_BATCH), *_BATCHES_IN_EPOCH)
    )
    anneal(network, loss, batches, descent.rate, descent.weight_decay, progress)
    network.first_weights.data *= scale.mT
    network.measure(draw(_MEASURED_ROWS)[0])
