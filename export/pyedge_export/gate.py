"""The accuracy gate, and choosing each layer's precision under it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyedge.arrays import Floats
from pyedge.graph import Activation, Graph, Op
from pyedge.metrics import rmse
from pyedge.model import Gate
from pyedge.runtimes import RUNNERS
from pyedge.weights import with_precision
from pyedge_export.writers import formats_of, standalone_inputs, write_standalone

# Independent errors add in squares, so a difference of 20% of the RMSE adds 2% to it.
LIMIT = 0.2
# A difference is itself estimated from few rows, so `auto` stays this far inside the limit.
_AUTO_SHARE = 0.75
_MIN_PRODUCTS = 20_000  # with fewer, quantising the inputs costs more time than int8 saves
_MIN_BOUNDED_PRODUCTS = 4096  # after a sigmoid, no time goes on finding their range
_ROUNDING = 1e-4  # of a target's spread: what float32 itself can differ by


@dataclass(frozen=True, eq=False)
class Validation:
    """Rows on which a compiled model must follow the float one."""

    graph: Graph  # all float
    inputs: Floats
    rmse: Floats  # of the float model, held out
    spread: Floats

    @cached_property
    def expected(self) -> Floats:
        return self.graph.evaluate(self.inputs)

    def measure(self, int8_layers: tuple[str, ...], native_only: bool = False) -> Gate:
        graph = with_precision(self.graph, int8_layers)
        results = {"native": graph.evaluate(self.inputs)}
        for name in () if native_only else formats_of(graph):
            results[name] = RUNNERS[name](write_standalone(graph, name))(
                *standalone_inputs(graph, self.inputs)
            )
        differences = {
            name: tuple(rmse(np.nan_to_num(result - self.expected, nan=1e30)).tolist())
            for name, result in results.items()
        }
        limits = np.maximum(LIMIT * self.rmse, _ROUNDING * self.spread)
        return Gate(int8_layers, len(self.inputs), tuple(limits.tolist()), differences)


def quantisable_layers(graph: Graph) -> tuple[str, ...]:
    """Network layers that int8 makes faster. Those that see the input directly stay float."""
    return tuple(
        op.name
        for whole in graph.members
        for member in whole.phases or [whole]
        for op in (*member.backbone, *member.head[:-1])
        if op.inputs[0] != member.prepared
        and graph.has(op.name, "weight")
        and graph.tensor(op.name, "weight").shape[1] * np.prod(graph.shape(op.name))
        >= (_MIN_BOUNDED_PRODUCTS if _is_bounded(graph.op(op.inputs[0])) else _MIN_PRODUCTS)
    )


def _is_bounded(op: Op) -> bool:
    return op.attributes.get("activation") in (Activation.SIGMOID, Activation.TANH)


def run_gates(validation: Validation, trusted: tuple[str, ...] | None = None) -> dict[str, Gate]:
    """The gate's result for float, for all int8 (if any layer can be), and for `auto`.

    `auto` considers only the `trusted` layers, if given: those that passed on earlier rows.
    """
    layers = quantisable_layers(validation.graph)
    gates = {"float": validation.measure(())}
    if not layers:
        return {**gates, "auto": gates["float"]}
    gates["int8"] = chosen = validation.measure(layers)
    if trusted is not None and trusted != layers:
        layers, chosen = trusted, validation.measure(trusted)
    if chosen.share > _AUTO_SHARE:
        # Widen the most harmful layer first, until what is left passes.
        order = sorted(layers, key=lambda layer: validation.measure((layer,), True).share)
        while chosen.share > _AUTO_SHARE and order:
            order.pop()
            kept = tuple(layer for layer in layers if layer in order)
            chosen = validation.measure(kept) if kept else gates["float"]
    return {**gates, "auto": chosen}
