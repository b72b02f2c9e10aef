"""Head training as one would write it in PyTorch: the peer for speed, and the tests' reference."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


def perceptron(layers: list, dtype: torch.dtype = torch.float32) -> nn.Sequential:
    """From (weight, bias, ...) for each layer, with leaky ReLUs between."""
    modules = []
    for weight, bias, *_ in layers:
        linear = nn.Linear(weight.shape[1], len(weight), dtype=dtype)
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        modules += [linear, nn.LeakyReLU()]
    return nn.Sequential(*modules[:-1])


def adversarial_step(
    head: nn.Module,
    judge: nn.Module,
    head_optimiser: torch.optim.Optimizer,
    judge_optimiser: torch.optim.Optimizer,
    x: Tensor,
    y: Tensor,
    unlabelled: Tensor,
    weight: float,
) -> None:
    features, count, known = torch.cat([x, unlabelled]), len(x), y.isfinite()
    values = head(features)
    shown = torch.cat([torch.where(known, y, values[:count]), values[count:]]).detach()
    logits = judge(torch.cat([features, shown], 1))
    judge_optimiser.zero_grad()
    ((softplus(-logits[:count]).mean() + softplus(logits[count:]).mean()) / 2).backward()
    judge_optimiser.step()

    doubt = softplus(-judge(torch.cat([unlabelled, values[count:]], 1))).mean()
    head_optimiser.zero_grad()
    loss = (values[:count][known] - y[known]).square().mean() + weight * doubt
    loss.backward(inputs=list(head.parameters()))
    head_optimiser.step()
