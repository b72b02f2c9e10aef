import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from pyedge import _core
from pyedge.graph import INPUT, OUTPUT, Graph, named
from pyedge.runtimes import RUNNERS
from pyedge.weights import with_precision
from pyedge_export.writers import write_standalone
from pyedge_training.descent import seeded
from pyedge_training.tabnet.boosting import Boosting, boost
from pyedge_training.tabnet.lowering import lower_tabnet
from pyedge_training.tabnet.network import Architecture, GhostNormed, TabNet, sparsemax

seeds = st.integers(0, 2**32 - 1)
shapes = st.builds(
    Architecture,
    decision=st.integers(1, 40),
    attention=st.integers(1, 20),
    steps=st.integers(1, 4),
    shared_layers=st.integers(1, 2),
    step_layers=st.integers(0, 2),
    relaxation=st.floats(1, 2),
)


def lowered(seed, inputs, runs, shape, rows=40):
    """The second of two random TabNets as a graph, rows for it, and PyTorch's results."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, inputs)).astype(np.float32)
    centre, gain = random.normal(size=(2, runs, inputs))
    bounds = {"low": np.full((runs, inputs), -1), "high": np.full((runs, inputs), 1.5)}
    graph = Graph.with_input(inputs)
    graph = graph.then("ramps", "ramps", "prepare", [INPUT], centre=centre, gain=gain, **bounds)
    embedded = ((x[:, None] - centre) * gain).clip(-1, 1.5).reshape(rows, -1)
    batch = torch.tensor(embedded.T, dtype=torch.float32).expand(2, -1, -1)
    with seeded(seed), torch.no_grad():
        network = TabNet(2, inputs, runs, shape).eval()
        for norm in (m for m in network.modules() if isinstance(m, GhostNormed)):
            norm.gain.uniform_(0.3, 0.8)
            norm.shift.normal_(std=0.3)
        network.measure(torch.randn(2, inputs * runs, 200))
        scores, shares = network(batch)[0][1], network.attributions(batch)[1].T
    graph = lower_tabnet(network, 1, graph, "ramps", "net")
    return graph.then("concat", OUTPUT, "combine", ["net.score"]), x, scores.numpy(), shares.numpy()


def projection(scores):
    level = brentq(lambda t: np.maximum(scores - t, 0).sum() - 1, scores.max() - 2, scores.max())
    return np.maximum(scores - level, 0)


@given(seeds, st.integers(1, 150), st.sampled_from([0, 0.01, 1, 50]), st.booleans())
def test_sparsemax_is_the_projection_onto_the_simplex(instruction_set, seed, width, scale, ties):
    x = np.random.default_rng(seed).normal(size=(5, width))
    x = (scale * (x.round() if ties else x)).astype(np.float32)
    tensors = {"weight": np.eye(width), "bias": np.zeros(width), "relaxation": [1]}
    graph = Graph.with_input(width)
    graph = graph.then("attend", OUTPUT, "backbone", [INPUT], {"start": 0}, **tensors)
    expected = [projection(row) for row in x.astype(float)]
    np.testing.assert_allclose(graph.evaluate(x), expected, atol=1e-4)
    np.testing.assert_allclose(sparsemax(torch.tensor(x.T)[None])[0].T, expected, atol=1e-4)


def test_sparsemax_has_the_right_gradient():
    with seeded(0):
        scores = torch.randn(2, 6, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(sparsemax, scores)


@settings(max_examples=15)
@given(seeds, st.integers(1, 40), st.integers(1, 3), shapes)
def test_the_engine_agrees_with_pytorch(instruction_set, seed, inputs, runs, shape):
    graph, x, scores, shares = lowered(seed, inputs, runs, shape)
    np.testing.assert_allclose(graph.evaluate(x)[:, 0], scores, atol=1e-3)
    np.testing.assert_allclose(graph.evaluate(x[:1])[0, 0], scores[0], atol=1e-3)
    np.testing.assert_allclose(graph.evaluate(x, "net.attributions"), shares, atol=2e-3)


@settings(max_examples=8)
@given(seeds, st.integers(1, 40), st.integers(1, 3), shapes)
def test_onnx_and_tflite_agree_with_pytorch(seed, inputs, runs, shape):
    graph, x, scores, _ = lowered(seed, inputs, runs, shape)
    for name, make_runner in RUNNERS.items():
        found = make_runner(write_standalone(graph, name))(x)[:, 0]
        np.testing.assert_allclose(found, scores, atol=1e-3)


def test_int8_gated_layers_stay_close(instruction_set):
    graph, x, scores, _ = lowered(0, 8, 1, Architecture(62, 20, 3, 2, 2))
    layers = [op.name for op in graph.ops if op.kind == "gated" and op.attributes["residual"]]
    error = with_precision(graph, layers).evaluate(x)[:, 0] - scores
    assert 0 < error.std() < 0.05 * scores.std()


def test_ghost_batches_are_normalised_apart():
    norm = GhostNormed(torch.nn.Parameter(torch.ones(1, 1, 1)), ghost_rows=4)
    result = norm(torch.tensor([[[1.0, 2, 3, 4, 110, 120, 130, 140]]]))[0, 0].detach()
    np.testing.assert_allclose(result[:4], result[4:], atol=1e-4)


@pytest.fixture(scope="module")
def forest():
    x = np.random.default_rng(0).integers(0, 10, (600, 3)).astype(np.float32)
    y = (x[:, 0] > 6) & (x[:, 2] < 3)
    tensors = boost(x, y, Boosting(trees=43, depth=4, rate=0.3), 0, np.ones(3))
    sizes = {"trees": 43, "depth": 4}
    return Graph.with_input(3).then("trees", OUTPUT, "backbone", [INPUT], sizes, **tensors), x, y


def test_trees_learn_a_corner_and_agree_in_every_format(forest):
    graph, x, y = forest
    scores = graph.evaluate(x)
    assert np.array_equal(scores[:, 0] > 0, y)
    x = np.vstack([x, [6.5, 0, 2.5], [np.nan, 0, 0], [np.inf] * 3]).astype(np.float32)
    for name, make_runner in RUNNERS.items():
        found = make_runner(write_standalone(graph, name))(x)
        np.testing.assert_allclose(found, graph.evaluate(x), atol=1e-4)


@pytest.mark.parametrize("role", ["input", "child"])
@pytest.mark.parametrize("value", [-1, 1e6, np.nan])
def test_a_node_that_leads_nowhere_is_refused(forest, role, value):
    nodes = forest[0].tensor(OUTPUT, role).copy()
    nodes[5] = value
    with pytest.raises(_core.PlanError, match="leads nowhere"):
        forest[0].with_tensors(named(OUTPUT, **{role: nodes})).program([OUTPUT])
