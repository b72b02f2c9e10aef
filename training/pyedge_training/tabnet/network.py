"""TabNet (Arik and Pfister, 2021), as several copies that train in one pass.

Values are [copies, channels, rows], so each layer of all the copies is one batched product.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_EPSILON = 1e-5
RESIDUAL_SCALE = math.sqrt(0.5)


@dataclass(frozen=True)
class Architecture:
    decision: int = 24
    attention: int = 8
    steps: int = 3
    shared_layers: int = 1
    step_layers: int = 1
    relaxation: float = 1.5  # gamma: at 1, an input that one step took wholly is spent
    ghost_rows: int = 128


def sparsemax(scores: Tensor) -> Tensor:
    """The nearest point whose values along axis 1 are not negative and add up to one."""
    with torch.no_grad():
        counts = torch.arange(1, scores.shape[1] + 1, device=scores.device)[:, None]
        sums = scores.sort(dim=1, descending=True).values.cumsum(dim=1)
        kept = (scores >= ((sums - 1) / counts).amax(dim=1, keepdim=True)).to(scores.dtype)
    level = ((scores * kept).sum(dim=1, keepdim=True) - 1) / kept.sum(dim=1, keepdim=True)
    return (scores - level).relu()


def stacked_weights(copies: int, inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(copies, outputs, inputs).uniform_(-1, 1) / math.sqrt(inputs))


class Affine(nn.Module):
    def __init__(self, copies: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = stacked_weights(copies, inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(copies, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x)

    def folded(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.bias


class GhostNormed(nn.Module):
    """A product and ghost batch norm. Steps may share the weights, but never the norm.

    In place of running averages, one large batch sets the statistics while `is_measuring`.
    """

    def __init__(self, weight: nn.Parameter, ghost_rows: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight, self.ghost_rows, self.is_measuring = weight, ghost_rows, False
        self.gain = nn.Parameter(torch.full((*weight.shape[:2], 1), gain))
        self.shift = nn.Parameter(torch.zeros_like(self.gain))
        self.mean: Tensor = nn.Buffer(torch.zeros_like(self.gain))
        self.variance: Tensor = nn.Buffer(torch.ones_like(self.gain))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            sums = torch.bmm(self.weight, x)
            size = min(self.ghost_rows, x.shape[2])
            normal = functional.layer_norm(sums.view(-1, size), (size,), eps=_EPSILON)
            return torch.addcmul(self.shift, normal.view_as(sums), self.gain)
        if self.is_measuring:
            self.variance, self.mean = torch.var_mean(torch.bmm(self.weight, x), 2, keepdim=True)
        weight, bias = self.folded()
        return torch.baddbmm(bias, weight, x)

    def folded(self) -> tuple[Tensor, Tensor]:
        scale = self.gain * (self.variance + _EPSILON).rsqrt()
        return self.weight * scale, self.shift - self.mean * scale


class Network(nn.Module):
    """Gives log-odds as [copies, rows], and each copy's penalty."""

    copies: int
    first_weights: Tensor  # of every layer that reads the input

    @torch.no_grad()
    def measure(self, x: Tensor) -> None:
        """Leave training, with the statistics of these rows in every norm."""
        self.eval()
        norms = [module for module in self.modules() if isinstance(module, GhostNormed)]
        for is_measuring in (True, False):
            for norm in norms:
                norm.is_measuring = is_measuring
            if is_measuring and norms:
                self(x)


class TabNet(Network):
    """Its input is `embedding` runs of `inputs` values. A mask weighs all runs alike."""

    def __init__(self, copies: int, inputs: int, embedding: int, shape: Architecture) -> None:
        super().__init__()
        self.copies, self.inputs, self.shape = copies, inputs, shape
        width = shape.decision + shape.attention
        sizes = [inputs * embedding] + [width] * (shape.shared_layers + shape.step_layers - 1)
        shared = [stacked_weights(copies, size, 2 * width) for size in sizes[: shape.shared_layers]]

        def transformer() -> Iterator[GhostNormed]:
            own = [stacked_weights(copies, size, 2 * width) for size in sizes[len(shared) :]]
            return (GhostNormed(weight, shape.ghost_rows) for weight in (*shared, *own))

        self.first_weights = shared[0]
        # The first transformer sees every input, and only starts the attention.
        self.transformers = [nn.ModuleList(transformer()) for _ in range(shape.steps + 1)]
        # Masks start almost even: an input outside a mask gets no gradient to bring it back.
        self.attentions = [
            GhostNormed(
                stacked_weights(copies, shape.attention, inputs), shape.ghost_rows, 0.3 / inputs
            )
            for _ in range(shape.steps)
        ]
        self.parts = nn.ModuleList([*self.transformers, *self.attentions])
        self.head = Affine(copies, shape.decision, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        decisions, masks = self.decide(x)
        chosen = torch.stack(masks)
        entropy = -(chosen * (chosen + 1e-10).log()).sum(dim=2).mean(dim=(0, 2))
        return self.head(sum(decisions[1:], decisions[0]))[:, 0], entropy

    def attributions(self, x: Tensor) -> Tensor:
        """The masks, each weighted by how much its step adds to the decision."""
        decisions, masks = map(torch.stack, self.decide(x))
        total = (masks * (decisions.sum(dim=2, keepdim=True) + 1e-12)).sum(dim=0)
        return total / total.sum(dim=1, keepdim=True)

    def decide(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        sizes = [self.shape.decision, self.shape.attention]
        runs = torch.unflatten(x, 1, (-1, self.inputs))
        attention = _transform(self.transformers[0], x).split_with_sizes(sizes, 1)[1]
        prior: Tensor | float = 1.0
        decisions, masks = [], []
        for attend, layers in zip(self.attentions, self.transformers[1:], strict=True):
            masks.append(sparsemax(attend(attention) * prior))
            prior = prior * (self.shape.relaxation - masks[-1])
            masked = (runs * masks[-1][:, None]).flatten(1, 2)
            decision, attention = _transform(layers, masked).split_with_sizes(sizes, 1)
            decisions.append(decision.relu())
        return decisions, masks


class Perceptron(Network):
    def __init__(self, copies: int, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.copies = copies
        self.layers = [Affine(copies, *sizes) for sizes in pairwise((inputs, *widths))]
        self.parts = nn.ModuleList(self.layers)
        self.first_weights = self.layers[0].weight
        self.head = Affine(copies, widths[-1], 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.layers:
            x = layer(x).relu()
        return self.head(x)[:, 0], x.new_zeros(self.copies)


def _transform(layers: nn.ModuleList, x: Tensor) -> Tensor:
    for depth, layer in enumerate(layers):
        gated = functional.glu(layer(x), dim=1)
        x = (x + gated) * RESIDUAL_SCALE if depth else gated
    return x
