"""Turning a table's text inputs into numbers."""

import numpy as np

from pyedge.graph import ENCODED, INPUT, Graph
from pyedge.samples import Samples
from pyedge.schema import Schema


def encoded_front(samples: Samples) -> Graph:
    """The input, and its encoding if it has text. An unseen category counts as the usual mix."""
    schema = samples.schema
    graph = Graph.with_input(schema.width)
    if not schema.categories:
        return graph
    shares = [
        (samples.inputs[:, [place]] == np.arange(count)).mean(axis=0)
        for place, count in enumerate(schema.category_counts)
    ]
    tensors = {"counts": schema.category_counts, "unseen": np.concatenate(shares)}
    return graph.then("one_hot", ENCODED, "prepare", [INPUT], None, **tensors)


def encoded_names(schema: Schema) -> list[tuple[str, str | None]]:
    """For each value of the encoding: its input, and its category if that is text."""
    numbers = [(name, None) for name in schema.inputs if name not in schema.categories]
    texts = [(name, text) for name in schema.inputs for text in schema.categories.get(name, ())]
    return [*numbers, *texts]
