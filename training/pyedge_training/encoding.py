"""Turning a table's text inputs into numbers."""

import numpy as np

from pyedge.arrays import Floats
from pyedge.graph import ENCODED, INPUT, SCALED, Graph
from pyedge.samples import Samples
from pyedge.schema import Schema


def encoded_front(samples: Samples, signals: int | None = None) -> Graph:
    """The input, and its encoding if it has text. An unseen category counts as the usual mix."""
    schema = samples.schema
    graph = Graph.with_input(schema.width, signals)
    if not schema.categories:
        return graph
    shares = [
        (samples.inputs[:, [place]] == np.arange(count)).mean(axis=0)
        for place, count in enumerate(schema.category_counts)
    ]
    tensors = {"counts": schema.category_counts, "unseen": np.concatenate(shares)}
    return graph.then("one_hot", ENCODED, "prepare", [INPUT], None, **tensors)


def standardised_front(front: Graph, mean: Floats, spread: Floats) -> Graph:
    """`front`, and then one scaling for all members. A window repeats it for each reading."""
    source = front.ops[-1].name
    readings, varies = front.shape(source)[0] // len(mean), spread > 1e-7 * np.abs(mean)
    gain = np.tile(varies / np.where(varies, spread, 1), readings)
    return front.then(
        "standardise", SCALED, "prepare", [source], centre=np.tile(mean, readings), gain=gain
    )


def encoded_readings(samples: Samples) -> Floats:
    """The complete rows, encoded; for a series, its complete readings."""
    rows = samples.take(samples.complete)
    if not samples.schema.categories:
        return rows.inputs
    return encoded_front(rows).evaluate(rows.inputs, ENCODED)


def encoded_names(schema: Schema) -> list[tuple[str, str | None]]:
    """For each value of the encoding: its input, and its category if that is text."""
    numbers = [(name, None) for name in schema.inputs if name not in schema.categories]
    texts = [(name, text) for name in schema.inputs for text in schema.categories.get(name, ())]
    return [*numbers, *texts]
