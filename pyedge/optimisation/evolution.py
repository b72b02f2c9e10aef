"""Differential evolution in a box, with constraints."""

from collections.abc import Callable

import numpy as np

from pyedge.arrays import Floats

_FIRST_DRAWS, _POPULATION, _GENERATIONS = 4096, 128, 150
_CROSSOVER = 0.9


def evolve(
    judge: Callable[[Floats], tuple[Floats, Floats]], low: Floats, high: Floats, start: Floats
) -> Floats:
    """The best point found. `judge` gives points' violations and costs; less violation wins."""
    random = np.random.default_rng(0)
    points = np.vstack([start, random.uniform(low, high, (_FIRST_DRAWS, len(low)))]).clip(low, high)
    violation, cost = judge(points)
    best = np.lexsort((cost, violation))[:_POPULATION]
    points, violation, cost = points[best], violation[best], cost[best]
    for _ in range(_GENERATIONS):
        leaders = np.lexsort((cost, violation))[: _POPULATION // 5]
        a, b = points[random.integers(_POPULATION, size=(2, _POPULATION))]
        toward = points[random.choice(leaders, _POPULATION)] - points
        step = random.uniform(0.4, 1.0, (_POPULATION, 1)) * (toward + a - b)
        trials = (points + step * (random.random(points.shape) < _CROSSOVER)).clip(low, high)
        new_violation, new_cost = judge(trials)
        wins = (new_violation < violation) | ((new_violation == violation) & (new_cost < cost))
        points[wins], violation[wins], cost[wins] = (
            trials[wins],
            new_violation[wins],
            new_cost[wins],
        )
    return np.asarray(points[np.lexsort((cost, violation))[0]])
