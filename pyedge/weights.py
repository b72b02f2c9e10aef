"""Moving a layer's weights between float and int8, and its low-rank correction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge._core import NARROW_WEIGHT
from pyedge.arrays import Floats
from pyedge.graph import Graph, named

# A correction's basis is multiplied in the same pass as the weights, so it shares their type.
_ROLES = ("weight", "basis")


def is_int8(graph: Graph, layer: str) -> bool:
    return graph.has(layer, "weight_scale")


def int8_layers(graph: Graph) -> tuple[str, ...]:
    return tuple(op.name for op in graph.ops if is_int8(graph, op.name))


def float_rows(graph: Graph, layer: str, role: str = "weight") -> Floats:
    rows = graph.tensor(layer, role)
    return rows * graph.tensor(layer, f"{role}_scale")[:, None] if is_int8(graph, layer) else rows


def stored_rows(
    layer: str, role: str, rows: Floats, int8: bool, limit: int = NARROW_WEIGHT
) -> dict[str, NDArray[Any]]:
    """Tensors for `rows`. Int8 is symmetric, and scales each row's peak to `limit`."""
    if not int8:
        return named(layer, **{role: rows})
    scale = np.maximum(np.abs(rows).max(axis=1), 1e-20).astype(np.float32) / limit
    return {
        f"{layer}.{role}": np.rint(rows / scale[:, None]).astype(np.int8),
        f"{layer}.{role}_scale": scale,
    }


def with_precision(graph: Graph, int8: Iterable[str], limit: int = NARROW_WEIGHT) -> Graph:
    """The graph with exactly those layers in int8."""
    wanted = set(int8)
    for layer in wanted ^ set(int8_layers(graph)):
        roles = [role for role in _ROLES if graph.has(layer, role)]
        tensors: dict[str, NDArray[Any]] = {}
        for role in roles:
            rows = float_rows(graph, layer, role)
            tensors |= stored_rows(layer, role, rows, layer in wanted, limit)
        graph = graph.without_tensors(f"{layer}.{r}_scale" for r in roles).with_tensors(tensors)
    return graph


def merge_corrections(graph: Graph) -> Graph:
    """Fold each float layer's correction into its weights."""
    for op in graph.ops:
        if graph.has(op.name, "basis") and not is_int8(graph, op.name):
            change = graph.tensor(op.name, "mix") @ graph.tensor(op.name, "basis")
            graph = graph.without_tensors([f"{op.name}.basis", f"{op.name}.mix"]).with_tensors(
                named(op.name, weight=graph.tensor(op.name, "weight") + change)
            )
    return graph
