"""Reading PyTorch layers into a graph's tensors."""

import torch
from torch import Tensor, nn

from pyedge.arrays import Floats
from pyedge.graph import Activation, Graph


def array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()


def folded(rows: Tensor, norm: nn.BatchNorm2d) -> dict[str, Floats]:
    """Weights [outputs, inputs] and a bias that include the batch norm after them."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return {
        "weight": array(rows * gain[:, None]),
        "bias": array(norm.bias - gain * norm.running_mean),
    }


def dense_tensors(layer: nn.Linear, prefix: str = "") -> dict[str, Floats]:
    return {f"{prefix}weight": array(layer.weight), f"{prefix}bias": array(layer.bias)}


def with_head(graph: Graph, member: str, layers: list[nn.Linear], activation: Activation) -> Graph:
    """`graph` with these layers after its last op, as fc1, fc2 and so on. The last is linear."""
    for number, layer in enumerate(layers, 1):
        attributes = {
            "activation": activation if number < len(layers) else Activation.NONE,
            "trainable": 1,
        }
        source = [graph.ops[-1].name]
        graph = graph.then(
            "dense", f"{member}.fc{number}", "head", source, attributes, **dense_tensors(layer)
        )
    return graph
