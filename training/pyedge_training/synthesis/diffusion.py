"""TabDDPM (Kotelnikov et al., 2023): Gaussian diffusion for numbers, multinomial for categories.

Several copies, each with its own rows, train in one pass. Values are [copies, channels, rows].
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional

from pyedge.arrays import Floats, Indices, Mask
from pyedge_training.annealing import anneal
from pyedge_training.descent import training_device
from pyedge_training.tabnet.network import Affine

_FREQUENCIES = 4  # in the embedding of the step


@dataclass(frozen=True)
class Diffusion:
    batches: int = 2000
    batch_size: int = 128
    rate: float = 0.015
    widths: tuple[int, ...] = (96, 96, 96)
    steps: int = 50


class NormalScores:
    """Each column's quantile transform to a standard normal, and back."""

    def __init__(self, x: Floats, random: np.random.Generator) -> None:
        self._grid, self._sorted = ndtri((np.arange(len(x)) + 0.5) / len(x)), np.sort(x, axis=0)
        self._is_whole = (x == x.round()).all(axis=0)
        # Equal values get different scores, so that a real pile comes back as wide as it was.
        ranks = np.lexsort((random.random(x.shape), x), axis=0).argsort(axis=0)
        self.scores = self._grid[ranks]

    def values(self, scores: Floats) -> Floats:
        """Infinite beyond the real rows' range: clipping would pile rows up at its ends."""
        values = np.empty(scores.shape)
        for place, known in enumerate(self._sorted.T):
            ends = (
                known[0] if known[0] == known[1] else -np.inf,
                known[-1] if known[-1] == known[-2] else np.inf,
            )
            values[:, place] = np.interp(scores[:, place], self._grid, known, *ends)
        return np.where(self._is_whole, values.round(), values)


class TabDdpm(nn.Module):
    """Learns both classes, told apart by a label, since what they share needs no events.

    `counts` gives each column's number of categories, or zero for a number. The network predicts
    the velocity, which stands for the noise but stays stable at the noisiest steps.
    """

    def __init__(
        self, tables: Sequence[tuple[Floats, Mask]], counts: Indices, settings: Diffusion, seed: int
    ) -> None:
        super().__init__()
        self._settings, self._counts = settings, counts
        self._random = np.random.default_rng(seed)
        self._sizes = [int((counts == 0).sum()), *counts[counts > 0].tolist()]
        self._marginals = [NormalScores(x[:, counts == 0], self._random) for x, _ in tables]
        self._classes = [(np.flatnonzero(~y), np.flatnonzero(y)) for _, y in tables]
        self._rows = [
            np.hstack(
                [own.scores]
                + [x[:, [c]] == np.arange(counts[c]) for c in np.flatnonzero(counts).tolist()]
            ).astype(np.float32)
            for own, (x, _) in zip(self._marginals, tables, strict=True)
        ]
        sizes = (sum(self._sizes) + 2 * _FREQUENCIES + 1, *settings.widths, sum(self._sizes))
        self.layers = nn.ModuleList(Affine(len(tables), *pair) for pair in pairwise(sizes))
        # The cosine schedule: how much of a row is left after each step.
        angles = (torch.linspace(0, 1, settings.steps + 1) + 0.008) / 1.008 * math.pi / 2
        self.left = nn.Buffer((angles.cos() / angles[0].cos()).square().clamp(min=1e-5))
        self.to(training_device())

    def fit(self, progress: str | None = None) -> None:
        anneal(self, self._loss, self._settings.batches, self._settings.rate, 1e-4, progress)

    @torch.no_grad()
    def sample(self, count: int) -> list[Floats]:
        """For each copy, `count` events in raw units."""
        shape, device = (len(self._rows), self._sizes[0], count), self.left.device
        numbers, label = torch.randn(shape, device=device), torch.ones(count, device=device)
        texts = [_drawn(numbers.new_ones(shape[0], size, count)) for size in self._sizes[1:]]
        for index in range(self._settings.steps, 0, -1):
            step = torch.full((count,), index, device=device)
            left, before = self.left[index], self.left[index - 1]
            velocity, *guesses = self._denoise([numbers, *texts], step, label)
            clean = left.sqrt() * numbers - (1 - left).sqrt() * velocity
            beta = 1 - left / before
            numbers = before.sqrt() * beta * clean + (1 - beta).sqrt() * (1 - before) * numbers
            numbers = numbers / (1 - left) + (index > 1) * beta.sqrt() * torch.randn_like(clean)
            texts = [
                _drawn(self._posterior(text, guess.softmax(dim=1), step))
                for text, guess in zip(texts, guesses, strict=True)
            ]
        rows = np.empty((shape[0], count, len(self._counts)), np.float32)
        for own, marginals, scores in zip(rows, self._marginals, numbers, strict=True):
            own[:, self._counts == 0] = marginals.values(scores.T.cpu().numpy())
        for place, text in zip(np.flatnonzero(self._counts), texts, strict=True):
            rows[:, :, place] = text.argmax(dim=1).cpu().numpy()
        return list(rows)

    def _loss(self) -> Tensor:
        half, device = self._settings.batch_size // 2, self.left.device
        batch = [
            rows[
                np.concatenate([own[self._random.integers(len(own), size=half)] for own in both])
            ].T
            for rows, both in zip(self._rows, self._classes, strict=True)
        ]
        numbers, *texts = torch.tensor(np.array(batch), device=device).split_with_sizes(
            self._sizes, 1
        )
        label = (torch.arange(2 * half, device=device) >= half).float()
        step = torch.randint(1, self._settings.steps + 1, (2 * half,), device=device)
        left, noise = self.left[step], torch.randn_like(numbers)
        blurred = [_drawn(_flattened(text, left)) for text in texts]
        noisy = left.sqrt() * numbers + (1 - left).sqrt() * noise
        velocity, *guesses = self._denoise([noisy, *blurred], step, label)
        errors = velocity - (left.sqrt() * noise - (1 - left).sqrt() * numbers)
        loss: Tensor = errors.square().sum(dim=1) / max(self._sizes[0], 1)
        for text, seen, guess in zip(texts, blurred, guesses, strict=True):
            true, found = (self._posterior(seen, x, step) for x in (text, guess.softmax(dim=1)))
            divergence = (true * ((true + 1e-12).log() - (found + 1e-12).log())).sum(dim=1)
            # The bound is a sum over the steps, of which this is one.
            loss = loss + divergence * self._settings.steps / len(self._counts)
        return loss.mean(dim=1).sum()

    def _denoise(self, parts: list[Tensor], step: Tensor, label: Tensor) -> Sequence[Tensor]:
        rates = 2.0 ** torch.arange(_FREQUENCIES, device=step.device)[:, None]
        angles = rates * step / self._settings.steps * math.pi / 2
        context = torch.cat([angles.sin(), angles.cos(), 2 * label[None] - 1])
        x = torch.cat([*parts, context.expand(len(self._rows), -1, -1)], dim=1)
        *hidden, last = self.layers
        for layer in hidden:
            x = functional.silu(layer(x))
        results: Sequence[Tensor] = last(x).split(self._sizes, dim=1)
        return results

    def _posterior(self, seen: Tensor, clean: Tensor, step: Tensor) -> Tensor:
        """The chances of each category one step earlier."""
        before = self.left[step - 1]
        chances = _flattened(seen, self.left[step] / before) * _flattened(clean, before)
        return chances / chances.sum(dim=1, keepdim=True)


def _flattened(chances: Tensor, left: Tensor) -> Tensor:
    return left * chances + (1 - left) / chances.shape[1]


def _drawn(chances: Tensor) -> Tensor:
    """One category for each row, as a one among zeros."""
    chosen = (chances / torch.empty_like(chances).exponential_()).argmax(dim=1, keepdim=True)
    return torch.zeros_like(chances).scatter_(1, chosen, 1.0)
