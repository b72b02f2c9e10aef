"""Boosted trees, as a member that finds the sharp limits which networks round off."""

from dataclasses import dataclass

import numpy as np
import sklearn
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeRegressor

from pyedge.arrays import Floats, Mask, Tensors

_SAMPLED_ROWS, _ROWS_FOR_EVENT = (600, 4000), 3  # for each tree
_NEVER = np.finfo(np.float32).max


@dataclass(frozen=True)
class Boosting:
    trees: int = 200
    depth: int = 6
    rate: float = 0.05
    ridge: float = 0.3
    most_inputs: int = 16  # tried at a split


def boost(x: Floats, y: Mask, settings: Boosting, seed: int) -> Tensors:
    """Newton boosting of the log-odds. Returns the tensors of a `trees` op.

    Most rows soon have nothing to teach, so each tree sees a sample, drawn by gradient and
    weighted back.
    """
    random, x = np.random.default_rng(seed), np.ascontiguousarray(x, np.float32)
    scores, trees = np.full(len(y), logit(y.mean())), []
    wanted = np.clip(_ROWS_FOR_EVENT * y.sum(), *_SAMPLED_ROWS)
    for _ in range(settings.trees):
        p = expit(scores).clip(1e-6, 1 - 1e-6)
        gradient, curvature = y - p, p * (1 - p)
        need = np.sqrt(gradient**2 + 0.1 * curvature)
        chance = np.minimum(need * wanted / need.sum(), 0.7)
        rows = np.flatnonzero(random.random(len(y)) < chance)
        # A badly missed row has almost no curvature, so Newton's step for it needs a bound.
        weight = curvature + 0.1 * np.abs(gradient)
        learner = DecisionTreeRegressor(
            max_depth=settings.depth,
            min_samples_leaf=4,
            max_features=min(settings.most_inputs, x.shape[1]),
            random_state=int(random.integers(1 << 31)),
        )
        with sklearn.config_context(skip_parameter_validation=True):
            learner.fit(x[rows], (gradient / weight)[rows], (weight / chance)[rows], False)
        tree = learner.tree_
        mass = tree.weighted_n_node_samples
        values = settings.rate * tree.value[:, 0, 0] * mass / (mass + settings.ridge)
        scores += values[tree.apply(x)]
        trees.append((tree, values))
    return _flattened(trees, logit(y.mean()))


def _flattened(trees: list[tuple["sklearn.tree._tree.Tree", Floats]], start: float) -> Tensors:
    """The roots come first, and a node's children stand together. A leaf leads to itself."""
    queue = [(tree, values, 0) for tree, values in trees]
    nodes = []
    for place, (tree, values, node) in enumerate(queue):
        if tree.children_left[node] < 0:
            nodes.append((0, _NEVER, place, values[node] + start / len(trees)))
        else:
            nodes.append((tree.feature[node], tree.threshold[node], len(queue), 0))
            queue += [(tree, values, c[node]) for c in (tree.children_left, tree.children_right)]
    columns = np.array(nodes, np.float32).T
    return dict(zip(("input", "threshold", "child", "value"), columns, strict=True))
