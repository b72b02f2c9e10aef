import json

import numpy as np
import pandas as pd
import pytest

import pyedge
import simulated

BOUNDS = {"speed": (16, 34), "temperature": (145, 205), "fan": (45, 85)}
NOW = {"speed": 18.0, "temperature": 190.0, "fan": 75.0, "humidity": 50.0, "wetness": 45.0}
NOW |= {"cloth_temperature": 96.0, "fabric": "nylon"}
JOB = {"minimise": "energy", "vary": BOUNDS, "follow": ["cloth_temperature"]}


def true_optimum(most_moisture):
    axes = np.meshgrid(*(np.linspace(*span, 81) for span in BOUNDS.values()))
    grid = pd.DataFrame(NOW | {name: a.ravel() for name, a in zip(BOUNDS, axes, strict=True)})
    energy, moisture = simulated.dryer_truth(grid).T
    return energy[moisture <= most_moisture].min()


def truth_at(advice):
    return simulated.dryer_truth(pd.DataFrame([NOW | advice.settings]))[0]


@pytest.mark.parametrize("most", [6.0, 10.0])
def test_it_finds_a_simulated_dryers_least_energy_within_3_percent(dryer, most):
    job = {**JOB, "keep": {"moisture": (None, most)}}
    energy, moisture = truth_at(dryer.to_sensor().optimise(NOW, **job, margin=False))
    assert energy == pytest.approx(true_optimum(most), rel=0.03) and moisture < most + 0.2
    energy, moisture = truth_at(dryer.to_sensor().optimise(NOW, **job))
    assert energy < 1.06 * true_optimum(most) and moisture <= most


def test_an_impossible_specification_is_called_so(dryer):
    advice = dryer.to_sensor().optimise(NOW, **JOB, keep={"moisture": (0, 1)})
    assert not advice.feasible and not advice.settings and advice.predicted is None
    assert advice.verdict.startswith("No feasible setting") and "moisture" in advice.verdict


def test_it_stays_where_the_model_has_been(dryer):
    sensor = dryer.to_sensor()
    advice = sensor.optimise(NOW, minimise="energy", vary={"speed": (0, 500)}, follow=JOB["follow"])
    assert 34 < advice.settings["speed"] <= 35 and "knows speed only" in advice.notes[0]
    assert not sensor.optimise(NOW, minimise="energy", vary={"speed": (60, 70)}).feasible
    assert not sensor.optimise(NOW | {"humidity": 400}, **JOB).feasible


def test_a_held_input_that_follows_the_settings_is_named_and_limits_them(dryer):
    advice = dryer.to_sensor().optimise(NOW, minimise="energy", vary=["temperature"])
    assert len(advice.notes) == 1 and "cloth_temperature is held" in advice.notes[0]
    assert advice.settings["temperature"] > 170


def test_a_category_can_be_a_setting(dryer):
    advice = dryer.to_sensor().optimise(NOW, maximise="Energy", vary=["fabric"])
    assert advice.settings == {"fabric": "polyester"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"vary": ["sped"]}, "no input 'sped'"),
        ({"vary": {"speed": (30, 20)}}, "low and then high"),
        ({"vary": {"speed": 20}}, r"must be \(low, high\)"),
        ({"vary": []}, "at least one setting"),
        ({"maximise": "moisture"}, "one target"),
        ({"keep": {"speed": (1, 2)}}, "no target 'speed'"),
    ],
)
def test_a_bad_request_is_named(dryer, change, complaint):
    with pytest.raises(pyedge.InputError, match=complaint):
        dryer.to_sensor().optimise(NOW, **JOB | change)


def test_the_command_gives_the_same_advice(dryer, run):
    dryer.to_sensor().save("a.pyedge")
    pd.DataFrame([NOW | {"fan": 50}, NOW]).to_csv("now.csv", index=False)
    command = ["optimise", "a.pyedge", "now.csv", "--minimise", "energy", "--vary", "speed=16:"]
    status, out, _ = run(*command, "--vary", "fan", "--keep", "moisture=:8", "--json")
    vary, keep = {"speed": (16, None), "fan": None}, {"moisture": (None, 8)}
    expected = dryer.to_sensor().optimise(NOW, minimise="energy", vary=vary, keep=keep)
    assert status == 0 and json.loads(out)["settings"] == expected.settings
    assert "Advised" in run(*command)[1]
    assert "No feasible setting" in run(*command, "--keep", "moisture=:0")[1]
    assert run(*command, "--keep", "moisture<8")[0] == 2
