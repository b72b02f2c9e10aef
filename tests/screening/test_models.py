import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import average_precision_score

import pyedge
import simulated
from pyedge.graph import OUTPUT, named
from pyedge.samples import Samples
from pyedge.schema import Schema
from pyedge.screening.decision import expected_rates
from pyedge.weights import int8_layers
from pyedge_export.gate import Validation
from pyedge_training import TabNetClassifier
from pyedge_training.search import Search
from pyedge_training.tabnet import recipe
from pyedge_training.tabnet.rows import Rows
from pyedge_training.tabnet.settings import ScreeningSettings
from simulated_milk import RARE, TARGET, tankers


def fit(rows, **options):
    estimator = TabNetClassifier(**{"blend": False, "diffusion": "off", "epochs": 3} | options)
    return estimator.fit(rows.drop(columns=[TARGET, "risk"]), rows[TARGET])


def test_it_nears_the_true_risk_and_catches_the_wanted_share(sensor, production):
    readings, y = sensor.assess(production), production[TARGET] == "fail"
    chance = readings.value[:, 0]
    assert average_precision_score(y, chance) > 0.9 * average_precision_score(y, production["risk"])
    assert chance.mean() == pytest.approx(production["risk"].mean(), rel=0.2)
    assert 0.85 < readings.flag[y].mean() < 0.96
    alarms = expected_rates(sensor.model.graph, sensor.model.summaries)[1]
    assert alarms == pytest.approx(1000 * (readings.flag & ~y).mean(), rel=0.25)
    assert ((readings.lower >= 0) & (readings.lower < readings.value) & (readings.upper <= 1)).all()
    assert np.array_equal(readings.flag, chance >= sensor.threshold)


def test_probabilities_follow_a_prevalence_of_one_in_1100():
    history, later = tankers(400_000, 2, RARE), tankers(100_000, 3, RARE)
    enriched = history[(history[TARGET] == "fail") | (history.index < 6000)]
    model = fit(enriched, prevalence="1/1100")
    chance, risk = model.to_sensor().predict(later)[:, 0], later["risk"].to_numpy()
    assert chance.mean() == pytest.approx(1 / 1100, rel=0.25)
    for low, high in ((0.001, 0.01), (0.01, 0.1), (0.1, 1)):
        band = (chance > low) & (chance <= high)
        assert 0.55 < chance[band].mean() / risk[band].mean() < 1.8
    assert 0.85 < risk[chance >= model.threshold_].sum() / risk.sum() < 0.96


def test_attributions_name_what_drives_the_risk(sensor, production):
    rows = production[production["risk"] > 0.5]
    shares = sensor.explain(rows)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-4)
    assert sensor.inputs[shares.mean(axis=0).argmax()] == "Acidity"
    assert shares.std(axis=0).max() > 0.02


def test_a_doubtful_reading_says_why_and_a_bad_one_has_no_value(fitted, sensor, production):
    rows = production.iloc[:3].assign(Fat=[np.nan, 40, 3.9], Farm=["hill", "hill", "east"])
    readings = sensor.assess(rows)
    assert readings.status.tolist() == ["bad", "uncertain", "uncertain"]
    assert readings.reason[1].endswith("Fat") and readings.reason[2].endswith("Farm")
    assert np.isnan(sensor.explain(rows)[0]).all() and fitted.predict(rows)[0] == "fail"


def test_it_is_a_scikit_learn_classifier(fitted, production):
    rows = production.iloc[:2000]
    assert fitted.classes_.tolist() == ["fail", "pass"] and fitted.flagged_ == "fail"
    chances = pickle.loads(pickle.dumps(fitted)).predict_proba(rows)
    assert np.array_equal(fitted.predict(rows) == "fail", chances[:, 0] >= fitted.threshold_)
    assert fitted.score(rows, rows[TARGET]) > 0.75
    assert clone(fitted).get_params() == fitted.get_params()


@pytest.mark.parametrize("backend", ["onnxruntime", "litert"])
def test_other_back_ends_agree(sensor, production, backend):
    rows = production.iloc[:200]
    found = pyedge.Sensor(sensor.model, backend).predict(rows)
    np.testing.assert_allclose(found, sensor.predict(rows), atol=3e-3)


def test_selection_drops_noise_and_arrays_keep_their_columns():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 7))
    y = (np.abs(x[:, 1]) + x[:, 4] > 3).astype(int)
    model = TabNetClassifier(blend=False, diffusion="off", epochs=4, select="auto").fit(x, y)
    assert model.to_sensor().inputs == ["input1", "input4"]
    assert average_precision_score(y, model.predict_proba(x)[:, 1]) > 0.9


def test_noise_among_many_inputs_is_played_down():
    x = np.random.default_rng(0).normal(size=(1500, 30)).astype(np.float32)
    y = np.abs(x[:, 3]) + x[:, 20] > 2.5
    schema = Schema(tuple(map(str, range(30))), ("y",), classes=("0", "1"))
    emphasis = Rows.of(Samples.of(schema, x, y[:, None].astype(float)), 0).emphasis
    assert (emphasis[:, [3, 20]] == 1).all() and np.median(emphasis) < 0.2


def test_a_search_keeps_its_best_trial(monkeypatch):
    tried = []

    def narrow_is_best(rows, settings, *_):
        tried.append(settings)
        noise = np.random.default_rng(0).normal(size=len(rows.y))
        return SimpleNamespace(held_out=rows.y * 20 / settings.architecture.decision + noise)

    monkeypatch.setattr(recipe, "train_tabnets", narrow_is_best)
    rows = tankers(2000, 0)
    schema = Schema(("Fat",), (TARGET,), classes=("pass", "fail"))
    samples = Samples.of(schema, schema.align(rows), schema.align_labels(rows, len(rows)))
    best = recipe._searched(Rows.of(samples, 0), ScreeningSettings(search=Search(12)), False)
    assert len(tried) == 12 and min(t.architecture.relaxation for t in tried) >= 1
    assert best.architecture.decision == min(t.architecture.decision for t in tried) < 24


def test_the_papers_preset_is_quantised_within_the_gate(monkeypatch):
    from pyedge_training.tabnet import settings

    paper = settings.PRESETS["milk"]
    brief = replace(paper, denoiser=replace(paper.denoiser, batches=200))
    monkeypatch.setitem(settings.PRESETS, "milk", brief)
    model = fit(tankers(2000, 0), preset="milk", diffusion=None, epochs=8).to_sensor().model
    assert model.base.gates["auto"].passed and int8_layers(model.graph)
    assert any("accepted; used" in line for line in model.base.history)


def test_a_search_runs_and_equal_seeds_give_equal_models():
    rows = tankers(1000, 0)
    first, second = fit(rows, epochs=1), fit(rows, epochs=1, tune=1)  # trial 1 is the default
    assert first.to_sensor().model.graph.plan == second.to_sensor().model.graph.plan


def test_spectra_are_screened_through_their_components():
    rows = simulated.frame(300, seed=0)
    x, y = rows.drop(columns=["sample", *simulated.TARGETS]), rows[simulated.TARGETS[0]]
    y = y > y.quantile(0.8)
    model = TabNetClassifier(blend=False, epochs=6).fit(x[:200], y[:200])
    assert average_precision_score(y[200:], model.predict_proba(x[200:])[:, 1]) > 0.8
    np.testing.assert_allclose(model.explain(x[:3]).sum(axis=1), 1, atol=1e-3)


def test_the_gate_sees_each_kind_of_harm(sensor, production):
    model, rows = sensor.model, production.iloc[:4000]
    x, y = model.schema.align(rows), (rows[TARGET] == "fail").to_numpy(float)
    gate = Validation(model.graph, x, model.rmse, model.summaries["target.spread"], y)

    def broken(values):
        return (np.array(gate.differences(values)) > gate.limits).tolist()[1:]

    lower = named(OUTPUT, bias=model.graph.tensor(OUTPUT, "bias") - 0.7)
    is_flagged, reordered = gate.expected >= sensor.threshold, gate.expected.copy()
    reordered[is_flagged] = reordered[is_flagged][::-1]
    assert gate.limits[1:] == (0.005, 0.005, 0.01)
    assert broken(gate.expected) == [False, False, False]
    assert broken(model.graph.with_tensors(lower).evaluate(x)) == [False, True, True]
    assert broken(reordered) == [True, False, False]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recall": 90}, "Give a share"),
        ({"recall": 0.9, "costs": "5:1"}, "Give one of them"),
        ({"costs": "dear"}, "not a number"),
        ({"prevalence": 1100}, "not a share"),
        ({"rule": "Fat > 0"}, "--diffusion is off"),
        ({"diffusion": "maybe"}, "auto, on, off"),
        ({"select": 9}, "from 1 to 8"),
        ({"preset": "corn"}, "no preset"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(pyedge.InputError, match=cause):
        fit(tankers(500, 0), **options)


def test_text_inputs_alone_are_learned_and_noise_is_called_noise():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"farm": random.choice([*"abcd"], 800), "shift": random.choice([*"xy"], 800)})
    y = random.random(800) < np.where((x["farm"] == "a") & (x["shift"] == "y"), 0.6, 0.01)
    model = TabNetClassifier(blend=False, diffusion="off", epochs=2, recall=0.8)
    assert model.fit(x, y).score(x, y) > 0.9 and not model.notes_
    assert "no better than chance" in model.fit(x, random.permutation(y)).notes_[0]


def test_a_mostly_empty_input_is_named():
    rows = tankers(500, 0)
    with pytest.raises(pyedge.InputError, match="RD is mostly empty"):
        fit(rows.assign(RD=rows["RD"][:20]))


def test_too_few_events_are_refused():
    with pytest.raises(pyedge.InputError, match=r"only \d different samples .* stability = fail"):
        fit(tankers(100, 0))


def test_a_stream_gives_the_same_flags_and_intervals(sensor, production):
    rows, stream = production.iloc[:60], sensor.stream()
    expected = sensor.assess(rows)
    pushed = [stream.push(float(time), row) for time, row in rows.iterrows()]
    assert [reading.flag for reading in pushed] == expected.flag.tolist() != [False] * 60
    np.testing.assert_allclose([r.lower for r in pushed], expected.lower, rtol=1e-3)
