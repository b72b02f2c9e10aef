"""A whole model around a user's own network: intervals, limits, the gate, and a head to refit."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import onnx

from pyedge.arrays import Floats, Tensors
from pyedge.atomic import StrPath
from pyedge.errors import InputError
from pyedge.graph import FOREIGN, INPUT, Graph
from pyedge.metrics import rmse
from pyedge.model import Model
from pyedge.recalibration.blend import standardised
from pyedge.runtimes import onnx_runner
from pyedge.samples import Samples
from pyedge_export.compiling import compile_base
from pyedge_training.assembly import TrainedMember, assemble, target_scaling
from pyedge_training.linear_members import linear_member
from pyedge_training.own.lowering import OPERATORS, LackingError, Layer, Lowering
from pyedge_training.own.reading import read_network
from pyedge_training.own.tracing import Node, file_toward, last_chain, trace
from pyedge_training.preparation import Prepared
from pyedge_training.problem import Problem
from pyedge_training.train import MIN_SAMPLES

if TYPE_CHECKING:
    import torch

_NAME = "network"


def model_around(network: "StrPath | torch.nn.Module", given: Samples) -> Model:
    """`given` are lab samples that the network was not trained on. It is left as it is."""
    schema = given.schema
    samples = given.take(given.complete & given.labelled)
    if schema.categories:
        raise InputError(
            f"{', '.join(schema.categories)} holds text. Give the numbers that the network takes."
        )
    for target, y in zip(schema.targets, samples.labels.T, strict=True):
        if len(np.unique(y[np.isfinite(y)])) < MIN_SAMPLES:
            raise InputError(
                f"the interval and the limits need {MIN_SAMPLES} complete rows with different lab "
                f"values of {target}. Give more that the network was not trained on."
            )
    model = read_network(network, schema.width)
    nodes = trace(model, samples.inputs[:3])
    if (outputs := math.prod(nodes[-1].shape)) != len(schema.targets):
        raise InputError(
            f"the network gives {outputs} values for a row, but {len(schema.targets)} targets are "
            "named. Give one --target for each, in the network's order."
        )
    summaries = target_scaling(samples)
    graph, note = _lowered(model, nodes, schema.width, summaries)
    values = standardised(
        onnx_runner(file_toward(model, nodes[-1].result, outputs))(samples.inputs), summaries
    )
    labels = standardised(samples.labels, summaries)
    _check_follows(values, labels, samples, summaries)
    problem = Problem(samples, labels, samples, Graph.with_input(schema.width), 0)
    base = assemble([_member(graph, problem, values, note)], problem, summaries)
    lowered = standardised(base.graph.evaluate(samples.inputs), summaries)
    if not (rmse(lowered - values) <= 0.02 * rmse(values - labels) + 1e-3).all():
        raise InputError(
            "the network's answers change when it is converted, as they do if rows affect each "
            "other. Export it in evaluation mode, with a dynamic first axis."
        )
    history = (f"Own network, checked on {len(samples)} lab samples", *base.history)
    return Model(compile_base(replace(base, history=history), samples.inputs))


def _check_follows(values: Floats, labels: Floats, samples: Samples, summaries: Tensors) -> None:
    """Against forgetting the scaling that the network was trained with."""
    for t, error in enumerate(rmse(np.nan_to_num(values, nan=1e9) - labels)):
        if error > 1:
            spread = summaries["target.spread"][t]
            raise InputError(
                f"the network predicts {samples.schema.targets[t]} worse than its mean does (RMSE "
                f"{error * spread:.4g} against {spread:.4g}). It must take the data's columns as "
                "they are and give the lab's units: put any scaling inside it, name the targets in "
                "its order, and give data from its own instrument."
            )


def _lowered(
    model: onnx.ModelProto, nodes: list[Node], width: int, summaries: Tensors
) -> tuple[Graph, str]:
    spread, chain = summaries["target.spread"].astype(float), last_chain(nodes)

    def layers_of(part: list[Node], size: int) -> list[Layer]:
        lowering = Lowering(size)
        for node in part:
            lowering.add(node)
        return lowering.finish(1 / spread, -summaries["target.mean"] / spread)

    graph = Graph.with_input(width)
    products = [at for at, node in enumerate(chain) if node.kind in ("Gemm", "MatMul")]
    lacking = [node.kind for node in nodes if node.kind not in OPERATORS]
    lacking += [f"{n.kind} of two branches" for n in nodes if n.sources[1:] and n.kind in OPERATORS]
    if products and not lacking:
        try:
            return _extended(graph, layers_of(chain, width)), "runs in the native engine"
        except LackingError as error:
            lacking.append(str(error))
    sizes = {node.result: math.prod(node.shape) for node in nodes}
    for start in products:  # the longest head that the engine can run
        features = chain[start].sources[0]
        size = sizes.get(features, width)
        try:
            head = layers_of(chain[start:], size)
        except LackingError:
            continue
        attributes = {"width": size} | dict.fromkeys(lacking, 1)
        graph = graph.then(FOREIGN, f"{_NAME}.backbone", "backbone", [INPUT], attributes)
        file = np.frombuffer(file_toward(model, features, size), np.int8)
        names = ", ".join(dict.fromkeys(lacking))
        return (
            _extended(graph.with_tensors({f"{_NAME}.backbone.file": file}), head),
            f"the native engine lacks {names}, so ONNX Runtime serves its backbone",
        )
    raise InputError(
        f"the network does not end in an FC layer, but in {', '.join(n.kind for n in nodes[-3:])}. "
        "Recalibration needs one, followed by nothing but scaling, ReLU, sigmoid or tanh."
    )


def _extended(graph: Graph, layers: list[Layer]) -> Graph:
    is_alone = [layer.kind for layer in layers[-2:]] != ["dense", "dense"]
    if is_alone and (graph.ops[1:] or any(layer.kind == "conv" for layer in layers)):
        # The head trainer aligns the last layer's inputs, and so needs a layer before it.
        units = len(layers[-1].tensors["bias"])
        identity = {"weight": np.eye(units), "bias": np.zeros(units)}
        layers = [*layers, replace(layers[-1], tensors=identity)]
    kinds = [layer.kind for layer in layers]
    for index, layer in enumerate(layers):
        slot = "head" if set(kinds[index:]) == {"dense"} else "backbone"
        attributes = layer.attributes | ({"trainable": 1} if slot == "head" else {})
        graph = graph.then(
            layer.kind,
            f"{_NAME}.{layer.kind}{index}",
            "prepare" if layer.kind == "standardise" else slot,
            [graph.ops[-1].name],
            attributes,
            **layer.tensors,
        )
    return graph


def _member(graph: Graph, problem: Problem, values: Floats, note: str) -> TrainedMember:
    last = graph.ops[-1]
    if any(op.slot in ("backbone", "head") for op in graph.ops[:-1]):
        return TrainedMember(graph, values, note)
    before = graph.toward(last.inputs[0])
    prepared = Prepared(
        before, last.inputs[0], before.evaluate(problem.samples.inputs, last.inputs[0])
    )
    weight, bias = (graph.tensor(last.name, role) for role in ("weight", "bias"))
    return linear_member(_NAME, prepared, problem.labels, weight, bias, values, note)
