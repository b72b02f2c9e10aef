import numpy as np
import pytest
from scipy import stats

from pyedge.recalibration import linear
from pyedge.recalibration.blend import standardised
from pyedge.recalibration.components import principal_components
from pyedge.recalibration.evidence import student_quantile
from pyedge.recalibration.lines import update_linear
from simulated import spectra


@pytest.fixture
def update(pls):
    base = pls.to_sensor().model.base
    x, y = spectra(12, seed=1, new=True)
    y = standardised(y, base.summaries)
    return (
        base,
        x,
        y,
        lambda rows: update_linear(base, base.graph.members[0], x[rows], y[rows]),
    )


def test_one_hypothesis_is_the_textbook_gaussian_posterior(update, monkeypatch):
    base, x, y, fit = update
    for name, value in {"_DISTRUST": (1,), "_DRIFT": {0.1: 1}, "_NOISE": np.array([4.0])}.items():
        monkeypatch.setattr(linear, name, value)
    source, weight = (
        linear.Source.read(base.summaries, "pls", 0),
        base.graph.tensor("pls.fc", "weight")[0],
    )
    features = base.graph.evaluate(x, base.graph.members[0].features).astype(float)
    features -= features.mean(axis=0)
    variance, penalty, unit = source.prior_variance, source.penalty, np.eye(len(weight))
    scatter = source.directions.T * source.singular**2 @ source.directions
    prior = variance * (penalty * np.linalg.inv(scatter + penalty * unit) + 0.1 * unit)
    prior += (0.05**2 + 0.1 * 0.5**2) * np.outer(weight, weight)
    gram = features @ prior @ features.T + 4 * variance * penalty * np.eye(len(x))
    residual = y[:, 0] - y[:, 0].mean() - features @ weight
    expected = weight + prior @ features.T @ np.linalg.solve(gram, residual)
    np.testing.assert_allclose(fit(slice(None)).tensors["pls.fc.weight"][0], expected, atol=2e-4)


def test_held_out_predictions_equal_refitting_without_the_row(update):
    base, x, _, fit = update
    held_out = fit(slice(None)).held_out
    for row in range(len(x)):
        graph = base.graph.with_tensors(fit(np.arange(len(x)) != row).tensors)
        np.testing.assert_allclose(
            graph.evaluate(x[row : row + 1], "pls.fc")[0], held_out[row], atol=1e-3
        )


@pytest.mark.parametrize("shape", [(9, 40), (40, 9), (700, 800)])
def test_components_agree_with_the_svd(shape):
    random = np.random.default_rng(0)
    rows = random.normal(size=(shape[0], 5)) @ random.normal(size=(5, shape[1])) + 3
    space = principal_components(rows, 5)
    expected = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:5]
    np.testing.assert_allclose(space.singular, expected)
    np.testing.assert_allclose(space.centre + space.scores @ space.directions, rows, atol=1e-8)


@pytest.mark.parametrize("freedom", [1, 2, 3, 5, 9, 100])
def test_student_quantiles_agree_with_scipy(freedom):
    for probability in (0.9, 0.95, 0.975):
        expected = stats.t.ppf(probability, freedom)
        assert student_quantile(probability, freedom) == pytest.approx(expected, rel=0.01)
