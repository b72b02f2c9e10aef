import io
import sys

import numpy as np
import pandas as pd
import pytest

import pyedge
import simulated
from pyedge.handheld import Handheld, recalibrate_with_standards

FULL_SCALE = 65535
LAMP = 30000 + 15000 * np.sin(simulated.AXIS / 60)
NAMES = [f"{at:g}" for at in simulated.AXIS]


class Spectrometer:
    """Simulated: a lamp, a dark current and read noise."""

    def __init__(self, spectra, noise=1.0):
        self.spectra, self.noise, self.asked = {"dark": np.inf, "white": 0, **spectra}, noise, []
        self.random = np.random.default_rng(0)

    def __call__(self, name):
        self.asked.append(name)
        light = LAMP * 10.0 ** -self.spectra[name] + 900
        return np.minimum(light + self.random.normal(0, self.noise, (5, len(LAMP))), FULL_SCALE)


@pytest.fixture
def sensor(pls):
    return pls.to_sensor()


@pytest.fixture
def standards():
    x, y = simulated.spectra(8, 3, new=True)
    names = [f"std{i}" for i in range(8)]
    return dict(zip(names, x, strict=True)), dict(zip(names, y, strict=True))


def test_counts_become_the_absorbance_and_its_stated_noise_is_true(sensor):
    (x,), _ = simulated.spectra(1, 2)
    source = Spectrometer({"a": x}, noise=3)
    handheld = Handheld(sensor, source, FULL_SCALE)
    spectrum = handheld.spectrum("a")
    assert spectrum.fault == ""
    assert np.sqrt(np.mean((spectrum.absorbance - x) ** 2)) == pytest.approx(
        spectrum.noise, rel=0.3
    )
    reading = handheld.measure("a")
    np.testing.assert_allclose(reading.value, sensor.predict(x)[0], rtol=0.01)
    assert source.asked == ["dark", "white", "a", "a"]


def test_old_references_are_taken_again(sensor, monkeypatch):
    source = Spectrometer({"a": 1.0})
    handheld = Handheld(sensor, source, FULL_SCALE)
    for now in (0, 1700, 1900):
        monkeypatch.setattr("time.time", lambda now=now: now)
        handheld.measure("a")
    assert source.asked == ["dark", "white", "a", "a", "dark", "white", "a"]


@pytest.mark.parametrize(
    ("spectra", "noise", "status", "reason"),
    [
        ({"white": -0.3}, 1, "bad", "white reference saturates"),
        ({"white": 4.0}, 1, "bad", "hardly above"),
        ({"a": -0.3}, 1, "bad", "sample saturates"),
        ({"a": 7.0}, 1, "bad", "no brighter"),
        ({"a": np.nan}, 1, "bad", "missing"),
        ({"a": 1 + simulated.AXIS / 1e4}, 150, "uncertain", "replicates disagree"),
    ],
)
def test_a_faulty_scan_says_why(sensor, spectra, noise, status, reason):
    source = Spectrometer({"a": simulated.spectra(1, 2)[0][0], **spectra}, noise)
    reading = Handheld(sensor, source, FULL_SCALE).measure("a")
    assert (reading.status, reason in reading.reason) == (status, True)
    assert np.isnan(reading.value).all() == (status == "bad")


def test_pixels_may_run_backwards_on_another_grid_with_dead_ends(sensor):
    grid = np.arange(1400, 1050, -1.3)

    def source(name):
        absorbance = {"dark": np.inf, "white": 0}.get(name, grid / 1000)
        return 500 + 4e4 * 10.0**-absorbance * ((grid > 1090) & (grid < 1350))

    spectrum = Handheld(sensor, source, FULL_SCALE, wavelengths=grid).spectrum()
    np.testing.assert_allclose(spectrum.absorbance, simulated.AXIS / 1000, atol=1e-4)
    with pytest.raises(pyedge.InputError, match="wavelength of each pixel"):
        Handheld(sensor, source, FULL_SCALE).spectrum()


def test_the_guide_tries_again_and_leaves_out_what_keeps_failing(sensor, standards):
    source, said = Spectrometer({**standards[0], "std2": -1.0}), []
    handheld = Handheld(sensor, source, FULL_SCALE)
    result = recalibrate_with_standards(handheld, standards[1], said.append)
    assert (result.accepted, handheld.sensor is result.sensor) == (True, True)
    assert (source.asked.count("std2"), said[0]) == (3, "Standard 1 of 8: std0")
    assert "Left out std2, since the sample saturates" in str(result.report)
    later = simulated.spectra(50, 4, new=True)
    assert (
        simulated.error(result.sensor, *later).sum() < 0.5 * simulated.error(sensor, *later).sum()
    )


def test_the_commands_take_a_recording(run, sensor, standards):
    sensor.save("a.pyedge")
    source, names = (
        Spectrometer({**standards[0], "=glare": -1.0}),
        ["dark", "white", *standards[0], "=glare"],
    )
    rows = pd.concat(pd.DataFrame(source(n), [n.title()] * 5, NAMES) for n in names)
    rows.to_csv("raw.csv", index_label="what", sep=";", decimal=",")
    pd.DataFrame(standards[1], simulated.TARGETS).T.to_csv("standards.csv", index_label="name")
    scans = ("--scans", "raw.csv", "--full-scale", FULL_SCALE)
    status, out, err = run(
        "handheld", "recalibrate", "a.pyedge", "standards.csv", *scans, "-o", "b"
    )
    assert (status, "Recalibrated" in out) == (0, True), err
    found = pd.read_csv(io.StringIO(run("handheld", "measure", "b", *scans)[1]))
    assert found.iloc[-1][["sample", "status"]].tolist() == ["'=Glare", "bad"]
    np.testing.assert_allclose(found[simulated.TARGETS][:8], [*standards[1].values()], rtol=0.06)
    rows[5:].to_csv("raw.csv", index_label="what")
    assert "lacks its references" in run("handheld", "measure", "b", *scans)[2]


def test_the_commands_drive_a_scanner_program(run, tmp_path, monkeypatch, sensor):
    sensor.save("a.pyedge")
    (x,), _ = simulated.spectra(1, 2)
    for name in ("dark", "white", "sample"):
        counts = Spectrometer({"sample": x})(name)[0]
        pd.Series(counts, NAMES, name="counts").to_csv(name, index_label="wavelength")
    measure = ("handheld", "measure", "a.pyedge", "--full-scale", FULL_SCALE, "--scanner")
    monkeypatch.setattr(sys, "stdin", io.StringIO("pill\n\n\n\n\n"))
    status, _, err = run(*measure, "sh -c 'cat $PYEDGE_SCAN'", "--replicates", 2, "-o", "out.csv")
    assert (status, "Place the white reference" in err) == (0, True), err
    found = pd.read_csv("out.csv")
    np.testing.assert_allclose(found[simulated.TARGETS], sensor.predict(x), rtol=0.02)
    monkeypatch.setattr(sys, "stdin", io.StringIO("pill\n\n"))
    assert "the scanner failed" in run(*measure, "false")[2]
