"""The ops of csrc/engine/attention.cpp and trees.cpp, in a Builder's primitives."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from pyedge.graph import Activation, Graph, Op
from pyedge_export.builder import Builder, Value, Weights, weights_of


def _part(b: Builder, x: Value, start: int, count: int) -> Value:
    return x if count == x.channels else b.slice(x, start, count)


def _repeated(b: Builder, x: Value, size: int) -> Value:
    return x if size == x.channels else b.concat([x] * (size // x.channels), "channels")


def _ramps(b: Builder, graph: Graph, op: Op, x: Value) -> Value:
    centre, gain, low, high = (
        graph.tensor(op.name, role).ravel() for role in ("centre", "gain", "low", "high")
    )
    x = b.arithmetic("subtract", _repeated(b, x, len(centre)), centre)
    x = b.arithmetic("maximum", b.arithmetic("multiply", x, gain), low)
    return b.arithmetic("minimum", x, high)


def _gated(b: Builder, graph: Graph, op: Op, x: Value) -> Value:
    sums = b.dense(x, weights_of(graph, op))
    count = sums.channels // 2
    gates = b.activate(b.slice(sums, count, count), Activation.SIGMOID)
    gated = b.arithmetic("multiply", b.slice(sums, 0, count), gates)
    if not op.attributes["residual"]:
        return gated
    return b.arithmetic("add", gated, _part(b, x, op.attributes["start"], count))


def _attend(b: Builder, graph: Graph, op: Op, x: Value, *earlier: Value) -> Value:
    start, weights = op.attributes["start"], weights_of(graph, op)
    if len(earlier) % 2:  # each factor below has the opposite sign
        weights = replace(weights, rows=-weights.rows, bias=-graph.tensor(op.name, "bias"))
    scores = b.dense(_part(b, x, start, x.channels - start), weights)
    for mask in earlier:
        room = b.arithmetic("subtract", mask, graph.tensor(op.name, "relaxation"))
        scores = b.arithmetic("multiply", scores, room)
    counts = np.arange(1, scores.channels + 1, dtype=np.float32)
    sums = b.arithmetic("subtract", b.sorted_sums(scores), np.ones(1, np.float32))
    level = b.largest(b.arithmetic("divide", sums, counts))
    return b.activate(b.arithmetic("subtract", scores, level), Activation.RELU)


def _weigh(b: Builder, graph: Graph, op: Op, x: Value, mask: Value) -> Value:
    return b.arithmetic("multiply", x, _repeated(b, mask, x.channels))


def _rectified_sum(b: Builder, graph: Graph, op: Op, *terms: Value) -> Value:
    count = op.attributes["count"]
    # A maximum, since a ReLU may be fused into a value that others read too.
    zero = np.zeros(1, np.float32)
    parts = [b.arithmetic("maximum", _part(b, term, 0, count), zero) for term in terms]
    return reduce(partial(b.arithmetic, "add"), parts)


def _trees(b: Builder, graph: Graph, op: Op, x: Value) -> Value:
    tested, threshold, child, value = (
        graph.tensor(op.name, role) for role in ("input", "threshold", "child", "value")
    )
    threshold = np.where(child == np.arange(len(child)), np.float32(np.inf), threshold)
    ones = np.ones((op.attributes["trees"], 1), np.float32)
    # The roots' numbers are added to a zero that no input, not even NaN, can spoil.
    first = _part(b, x, 0, 1)
    at = b.dense(b.exceeds(first, first), Weights(ones, bias=ones.cumsum() - 1))
    for _ in range(op.attributes["depth"]):
        is_over = b.exceeds(b.pick(x, b.pick(tested, at)), b.pick(threshold, at))
        at = b.arithmetic("add", b.pick(child, at), is_over)
    # Not a product with ones: OpenVINO cannot compile that with the head's after it.
    return b.mean(b.pick(value * len(ones), at))


EXPANSIONS: dict[str, Callable[..., Value]] = {
    "ramps": _ramps,
    "gated": _gated,
    "attend": _attend,
    "weigh": _weigh,
    "rectified_sum": _rectified_sum,
    "trees": _trees,
}
