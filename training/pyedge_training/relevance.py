"""Which inputs bear on a two-class target: four direct measures, and an autoencoder."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import f as f_distribution
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestClassifier
from torch import Tensor, nn

from pyedge.arrays import Floats, Mask
from pyedge.errors import InputError
from pyedge.screening.logistic import fit_logistic
from pyedge_training.annealing import anneal
from pyedge_training.descent import seeded
from pyedge_training.encoding import encoded_names
from pyedge_training.tabnet.network import Affine
from pyedge_training.tabnet.rows import Rows

LATENT_SIZES = (2, 3, 4, 5)
_OTHERS_FOR_EVENT, _MOST_EVENTS = 4, 2000
_WORTHWHILE = 0.1  # of the variance: what a larger latent size must add
_SIGNIFICANT = 0.01  # over all features together
_OVER_SHUFFLED = 1.5


@dataclass(frozen=True, eq=False)
class Latent:
    errors: dict[int, float]  # by size: the share of held-out variance that is not rebuilt
    codes: Floats  # [rows, the chosen size]
    composition: Floats  # [size, features]: correlations
    separation: Floats  # [size]: point-biserial correlations with the class


@dataclass(frozen=True, eq=False)
class Relevance:
    """Arrays have an entry for each feature: a number, a category or a spectrum's component."""

    names: list[str]
    owners: Floats  # [inputs, features]
    y: Mask
    f: Floats
    p: Floats
    point_biserial: Floats
    forest: Floats
    forest_shuffled: Floats  # the importance of the same values in a random order
    logistic: Floats  # for standardised features
    correlations: Floats
    latent: Latent

    @property
    def through_latent(self) -> Floats:
        """How strongly each feature makes up the latent values that separate the classes."""
        return np.asarray(np.abs(self.latent.separation) @ np.abs(self.latent.composition))

    @property
    def rank(self) -> Floats:
        """The mean over the measures, from 1 for the best. F and point-biserial rank alike."""
        measures = [self.f, self.forest, np.abs(self.logistic), self.through_latent]
        return np.asarray(rankdata(-np.array(measures), axis=1).mean(axis=0))

    @property
    def matters(self) -> Mask:
        """The forest also sees a feature that matters only at both ends, or with another."""
        is_used = self.forest > _OVER_SHUFFLED * self.forest_shuffled
        return np.asarray(is_used | (self.p * len(self.p) < _SIGNIFICANT))

    def select(self, wanted: str) -> Mask:
        """The inputs to keep: a number of the best, or for `auto`, all that beat chance."""
        rank = np.where(self.owners > 0, self.rank, np.inf).min(axis=1)
        if wanted == "auto":
            return np.asarray((self.owners @ self.matters > 0) | (rank == rank.min()))
        if not wanted.isdecimal() or not 1 <= int(wanted) <= len(rank):
            raise InputError(
                f"--select is {wanted!r}. Use auto, or a number from 1 to {len(rank)}."
            )
        return np.asarray(rankdata(rank, method="ordinal") <= int(wanted))


def correlations(x: Floats) -> Floats:
    """Between the columns; zero for one that is constant."""
    z = _standardised(x)
    return np.asarray(z.T @ z / len(z))


def analyse(rows: Rows) -> Relevance:
    some = rows.with_few_others(_OTHERS_FOR_EVENT, _MOST_EVENTS)
    x, y, schema = _standardised(rows.features[some]), rows.y[some], rows.samples.schema
    names = [name if text is None else f"{name} = {text}" for name, text in encoded_names(schema)]
    if schema.axis:
        others = names[len(schema.axis) :]
        names = [f"component {k + 1}" for k in range(x.shape[1] - len(others))] + others
    r = _correlated(x, y[:, None])[:, 0]
    f = r**2 * (len(y) - 2) / np.maximum(1 - r**2, 1e-12)  # one-way ANOVA, for two groups
    shuffled = np.random.default_rng(rows.seed).permutation(x)
    forest = RandomForestClassifier(150, min_samples_leaf=3, random_state=rows.seed)
    importance = np.split(forest.fit(np.hstack([x, shuffled]), y).feature_importances_, 2)
    doubt = np.r_[np.ones(x.shape[1]), 10]
    return Relevance(
        names,
        rows.owners,
        y,
        f,
        f_distribution.sf(f, 1, len(y) - 2),
        r,
        importance[0],
        importance[1],
        fit_logistic(np.c_[x, np.ones(len(y))], y.astype(float), doubt)[0][:-1],
        correlations(x),
        _latent(x.clip(-6, 6), y, rows.fold[some] == 0, rows.seed),
    )


class _Autoencoders(nn.Module):
    """One for each latent size."""

    def __init__(self, width: int, sizes: list[int]) -> None:
        super().__init__()
        hidden, most = 32, max(sizes)
        shapes = ((width, hidden), (hidden, most), (most, hidden), (hidden, width))
        self.layers = nn.ModuleList(Affine(len(sizes), *shape) for shape in shapes)
        self.used = (torch.arange(most) < torch.tensor(sizes)[:, None])[:, :, None]

    def encode(self, x: Tensor) -> Tensor:
        hidden = self.layers[0](x.T.expand(len(self.used), -1, -1)).tanh()
        codes: Tensor = self.layers[1](hidden) * self.used
        return codes

    def errors(self, x: Tensor) -> Tensor:
        rebuilt: Tensor = self.layers[3](self.layers[2](self.encode(x)).tanh())
        return (rebuilt - x.T).square().mean(dim=(1, 2))


def _latent(x: Floats, y: Mask, out: Mask, seed: int) -> Latent:
    sizes = [size for size in LATENT_SIZES if size < x.shape[1]] or [1]
    rows = torch.tensor(x, dtype=torch.float32)
    fitted, unseen = rows[torch.tensor(~out)], rows[torch.tensor(out)]
    with seeded(seed):
        networks = _Autoencoders(x.shape[1], sizes)
        anneal(
            networks,
            lambda: networks.errors(fitted[torch.randint(len(fitted), (128,))]).sum(),
            600,
            0.02,
        )
    with torch.no_grad():
        errors = (networks.errors(unseen) / unseen.square().mean()).numpy()
        chosen = int(np.argmax(errors <= errors.min() + _WORTHWHILE))
        codes = networks.encode(rows)[chosen, : sizes[chosen]].T.numpy()
    return Latent(
        dict(zip(sizes, errors.tolist(), strict=True)),
        codes,
        _correlated(codes, x),
        _correlated(codes, y[:, None])[:, 0],
    )


def _correlated(a: Floats | Mask, b: Floats | Mask) -> Floats:
    return np.asarray(_standardised(a).T @ _standardised(b) / len(a))


def _standardised(x: Floats | Mask) -> Floats:
    centred = x - x.mean(axis=0, dtype=float)
    return np.asarray(centred / np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf))
