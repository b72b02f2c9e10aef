"""From the engine's results to Readings, for a model that has no stream."""

from collections.abc import Sequence
from functools import partial

from pyedge import _core
from pyedge.readings import Readings, in_words


def make_assessor(inputs: Sequence[str], threshold: float | None = None) -> _core.Assessor:
    words = partial(in_words, inputs=inputs)
    return _core.Assessor(Readings, words, float("nan") if threshold is None else threshold)
