"""A screening model's final layers, as one linear function that a few lab results can change."""

from dataclasses import dataclass

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.graph import MEMBERS, OUTPUT, Graph, named
from pyedge.screening.decision import SUMMARY

_DIRECTIONS = 8


def summarise_features(graph: Graph, inputs: Floats) -> Tensors:
    """The main ways in which the members' features vary apart from the score, at unit variance."""
    scores, features = _scores_and_features(graph, inputs)
    centre, middle = features.mean(axis=0), scores.mean()
    features, scores = features - centre, scores - middle
    along = scores @ features / (scores @ scores + 1e-12)
    _, sizes, axes = np.linalg.svd(features - np.outer(scores, along), full_matrices=False)
    spread = sizes[:_DIRECTIONS] / np.sqrt(len(scores))
    axes = axes[:_DIRECTIONS] * ((spread > 1e-3) / np.maximum(spread, 1e-3))[:, None]
    directions = axes - np.outer(axes @ along, _weights(graph))
    return named(SUMMARY, centre=centre, middle=[middle], directions=directions)


@dataclass(frozen=True, eq=False)
class LastLayer:
    """A change is a bias, a change of slope, and a weight for each direction."""

    graph: Graph
    summaries: Tensors

    def terms(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Each row's log-odds, and the terms that a change weighs and adds to them."""
        scores, features = _scores_and_features(self.graph, inputs)
        across = (features - self._summary("centre")) @ self._summary("directions").T
        return scores, np.c_[np.ones(len(scores)), scores - self._summary("middle"), across]

    def moved(self, scores: Floats, change: Floats) -> Floats:
        """The new log-odds of typical rows with those old ones."""
        return np.asarray(scores + change[0] + change[1] * (scores - self._summary("middle")))

    def changed(self, change: Floats) -> tuple[Tensors, Tensors]:
        """The graph's tensors, and the summaries, after a change."""
        graph, extra = self.graph, change[2:] @ self._summary("directions")
        shares = graph.tensor(OUTPUT, "weight")[0] * (1 + change[1])
        bias = self.moved(graph.tensor(OUTPUT, "bias"), change) - extra @ self._summary("centre")
        tensors = named(OUTPUT, weight=[shares], bias=bias)
        for member, share in zip(graph.members, shares, strict=True):
            weight = graph.tensor(member.output, "weight")
            own, extra = np.split(extra, [weight.size])
            tensors |= named(member.output, weight=weight + own / share)
        return tensors, named(SUMMARY, middle=self.moved(self._summary("middle"), change))

    def _summary(self, role: str) -> Floats:
        return self.summaries[f"{SUMMARY}.{role}"].astype(float)


def scores_of(graph: Graph, inputs: Floats) -> Floats:
    """Log-odds, which keep the digits that a probability near 1 loses."""
    members = graph.evaluate(inputs, MEMBERS).astype(float)
    return np.asarray(members @ graph.tensor(OUTPUT, "weight")[0] + graph.tensor(OUTPUT, "bias"))


def _scores_and_features(graph: Graph, inputs: Floats) -> tuple[Floats, Floats]:
    features = graph.program([member.features for member in graph.members]).run([inputs])[0]
    return scores_of(graph, inputs), np.hstack(features).astype(float)


def _weights(graph: Graph) -> Floats:
    """Of the features, in the log-odds."""
    pairs = zip(graph.members, graph.tensor(OUTPUT, "weight")[0], strict=True)
    return np.concatenate([share * graph.tensor(m.output, "weight")[0] for m, share in pairs])
