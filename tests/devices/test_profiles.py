import re

import numpy as np
import pytest

import pyedge
import simulated
from pyedge_export.devices import profile_names, read_profile

OWN = 'instruction_set = "armv7"\nbackends = ["native"]\ninterface = "c"\nmemory_mb = 0.25\n'


def test_the_profiles_are_valid_and_answer_to_their_short_names():
    assert profile_names() == ["arm64-gateway", "armv7-gateway", "handheld", "x86-64-gateway"]
    found = [read_profile(name).name for name in ("ARM64", "armv7", "handheld", "x86_64 gateway")]
    assert found == profile_names()


def test_an_export_holds_only_what_its_device_runs(run, network):
    network.to_sensor().save("a.pyedge")
    status, out, _ = run("export", "a.pyedge", "--device", "armv7-gateway", "-o", "out")
    assert (status, "of 32 MB" in out) == (0, True)
    x, _ = simulated.spectra(3, 5)
    sensor = pyedge.load("out/model.pyedge", "litert")
    assert list(sensor.model.base.backbones) == ["network.tflite"]
    assert (np.abs(sensor.predict(x) - network.predict(x)) < sensor.model.rmse).all()
    with pytest.raises(pyedge.InputError, match="device without onnxruntime"):
        pyedge.load("out/model.pyedge", "onnxruntime")


def test_a_model_that_does_not_fit_is_refused_with_the_excess(run, tmp_path, network):
    network.to_sensor().save("a.pyedge")
    (tmp_path / "probe.toml").write_text(OWN)
    status, _, err = run("export", "a.pyedge", "--device", "probe.toml", "-o", "out")
    assert (status, (tmp_path / "out").exists()) == (2, False)
    needed, over = map(float, re.search(r"needs (\S+) MB on probe.* is (\S+) MB", err).groups())
    assert needed - over == pytest.approx(0.25, abs=0.011)
    (tmp_path / "probe.toml").write_text(OWN.replace("0.25", str(needed + 0.01)))
    assert run("export", "a.pyedge", "--device", "probe.toml", "-o", "out")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("memory_mb", "memory", "must set exactly"),
        ("0.25", '"8 MB"', "positive number"),
        ("armv7", "mips", "set instruction_set"),
        ('"native"', '"native", "onnxruntime"', "c on armv7 can run native"),
        (" = ", ": ", "TOML"),
    ],
)
def test_a_faulty_profile_is_named(tmp_path, old, new, complaint):
    (tmp_path / "p.toml").write_text(OWN.replace(old, new))
    with pytest.raises(pyedge.InputError, match=complaint):
        read_profile(str(tmp_path / "p.toml"))
