import hashlib
import io
import json
import os
import zipfile

import numpy as np
import pytest

import pyedge
from fuzzing import RELEASED, load_and_use, seed_models
from pyedge.graph import Graph
from pyedge.model_file import pack, unpack
from simulated import spectra

X = spectra(5, seed=5)[0]


def entries_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(sensor, path, name, change, sealed=False):
    entries = entries_of(pack(sensor.model))
    entries[name] = change(entries[name])
    if sealed:
        sums = json.loads(entries["checksums.json"]) | {
            name: hashlib.sha256(entries[name]).hexdigest()
        }
        entries["checksums.json"] = json.dumps(sums)
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)
    return path


def test_a_saved_model_comes_back_byte_for_byte(blend, tmp_path):
    sensor = blend.to_sensor().recalibrate(*spectra(10, 1, new=True)).sensor
    sensor.save(tmp_path / "a.pyedge")
    loaded = pyedge.load(tmp_path / "a.pyedge")
    assert loaded.model.schema == sensor.model.schema
    np.testing.assert_array_equal(loaded.predict(X), sensor.predict(X))
    assert pack(loaded.model) == (tmp_path / "a.pyedge").read_bytes()


def test_recalibration_leaves_the_base_untouched(blend):
    sensor = blend.to_sensor()
    before = entries_of(pack(sensor.model))
    after = entries_of(pack(sensor.recalibrate(*spectra(10, 1, new=True)).sensor.model))
    assert all(
        after[name] == before[name] for name in before if name.startswith(("base", "manifest"))
    )


@pytest.mark.usefixtures("instruction_set")
def test_a_file_gives_its_answers_on_every_instruction_set(network, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("PYEDGE_ISA")
        network.to_sensor().save(tmp_path / "a.pyedge")
    found = pyedge.load(tmp_path / "a.pyedge").predict(X)
    assert (np.abs(found - network.predict(X)) < 0.05 * network.to_sensor().model.rmse).all()


def test_seeded_damage_is_refused_or_changes_nothing(pls):
    content, random = pack(pls.to_sensor().model), np.random.default_rng(0)
    places = np.r_[
        0:120, len(content) - 700 : len(content), random.integers(len(content), size=100)
    ]
    for at in places:
        with pytest.raises(pyedge.ModelFileError, match="damaged"):
            unpack(content[:at], "cut")
        try:
            model = unpack(content[:at] + bytes([content[at] ^ 255]) + content[at + 1 :], "a")[0]
        except pyedge.ModelFileError:
            continue
        assert pack(model) == content


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("manifest.json", lambda b: b.replace(b'version": ', b'version": 9'), "newer.*Upgrade"),
        ("manifest.json", lambda b: b.replace(b"sugar", b"salt"), "manifest.json does not match"),
        ("base/graph.plan", lambda b: b[:-1] + b"\1", "graph.plan does not match"),
    ],
)
def test_an_altered_or_newer_file_is_named(pls, tmp_path, name, change, complaint):
    with pytest.raises(pyedge.ModelFileError, match=complaint):
        pyedge.load(rewritten(pls.to_sensor(), tmp_path / "a.pyedge", name, change))


def test_wrong_known_answers_stop_the_load(pls, tmp_path):
    def shifted(plan):
        known = Graph.from_plan(plan)
        return known.with_tensors({"outputs": known.tensors["outputs"] + 1}).plan

    path = rewritten(pls.to_sensor(), tmp_path / "a.pyedge", "known_answers.plan", shifted, True)
    with pytest.raises(pyedge.ModelFileError, match="recorded answers"):
        pyedge.load(path)


def test_mutated_parts_behind_valid_checksums_are_refused_or_usable(tmp_path):
    random, used = np.random.default_rng(0), []
    for seed in seed_models().values():
        assert load_and_use(seed, tmp_path)
        for _ in range(150):
            mutated = bytearray(seed)
            mutated[random.integers(1, len(seed))] = random.choice(list(b'\0\1\xff"-09e['))
            used.append(load_and_use(bytes(mutated), tmp_path))
    assert 0.1 < np.mean(used) < 0.9


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.pyedge")), ids=lambda path: path.stem)
def test_released_files_open_whole(path):
    sensor, rows = pyedge.load(path), np.load(path.with_suffix(".npz"))
    assert len(sensor.model.calibration.ledger) > 0
    assert (
        np.abs(sensor.predict(rows["inputs"]) - rows["values"]) < 0.05 * sensor.model.rmse
    ).all()


def test_a_failed_write_leaves_the_old_file(pls, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.pyedge").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(pyedge.InputError, match="No space left"):
        pls.to_sensor().save(tmp_path / "a.pyedge")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.pyedge": b"old"}


def test_an_unknown_instruction_set_is_named(pls, tmp_path, monkeypatch):
    pls.to_sensor().save(tmp_path / "a.pyedge")
    monkeypatch.setenv("PYEDGE_ISA", "mmx")
    with pytest.raises(pyedge.InputError, match=r"PYEDGE_ISA is 'mmx'.*baseline"):
        pyedge.load(tmp_path / "a.pyedge")
