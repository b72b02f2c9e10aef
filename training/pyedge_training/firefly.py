"""The firefly algorithm, plain and improved, as an Optuna sampler."""

import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, RandomSampler
from optuna.search_space import intersection_search_space
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from pyedge.arrays import Floats

_ATTRACTION, _ABSORPTION = 1.0, 1.0
_STEP, _COOLING = 0.2, 0.93  # of the unit cube, and for each generation
_LEVY = 1.5
# Mantegna's scale for Levy steps.
_LEVY_SCALE = (
    math.gamma(1 + _LEVY)
    * math.sin(math.pi * _LEVY / 2)
    / (math.gamma((1 + _LEVY) / 2) * _LEVY * 2 ** ((_LEVY - 1) / 2))
) ** (1 / _LEVY)


def swarm(
    size: int, dimensions: int, improved: bool, random: np.random.Generator
) -> Generator[Floats, float, None]:
    """Yields points of the unit cube, and is sent each one's loss."""
    points, losses = random.random((size, dimensions)), np.empty(size)
    for index in range(size):
        losses[index] = yield points[index].copy()
    step = _STEP
    while True:
        for index in range(size):
            point = points[index].copy()
            for other in points[losses < losses[index]]:  # Eq. 11 and 13
                point += (
                    _ATTRACTION
                    * np.exp(-_ABSORPTION * ((other - point) ** 2).sum())
                    * (other - point)
                )
            if improved:
                a, b = random.choice(np.delete(np.arange(size), index), 2, replace=False)
                point += random.random() * (points[a] - points[b])  # Eq. 14
                # Eq. 15 and 16, with brightness by rank so that the loss's scale does not matter.
                brightness = size - losses.argsort().argsort()
                crossing = random.random(dimensions) < brightness[index] / brightness.sum()
                point = np.where(crossing, points[losses.argmin()], point)
                flight = random.normal(0, _LEVY_SCALE, dimensions) / np.abs(
                    random.normal(size=dimensions)
                ) ** (1 / _LEVY)
                point += step * flight / 4  # Eq. 18
            else:
                point += step * (random.random(dimensions) - 0.5)
            point = point.clip(0, 1)
            loss = yield point
            if not improved or loss < losses[index]:  # greedy selection
                points[index], losses[index] = point, loss
        step *= _COOLING


class FireflySampler(BaseSampler):
    """For studies with one objective that run one trial at a time.

    The first trial shows the search space, and the swarm flies from the second. Categorical choices
    count as ordered.
    """

    def __init__(self, population: int = 8, improved: bool = True, seed: int | None = None) -> None:
        if population < 3:
            raise ValueError(f"a swarm needs at least 3 fireflies, not {population}.")
        self._population, self._improved = population, improved
        self._random, self._fallback = np.random.default_rng(seed), RandomSampler(seed)
        self._space: dict[str, BaseDistribution] = {}
        self._swarm: Generator[Floats, float, None] | None = None
        self._point, self._flying = np.empty(0), -1

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        if not self._space:
            found = intersection_search_space(study.get_trials(deepcopy=False))
            self._space = {name: span for name, span in found.items() if not span.single()}
        return self._space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        if self._swarm is None:
            self._swarm = swarm(self._population, len(search_space), self._improved, self._random)
            self._point = np.asarray(next(self._swarm))
        self._flying = trial.number
        return {
            name: _at(span, float(u))
            for (name, span), u in zip(search_space.items(), self._point, strict=True)
        }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._fallback.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._swarm is not None and trial.number == self._flying:
            sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
            loss = sign * values[0] if values and state == TrialState.COMPLETE else math.inf
            self._point = np.asarray(self._swarm.send(loss))


def _at(span: BaseDistribution, share: float) -> Any:
    """The value that far through a distribution."""
    if isinstance(span, CategoricalDistribution):
        return span.choices[min(int(share * len(span.choices)), len(span.choices) - 1)]
    assert isinstance(span, FloatDistribution | IntDistribution)
    value = (
        span.low * (span.high / span.low) ** share
        if span.log
        else span.low + share * (span.high - span.low)
    )
    if span.step:
        value = span.low + round((value - span.low) / span.step) * span.step
    return min(max(value, span.low), span.high)
