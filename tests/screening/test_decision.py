import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from pyedge.screening.decision import Policy, Tally
from pyedge.screening.learned import summarise_learned, were_learned
from pyedge.screening.logistic import fit_logistic, probability
from pyedge.screening.scores import recall_at, score_screening


@given(st.integers(0, 2**32 - 1), st.integers(1, 4))
def test_scores_agree_with_scikit_learn(seed, digits):
    random = np.random.default_rng(seed)
    y = np.r_[0, 1, random.random(200) < 0.2].astype(float)
    p = probability(random.normal(size=len(y)) + 2 * y - 2).round(digits)
    found = score_screening(np.r_[y, np.nan, 1], np.r_[p, 0.5, np.nan], 0.3, 0.01)
    flags, (across, up, _) = p >= 0.3, metrics.roc_curve(y, p, drop_intermediate=False)
    assert (found.n, found.no_value) == (len(y), 1)
    assert found.average_precision == pytest.approx(metrics.average_precision_score(y, p))
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y, p))
    assert found.f1 == pytest.approx(metrics.f1_score(y, flags))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, flags))
    assert found.false_alarms_per_1000 == pytest.approx(990 * flags[y == 0].mean())
    assert recall_at(Tally.of_rows(p, y), 0.075) == pytest.approx(up[across <= 0.075].max())


def test_one_class_has_no_curve():
    found = score_screening(np.zeros(3), np.array([0.1, 0.2, 0.9]), 0.5, 0.1)
    assert (found.average_precision, found.recall, found.false_positives) == (None, None, 1)


@pytest.mark.parametrize("count", [12, 40, 200])
def test_the_threshold_gives_the_wanted_recall_on_later_events(count):
    random, y = np.random.default_rng(0), np.repeat([0.0, 1], [2000, count])
    cuts = [
        Policy().threshold(Tally.of_rows(random.normal(size=len(y)) + 2 * y, y)) for _ in range(200)
    ]
    assert 0.895 < np.mean(random.normal(2, 1, (2000, 1)) >= cuts) < 0.94


def test_separate_classes_are_cut_between_them():
    tally = Tally.of_rows(np.r_[-9:-3, 4:34.0], np.repeat([0.0, 1], [6, 30]))
    assert Policy().threshold(tally) == 0


def test_costs_set_the_probability_at_which_flagging_pays():
    assert probability(Policy(miss_cost=49).threshold(None)) == pytest.approx(0.02)


def test_logistic_regression_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3)) * [1, 30, 0.1]
    y = random.random(300) < probability(x @ [1, 0.5, 0])
    expected = LogisticRegression(C=4, fit_intercept=False, solver="newton-cg", tol=1e-10).fit(x, y)
    found = fit_logistic(x, y.astype(float), np.full(3, 2.0))[0]
    np.testing.assert_allclose(found, expected.coef_[0], atol=1e-5)


def test_training_rows_are_recognised_and_new_ones_are_not():
    old, new = np.random.default_rng(0).normal(size=(2, 5000, 4)).round(1).astype(np.float32)
    new += np.float32(0.01)
    summaries = summarise_learned(old)
    assert not were_learned(new, summaries).any()
    found = were_learned(np.vstack([old[:50], new]), summaries)
    assert found[:50].all() and found[50:].mean() < 0.004
    assert not summarise_learned(old.round())  # few distinct rows, which new samples would repeat
