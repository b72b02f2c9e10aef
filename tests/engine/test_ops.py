import numpy as np
import pytest
from chemotools.scatter import MultiplicativeScatterCorrection
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_coeffs, savgol_filter

from pyedge.graph import INPUT, Graph, named
from pyedge.weights import with_precision
from random_graphs import convolutional, layer, reference, residual

pytestmark = pytest.mark.usefixtures("instruction_set")

seeds = st.integers(0, 2**32 - 1)
odd = st.sampled_from([1, 3, 5, 9, 15])
networks = st.fixed_dictionaries(
    {
        "points": st.integers(3, 150),
        "channels": st.integers(1, 35),
        "kernels": st.lists(odd, min_size=1, max_size=4),
        "width": st.integers(1, 35),
        "bins": st.integers(1, 70),
        "stride": st.integers(1, 3),
        "plain": st.booleans(),
    }
)


def dense(random, outputs, inputs, activation=0):
    tensors = layer(random, outputs, inputs)
    attributes = {"activation": activation}
    return Graph.with_input(inputs).then("dense", "output", "head", [INPUT], attributes, **tensors)


@given(seeds, st.integers(1, 70), st.integers(1, 200), st.integers(1, 150), st.integers(0, 4))
def test_dense_agrees_with_numpy(seed, rows, inputs, outputs, activation):
    random = np.random.default_rng(seed)
    graph, x = dense(random, outputs, inputs, activation), random.normal(size=(rows, inputs))
    np.testing.assert_allclose(graph.evaluate(x), reference(graph, x), atol=1e-5)


@pytest.mark.parametrize("limit", [64, 65, 127])
@given(seeds, st.integers(1, 9), st.integers(1, 300), st.integers(1, 150), st.booleans())
def test_int8_products_are_exact_at_the_ends_of_the_range(
    limit, seed, rows, inputs, outputs, signed
):
    random = np.random.default_rng(seed)
    levels = [-127, -127, 0, 127, 127, 31]
    weight = random.choice(levels, (outputs, inputs)).clip(-limit, limit).astype(np.int8)
    x = random.choice(levels if signed else np.abs(levels), (rows, inputs))
    x[:, 0] = 127
    tensors = named("output", weight_scale=np.ones(outputs), bias=np.zeros(outputs))
    graph = dense(random, outputs, inputs).with_tensors({"output.weight": weight, **tensors})
    np.testing.assert_array_equal(graph.evaluate(x), x @ weight.T.astype(int))


@given(seeds, st.integers(1, 7), st.integers(2, 90), st.integers(1, 40), st.integers(1, 20))
def test_a_correction_adds_its_low_rank_product(seed, rows, inputs, outputs, rank):
    random = np.random.default_rng(seed)
    basis, mix = layer(random, rank, inputs)["weight"], layer(random, outputs, rank)["weight"]
    graph = dense(random, outputs, inputs, 1).with_tensors(named("output", basis=basis, mix=mix))
    x = random.normal(size=(rows, inputs))
    np.testing.assert_allclose(graph.evaluate(x), reference(graph, x), atol=1e-5)
    narrow = with_precision(graph, ["output"])
    np.testing.assert_allclose(narrow.evaluate(x), reference(narrow, x), atol=0.08)


@given(seeds, networks)
def test_float_networks_agree_with_numpy(seed, sizes):
    random = np.random.default_rng(seed)
    graph, x = convolutional(random, **sizes), random.normal(size=(3, sizes["points"]))
    for value in ("block", "pool", "output"):
        np.testing.assert_allclose(graph.evaluate(x, value), reference(graph, x, value), atol=2e-5)


@given(seeds, networks)
def test_int8_networks_differ_only_by_rounding(seed, sizes):
    random = np.random.default_rng(seed)
    graph = with_precision(convolutional(random, **sizes), ["block", "fc"])
    x = random.normal(size=(5, sizes["points"]))
    for value in ("pool", "output"):
        difference = graph.evaluate(x, value) - reference(graph, x, value)
        assert np.sqrt(np.mean(difference**2)) < 0.02


@given(seeds, networks)
def test_a_rows_result_does_not_depend_on_its_neighbours(seed, sizes):
    random = np.random.default_rng(seed)
    program = with_precision(convolutional(random, **sizes), ["block", "fc"]).program(["output"])
    x = random.normal(size=(11, sizes["points"])) * random.choice([1, 1000], (11, 1))
    x[4, 0] = np.nan
    (together,), faults = program.run([x])
    alone = np.vstack([program.run([row[None]])[0][0] for row in x])
    np.testing.assert_allclose(together, alone, rtol=1e-5, atol=1e-6)
    assert faults.tolist() == [0] * 4 + [1] + [0] * 6


@given(
    seeds,
    st.integers(1, 23),
    st.integers(1, 10),
    st.integers(1, 18),
    st.tuples(st.booleans(), st.booleans()),
)
def test_residual_networks_agree_with_numpy(seed, times, signals, fours, shrink):
    random = np.random.default_rng(seed)
    x = random.normal(size=(2, times * signals))
    graph = residual(random, times, signals, 4 * fours - seed % 3, shrink)
    for value in ("c", "output"):
        np.testing.assert_allclose(graph.evaluate(x, value), reference(graph, x, value), atol=2e-5)
    narrow = with_precision(residual(random, times, signals, 4 * fours, shrink), ["b", "c"])
    np.testing.assert_allclose(narrow.evaluate(x, "c"), reference(narrow, x, "c"), atol=0.08)


def prepared(x, kind, **tensors):
    return (
        Graph.with_input(x.shape[1])
        .then(kind, "output", "prepare", [INPUT], {"spacing": 1}, **tensors)
        .evaluate(x)
    )


@given(seeds, st.integers(12, 200))
def test_spectral_filters_agree_with_their_libraries(seed, points):
    random = np.random.default_rng(seed)
    shape = np.linspace(-1, 1, points)
    x = 3 + shape * random.uniform(1, 2, (4, 1)) + random.normal(0, 0.1, (4, points))
    snv = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    np.testing.assert_allclose(prepared(x, "scatter"), snv, atol=1e-5)

    centred = x.mean(axis=0) - x.mean()
    msc = prepared(x, "scatter", projection=centred / (centred @ centred), level=[x.mean()])
    np.testing.assert_allclose(msc, MultiplicativeScatterCorrection().fit_transform(x), atol=1e-4)

    taps = savgol_coeffs(9, 2, deriv=1, use="dot")[:, None]
    slope = savgol_filter(x, 9, 2, deriv=1)[:, 4:-4]
    np.testing.assert_allclose(prepared(x, "filter", taps=taps), slope, atol=1e-5)

    local = random.normal(size=(5, points))
    padded = np.pad(x, ((0, 0), (2, 2)))
    expected = sum(local[t] * padded[:, t : t + points] for t in range(5))
    np.testing.assert_allclose(prepared(x, "filter", taps=local), expected, atol=1e-4)


@given(seeds, st.integers(4, 100), st.integers(1, 3))
def test_distances_are_hotellings_t2_and_the_q_residual(seed, width, rank):
    random = np.random.default_rng(seed)
    loadings = np.linalg.qr(random.normal(size=(width, rank)))[0].T
    x, centre = random.normal(size=(3, width)), random.normal(size=width)
    gain, variance = random.uniform(1, 2, width), random.uniform(1, 2, rank)
    found = prepared(x, "distance", loadings=loadings, centre=centre, gain=gain, variance=variance)
    z = (x - centre) * gain
    scores = z @ loadings.T
    expected = np.c_[(scores**2 / variance).sum(axis=1), ((z - scores @ loadings) ** 2).sum(axis=1)]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@given(seeds, st.integers(1, 7), st.integers(1, 40), st.integers(1, 40), st.integers(1, 70))
def test_an_adapter_gives_the_same_values_folded_or_not(seed, rows, inputs, inner, outputs):
    random = np.random.default_rng(seed)
    graph = Graph.with_input(inputs).then(
        "dense",
        "a",
        "head",
        [INPUT],
        {"activation": 0, "adapter": 1},
        **layer(random, inner, inputs),
    )
    graph = graph.then(
        "dense", "output", "head", ["a"], {"activation": 1}, **layer(random, outputs, inner)
    )
    x = random.normal(size=(rows, inputs))
    (apart, middle), _ = graph.program(["output", "a"]).run([x])
    for found in (apart, graph.evaluate(x), graph.program(["output"], ["a"]).run([middle])[0][0]):
        np.testing.assert_allclose(found, reference(graph, x), atol=1e-5)


@given(seeds, st.integers(1, 150), st.integers(1, 150), st.integers(0, 4))
def test_an_int8_layer_gives_a_row_alone_what_it_gives_among_others(seed, inputs, outputs, kind):
    random = np.random.default_rng(seed)
    graph = with_precision(dense(random, outputs, inputs, kind), ["output"])
    x = random.normal(size=(5, inputs)) * [[1], [0], [1e-3], [1], [5]]
    alone = np.vstack([graph.evaluate(row[None]) for row in x])
    np.testing.assert_allclose(alone, graph.evaluate(x), atol=1e-5)


@given(
    seeds,
    st.integers(12, 130),
    st.lists(
        st.tuples(st.integers(1, 150), st.integers(0, 4), st.booleans()), min_size=2, max_size=5
    ),
    st.integers(1, 70),
    st.booleans(),
)
def test_many_rows_through_a_chain_of_layers_equal_each_alone(seed, rows, layers, inputs, routed):
    random = np.random.default_rng(seed)
    graph, narrow, ends = Graph.with_input(inputs), [], []
    centroids = random.normal(size=(3, inputs))
    graph = graph.then("route", "route", "route", [INPUT], {"soft": 0}, centroids=centroids)
    for phase in range(3):
        source, width = INPUT, inputs
        for index, (outputs, activation, is_int8) in enumerate(layers):
            name, tensors = f"{phase}.{index}", layer(random, outputs, width)
            graph = graph.then(
                "dense", name, "head", [source], {"activation": activation}, **tensors
            )
            source, width, narrow = name, outputs, narrow + [name] * is_int8
        ends.append(source)
    graph = with_precision(graph.then("mix", "output", "head", ["route", *ends]), narrow)
    x = random.normal(size=(rows, inputs)).astype(np.float32)
    x[5, 0] = np.nan
    program = graph.program(["output" if routed else ends[0]])
    alone = np.vstack([program.try_one(row[None]) for row in x])
    np.testing.assert_array_equal(program.try_one(x), alone)
