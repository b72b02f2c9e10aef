"""Where the threshold goes, and what a model records in order to move it later."""

from dataclasses import dataclass

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.errors import InputError
from pyedge.graph import QUALIFIED, Graph, named
from pyedge.screening.logistic import log_odds, probability

ATTRIBUTIONS = "attributions"  # the value that holds each input's share of a reading
THRESHOLD = f"{QUALIFIED}.threshold"
SUMMARY = "screening"

_BINS = 256
_SMALLEST, _LARGEST = 1e-7, 1 - 1e-6  # runtimes' sigmoids differ beyond these


@dataclass(frozen=True)
class Policy:
    """Catch the share `recall` of events; or with `miss_cost`, spend the least."""

    recall: float = 0.9
    miss_cost: float = 0.0  # in false alarms

    def __post_init__(self) -> None:
        if not 0 < self.recall <= 1:
            raise InputError(f"the recall is {self.recall:g}. Give a share, such as 0.9.")
        if not 0 <= self.miss_cost < 1e9:
            raise InputError("the costs must be above zero, and at most a billion times apart.")

    def __str__(self) -> str:
        if self.miss_cost:
            return f"a miss that costs {self.miss_cost:g} false alarms"
        return f"a recall of {100 * self.recall:.4g}%"

    def threshold(self, tally: "Tally") -> float:
        """In log-odds."""
        if self.miss_cost:
            return float(-np.log(self.miss_cost))
        order = np.argsort(tally.scores, kind="stable")
        scores, (passing, events) = tally.scores[order], tally.counts[:, order]
        # Below the k-th lowest of n events lie, on average, k / (n + 1) of later ones.
        allowed = max(0, (events.sum() + 1) * (1 - self.recall) - 1)
        needed = scores[np.argmax(events.cumsum() > allowed + 1e-4)]
        # Going lower is free as far as the next sample that passes.
        lower = scores[(passing > 0) & (scores < needed)]
        floor = lower[-1] if len(lower) else needed - 1
        return float(floor + scores[(events > 0) & (scores > floor)][0]) / 2

    @property
    def tensors(self) -> Tensors:
        return named(SUMMARY, policy=[self.recall, self.miss_cost])

    @classmethod
    def of(cls, summaries: Tensors) -> "Policy":
        return cls(*(float(f"{v:.6g}") for v in summaries[f"{SUMMARY}.policy"]))


@dataclass(frozen=True, eq=False)
class Tally:
    """How many samples of each class had each score, in log-odds."""

    scores: Floats
    counts: Floats  # [2, scores]: those that pass, and events

    @classmethod
    def of_rows(cls, scores: Floats, events: Floats) -> "Tally":
        return cls(scores, np.array([1 - events, events], float))

    @classmethod
    def of(cls, summaries: Tensors) -> "Tally":
        return cls(*(summaries[f"{SUMMARY}.{role}"].astype(float) for role in ("scores", "counts")))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(np.r_[self.scores, other.scores], np.hstack([self.counts, other.counts]))

    def rates(self, threshold: float) -> tuple[float, float]:
        """The false positive rate and the recall."""
        flagged = self.counts[:, self.scores >= threshold].sum(axis=1) / self.counts.sum(axis=1)
        return float(flagged[0]), float(flagged[1])

    def summaries(self, threshold: float, prevalence: float) -> Tensors:
        """A histogram, with the threshold as one of its edges; and the target's figures."""
        squares = (probability(self.scores) - np.array([[0], [1]])) ** 2
        by_class = (squares * self.counts).sum(axis=1) / self.counts.sum(axis=1)
        target = named(
            "target",
            mean=[prevalence],
            spread=[np.sqrt(prevalence * (1 - prevalence))],
            rmse=[np.sqrt(by_class @ [1 - prevalence, prevalence])],
        )
        width = max(float(np.ptp(self.scores)), 1e-3) / _BINS
        bins, places = np.unique((self.scores - threshold) // width, return_inverse=True)
        counts = [np.bincount(places, row) for row in self.counts]
        return target | named(SUMMARY, scores=threshold + (bins + 0.5) * width, counts=counts)


def threshold_tensors(threshold: float) -> Tensors:
    return named(QUALIFIED, threshold=[probability(threshold).clip(_SMALLEST, _LARGEST)])


def threshold_of(graph: Graph) -> float:
    """The probability from which a sample is flagged."""
    return float(graph.tensors[THRESHOLD][0])


def prevalence_of(summaries: Tensors) -> float:
    return float(summaries["target.mean"][0])


def expected_rates(graph: Graph, summaries: Tensors) -> tuple[float, float]:
    """The recall, and the false alarms in a thousand samples, by validation."""
    false_share, recall = Tally.of(summaries).rates(float(log_odds(threshold_of(graph))))
    return recall, 1000 * false_share * (1 - prevalence_of(summaries))
