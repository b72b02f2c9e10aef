"""Where a model expects its inputs: their centre, and limits on T2 and the Q residual."""

import numpy as np

from pyedge.arrays import Floats, Tensors
from pyedge.graph import DISTANCE, QUALIFIED, Graph, Member, named
from pyedge.recalibration.evidence import student_quantile

_INSIDE = 0.995  # of ordinary rows, for each of the two distances


def distance_limits(distances: Floats) -> Floats:
    """From held-out distances, whose cube roots are nearly normal (Wilson-Hilferty)."""
    roots = np.cbrt(distances.astype(np.float64))
    freedom = max(len(roots) - 1, 8)  # with fewer, the limit would flag nothing at all
    reach = student_quantile(_INSIDE, freedom) * np.sqrt(1 + 1 / len(roots))
    fitted = (roots.mean(axis=0) + reach * roots.std(axis=0, ddof=1)) ** 3
    return np.asarray(np.maximum(fitted, np.quantile(distances, 0.99, axis=0)))


def is_other_instrument(graph: Graph, inputs: Floats) -> bool:
    """Whether most of these rows are outside the model's limits."""
    return bool((graph.evaluate(inputs, QUALIFIED)[:, -1] > 0).mean() > 0.5)


def recentre(graph: Graph, member: Member, inputs: Floats) -> Tensors:
    """Centre a member's inputs on a new instrument.

    Its offset would otherwise dominate the activations, and use up the range of int8.
    """
    scaling = graph.op(member.prepared)
    if scaling.kind != "standardise" or not is_other_instrument(graph, inputs):
        return {}
    return named(
        scaling.name, centre=graph.evaluate(inputs, scaling.inputs[0]).mean(0, dtype=float)
    )


def follow_instrument(graph: Graph, inputs: Floats) -> Tensors:
    """Centre the distances on these rows, and widen the limits if the rows need it."""
    centre = named(DISTANCE, centre=inputs.mean(axis=0, dtype=np.float64))
    left_out = (len(inputs) / (len(inputs) - 1)) ** 2  # as if each row were not in the centre
    distances = graph.with_tensors(centre).evaluate(inputs, DISTANCE) * left_out
    distances = distances[np.isfinite(distances).all(axis=1)]
    limits = graph.tensor(QUALIFIED, "limits")
    if len(distances) > 2:
        limits = np.maximum(limits, distance_limits(distances))
    return centre | named(QUALIFIED, limits=limits)
