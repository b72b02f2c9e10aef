"""The PyTorch training loop: seeded, on CUDA when present, with early stopping."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn

from pyedge.arrays import Floats, Mask
from pyedge.errors import InputError

Augment = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]  # from x, y and a batch's rows

_PLATEAU_EPOCHS = 30
_MAX_CHECKS = 100


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    rate: float
    # "plateau" halves the rate when the training loss stalls; "cosine" warms up and then anneals.
    kind: Literal["plateau", "cosine"] = "cosine"
    weight_decay: float = 0.0
    # Batch norm uses its running statistics from this share of the epochs on. The noise of a
    # batch's own statistics is larger than the differences between spectra that matter.
    freeze_norms_at: float = 1.0
    augment: Augment | None = None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch without disturbing the caller's random numbers."""
    with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(seed)
        yield


def descend(
    network: nn.Module,
    x: Floats,
    y: Floats,
    schedule: Schedule,
    validation: Mask | None = None,
    progress: str | None = None,
) -> int:
    """Minimise squared error over known labels, and return the epoch whose weights are kept.

    With `validation` rows, that is the best on them, and training ends once progress has stalled.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)
    fitted = np.ones(len(x), bool) if validation is None else ~validation
    inputs, labels = (torch.tensor(v[fitted], dtype=torch.float32, device=device) for v in (x, y))
    optimiser = torch.optim.AdamW(
        network.parameters(), schedule.rate, weight_decay=schedule.weight_decay, fused=True
    )
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "min", 0.5, _PLATEAU_EPOCHS)
    batches = math.ceil(len(inputs) / schedule.batch_size)
    check_every = math.ceil(schedule.epochs / _MAX_CHECKS)
    patience = max(schedule.epochs // 3, 3 * _PLATEAU_EPOCHS if schedule.kind == "plateau" else 1)
    best_error, best_epoch, best_state = math.inf, schedule.epochs, None

    with Progress(console=Console(stderr=True), disable=not progress, transient=True) as bar:
        for epoch in bar.track(range(1, schedule.epochs + 1), description=progress or ""):
            _set_training(network, epoch <= schedule.freeze_norms_at * schedule.epochs)
            total = torch.zeros((), device=device)
            for index, rows in enumerate(
                torch.randperm(len(inputs)).to(device).tensor_split(batches)
            ):
                if schedule.kind == "cosine":
                    done = (epoch - 1 + (index + 0.5) / batches) / schedule.epochs
                    share = min(done / 0.1, (1 + math.cos(math.pi * done)) / 2)
                    optimiser.param_groups[0]["lr"] = schedule.rate * share
                batch, wanted = (schedule.augment or _plain)(inputs, labels, rows)
                loss = _squared_error(network(batch), wanted)
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                total += loss.detach()
            if not total.isfinite():
                raise InputError("training diverged. Check the data for absurd values.")
            if schedule.kind == "plateau":
                plateau.step(float(total))
            if validation is None or (schedule.epochs - epoch) % check_every:
                continue
            error = float(np.nanmean((predict(network, x[validation]) - y[validation]) ** 2))
            if error < best_error:
                best_error, best_epoch = error, epoch
                best_state = copy.deepcopy(network.state_dict())
            # An annealed run makes its real progress late, so it gets at least most of its time.
            elif epoch - best_epoch >= patience and (
                schedule.kind == "plateau" or epoch >= 0.75 * schedule.epochs
            ):
                break
    if best_state is not None:
        network.load_state_dict(best_state)
    network.cpu().eval()
    return best_epoch


def predict(network: nn.Module, x: Floats) -> Floats:
    device = next(network.parameters()).device
    network.eval()
    with torch.no_grad():
        blocks = torch.split(torch.tensor(x, dtype=torch.float32), 64)
        return torch.cat([network(block.to(device)).cpu() for block in blocks]).numpy()


def _plain(x: Tensor, y: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    return x[rows], y[rows]


def _squared_error(predicted: Tensor, wanted: Tensor) -> Tensor:
    known = wanted.isfinite()
    return ((predicted - wanted.nan_to_num()) * known).square().sum() / known.sum().clamp(min=1)


def _set_training(network: nn.Module, norms_too: bool) -> None:
    network.train()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.train(norms_too)
