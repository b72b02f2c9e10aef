import resource
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from gateway import killing, rig
from gateway.rig import SENT, until
from pyedge.gateway.clock import Clock
from pyedge.gateway.store.database import FORMAT_VERSION

RELEASED = Path(__file__).with_name("released")


def test_no_acknowledged_lab_value_is_lost_to_a_kill(write):
    acknowledged, _ = killing.kill_repeatedly(write(killing.SENSOR, killing.STORE), 6)
    assert acknowledged > 5


def test_with_a_full_disk_values_go_on_and_lab_values_are_kept_or_refused(write, plc, later, run):
    path = write(plc.file(0.05), "keep_every = 0.05\nwrite_every = 0.1")
    running, kept = later(rig.InProcess(path)).ready(), []
    until(lambda: plc.get(106, ">H") == 2)

    def limit(size):
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (size, -1))

    def enter(number):
        entry = {"sampled_at": time.time(), "sample": str(number), "values": {"brix": 15}}
        status, _ = running.ask("POST", "/api/sensors/mill/labs", entry)
        kept.extend([str(number)] * (status == 200))
        return status

    limit(Path(f"{path.with_suffix('.db')}-wal").stat().st_size + 300_000)
    assert {enter(number) for number in range(30)} == {200, 507}
    limit(0)
    until(lambda: running.ask("GET", "/health")[0] == 503)
    beat = plc.get(107, ">H")
    until(lambda: plc.get(107, ">H") > beat + 5)
    assert plc.get(106, ">H") == 2
    limit(-1)
    assert enter(99) == 200
    until(lambda: running.ask("GET", "/health")[0] == 200)
    limit(0)
    running.stop(9)

    for _ in ("after a kill", "after a stop"):
        running = later(rig.InProcess(path, ["prlimit", "--fsize=0:unlimited"])).ready()
        assert [lab["sample"] for lab in running.get("/labs")][::-1] == kept
        until(lambda: running.get()["status"] == "good")  # noqa: B023
        assert enter(100) == 507
        limit(-1)
        assert enter(len(kept) + 100) == 200
        assert run("history", path)[0] == 0
        assert running.stop() == 0


def test_old_readings_give_way_to_a_lab_value_when_the_store_is_full(start):
    running = start(SENT + 'recalibration = "off"')
    store, result = running.gateway.store, running.value() and running.latest()
    store.readings.waiting.extend([("other", result)] * 4000)
    store.readings.flush()
    store.rows(f"PRAGMA max_page_count = {store.one('PRAGMA page_count')}")
    for number in range(40):
        running.post("/labs", sample=f"{number:0400}", values={"brix": 15})
    assert store.one("SELECT count(*) FROM readings") < 4000


def test_readings_are_a_ring_of_the_size_that_was_set(start):
    running = start(SENT, store="readings_mb = 0.2")
    store, result = running.gateway.store, running.value() and running.latest()
    for turn in range(20):
        store.readings.waiting.extend(
            ("mill", result._replace(time=turn + i / 1e3)) for i in range(1000)
        )
        store.readings.flush()
    assert store.one("PRAGMA page_count") * store.one("PRAGMA page_size") < 0.45e6
    assert 17 < store.readings.first_time("mill") < 19


@pytest.mark.parametrize("step", [-3600, 86400 * 400])
def test_a_clock_step_stops_nothing_and_mismatches_nothing(start, plc, tmp_path, line, step):
    line.to_sensor().save(tmp_path / "mill.pyedge")
    lead = [0]
    clock = Clock(lambda: time.time() + lead[0])
    text = plc.file(0.05, 'recalibration = "off"')
    running = start(text, clock)
    until(lambda: plc.get(106, ">H"))
    before = running.post("/labs", sampled_at=clock.wall(), values={"brix": 15.5})
    old = running.latest()._replace(time=time.time() + step - 600)  # as the new clock would have it
    running.gateway.store.readings.waiting.append(("mill", old))
    seen = set()
    plc.on_write = lambda *_: seen.add(plc.get(106, ">H"))

    lead[0] = step
    until(lambda: running.get("/history")[0]["action"] == "clock set")
    assert running.post("/labs", sampled_at=old.time, values={"brix": 15})["predicted"] is None
    beat = plc.get(107, ">H")
    until(lambda: plc.get(107, ">H") > beat + 3)
    assert running.post("/labs", sampled_at=clock.wall(), values={"brix": 15})["predicted"]
    until(lambda: plc.get(107, ">H") > beat + 6)
    assert seen == {1}  # still warming up, as before

    running.stop()
    running = start(text)
    assert running.get("/labs")[-1] == before | {
        "entered_at": pytest.approx(before["entered_at"], abs=1)
    }
    until(lambda: plc.get(106, ">H"))


def test_a_released_store_opens_whole(start, tmp_path, run):
    shutil.copy(RELEASED / "store1.db", tmp_path / "gateway.db")
    (tmp_path / "mill.pyedge").unlink()
    running = start(SENT)
    assert running.value() == pytest.approx(18, abs=0.3)
    labs = running.get("/labs")
    assert [lab["state"] for lab in labs] == ["live"] * 7 + ["corrected", "withdrawn"]
    assert all(abs(lab["values"]["brix"] - lab["predicted"]["brix"] - 3) < 0.5 for lab in labs)
    assert "shift lead  recalibration approved" in run("history", "gateway.toml")[1]
    assert running.gateway.store.readings.named("mill", "s1-3")[0].row.shape == (3,)

    running.post("/rollback")
    assert running.value() == pytest.approx(15, abs=0.1)
    running.teach(1, seed=2)
    assert running.settled()["proposal"]["labs"] == 8


def test_a_newer_foreign_or_damaged_store_is_refused_and_left_alone(write, run, tmp_path):
    path = shutil.copy(RELEASED / "store1.db", tmp_path / "gateway.db")
    for change, words in (
        (f"PRAGMA user_version = {FORMAT_VERSION + 1}", "Upgrade pyedge"),
        ("PRAGMA application_id = 7", "not a pyedge store"),
        (None, "Restore it"),
    ):
        with closing(sqlite3.connect(path)) as sql:
            sql.execute(change) if change else path.write_text("time,brix\n" * 99)
        content = path.read_bytes()
        status, _, err = run("history", write(SENT))
        assert (status, words in err, path.read_bytes()) == (2, True, content)
