"""From trained networks to ops of the graph."""

from typing import cast

import numpy as np
from torch import Tensor

from pyedge.arrays import Floats
from pyedge.graph import Activation, Graph
from pyedge_training.tabnet.network import RESIDUAL_SCALE, GhostNormed, Perceptron, TabNet

_LINEAR = {"activation": Activation.NONE}


def lower_tabnet(network: TabNet, copy: int, graph: Graph, prepared: str, name: str) -> Graph:
    """Ends in the copy's log-odds, `<name>.score`. Its attributions are `<name>.attributions`."""
    shape = network.shape
    width, depth = shape.decision + shape.attention, shape.shared_layers + shape.step_layers
    # A residual sum's scale is left out of the values, and moves into the weights that read them.
    owed = RESIDUAL_SCALE ** (depth - 1)
    results: list[str] = []
    masks: list[str] = []
    for step, layers in enumerate(network.transformers):
        value = prepared
        if step:
            weight, bias = _of_copy(network.attentions[step - 1].folded(), copy)
            graph = graph.then(
                "attend",
                mask := f"{name}.step{step}_mask",
                "backbone",
                [results[-1], *masks],
                {"start": shape.decision * (step > 1)},
                weight=weight * owed,
                bias=bias,
                relaxation=[shape.relaxation],
            )
            masks.append(mask)
            value = f"{name}.step{step}_chosen"
            graph = graph.then("weigh", value, "backbone", [prepared, mask])
        for index, layer in enumerate(layers):
            weight, bias = _of_copy(cast(GhostNormed, layer).folded(), copy)
            scale = RESIDUAL_SCALE ** max(index - 1, 0)
            gains = np.repeat([1 / scale, 1], width)
            # Nothing reads the first transformer's decision, or the last one's attention.
            start = shape.decision if index == depth - 1 and step == 0 else 0
            end = shape.decision if index == depth - 1 and step == shape.steps else width
            kept = np.r_[start:end, width + start : width + end]
            graph = graph.then(
                "gated",
                gated := f"{name}.step{step}_layer{index}",
                "backbone",
                [value],
                {"residual": int(index > 0), "start": start},
                weight=(weight * scale * gains[:, None])[kept],
                bias=(bias * gains)[kept],
            )
            value = gated
        results.append(value)
    count = {"count": shape.decision}
    pairs = [value for pair in zip(results[1:], masks, strict=True) for value in pair]
    graph = graph.then("attribute", f"{name}.attributions", "explain", pairs, count)
    graph = graph.then("rectified_sum", f"{name}.decision", "backbone", results[1:], count)
    weight, bias = _of_copy(network.head.folded(), copy)
    return with_head(graph, name, weight * owed, bias)


def lower_perceptron(
    network: Perceptron, copy: int, graph: Graph, prepared: str, name: str
) -> Graph:
    value = prepared
    for index, layer in enumerate(network.layers):
        weight, bias = _of_copy(layer.folded(), copy)
        relu, hidden = {"activation": Activation.RELU}, f"{name}.layer{index}"
        graph = graph.then("dense", hidden, "backbone", [value], relu, weight=weight, bias=bias)
        value = hidden
    return with_head(graph, name, *_of_copy(network.head.folded(), copy))


def with_head(graph: Graph, name: str, weight: Floats, bias: Floats) -> Graph:
    """The final layer, on the graph's last value."""
    features, attributes = [graph.ops[-1].name], _LINEAR | {"trainable": 1}
    return graph.then(
        "dense", f"{name}.score", "head", features, attributes, weight=weight, bias=bias
    )


def _of_copy(layer: tuple[Tensor, Tensor], copy: int) -> tuple[Floats, Floats]:
    weight, bias = (part[copy].detach().cpu().double().numpy() for part in layer)
    return weight, bias[:, 0]
