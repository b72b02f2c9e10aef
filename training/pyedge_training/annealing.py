"""A training loop for losses that draw their own batches."""

import math
from collections.abc import Callable

from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn

from pyedge.errors import InputError
from pyedge_training.descent import make_optimiser


def anneal(
    network: nn.Module,
    loss: Callable[[], Tensor],
    batches: int,
    rate: float,
    weight_decay: float = 0.0,
    progress: str | None = None,
) -> None:
    """AdamW, with a rate that warms up and then falls along a cosine."""
    optimiser = make_optimiser(network, rate, weight_decay)
    optimiser.param_groups[0]["betas"] = (0.9, 0.99)  # runs are short
    network.train()
    with Progress(console=Console(stderr=True), disable=not progress, transient=True) as bar:
        for index in bar.track(range(batches), description=progress or ""):
            done = (index + 0.5) / batches
            share = min(done / 0.1, (1 + math.cos(math.pi * done)) / 2)
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.zero_grad()
            value = loss()
            if not value.isfinite():
                raise InputError("training diverged. Check the data for absurd values.")
            value.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    network.eval()
