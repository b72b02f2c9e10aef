import json
import shutil

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import pyedge
from gateway import rig
from pyedge.fleet.connection import Fleet
from pyedge.fleet.messages import message_id
from pyedge.fleet.signing import new_release_number, sign

CONFIG = """name = "{name}"
[mqtt]
host = "127.0.0.1"
port = {port}
[http]
port = 0
[fleet]
trusted_keys = [{keys}]
probation = {probation}
[sensors.mill]
model = "../mill.pyedge"
recalibration = "{recalibration}"
"""


@pytest.fixture
def config(tmp_path, broker, key, mill_file):
    shutil.copy(mill_file, tmp_path)

    def config(name, keys='"../fleet.pub"', probation=0.3, recalibration="automatic"):
        path = tmp_path / name / "gateway.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(CONFIG.format(port=broker.port, **locals()))
        return path

    return config


@pytest.fixture
def fleet(broker):
    with Fleet("mill", f"mqtt://127.0.0.1:{broker.port}") as fleet:
        yield fleet


@pytest.fixture
def command(run, broker):
    address = f"mqtt://127.0.0.1:{broker.port}"
    return lambda *words: run("fleet", *words, "--fleet", "mill", "--broker", address)


def reports(fleet, names, **wanted):
    def agrees():
        found = [fleet.statuses.get(name) for name in names]
        return all(s and wanted.items() <= vars(s).items() for s in found)

    assert fleet.wait_until(agrees, 2 * rig.PATIENCE), fleet.statuses


def usual(path):
    return pytest.approx(float(pyedge.load(path).predict(rig.USUAL)[0, 0]), abs=1e-4)


def test_twenty_gateways_get_a_model_and_all_refuse_a_tampered_one(
    config, later, fleet, command, key, models
):
    names = [f"g{number:02}" for number in range(20)]
    gateways = {name: later(rig.InProcess(config(name))) for name in names}
    reports(fleet, names, state="own model")
    gateways["g05"].ready().teach(shift=3)
    rig.until(lambda: gateways["g05"].value() > 17.5)
    gateways["g13"].ready().stop()
    assert fleet.wait_until(lambda: "g13" not in fleet.online, rig.PATIENCE)

    status, out, err = command("push", models["second"], "--key", "fleet.key")
    assert status == 0, out + err
    assert "Trying it on g00, g01." in out
    assert "to be updated when back: g13." in out
    known = json.loads(command("status", "--json")[1])
    release = known["g00"]["release"]
    assert [n for n in names if (known[n]["release"], known[n]["online"]) != (release, True)] == [
        "g13"
    ]
    gateways["g13"] = later(rig.InProcess(config("g13")))
    reports(fleet, names, state="running", release=release)

    tampered = bytearray(sign(models["third"].read_bytes(), key, "mill", release + 1))
    tampered[len(tampered) // 2] ^= 1
    fleet.send(bytes(tampered))
    reports(fleet, names, refused=message_id(tampered), state="running", release=release)
    assert all("altered" in status.refusal for status in fleet.statuses.values())
    values = {name: gateway.ready().value() for name, gateway in gateways.items()}
    assert values.pop("g05") == pytest.approx(18, abs=0.3)  # with its own lab values
    assert fleet.statuses["g05"].lab_values == 8
    assert list(values.values()) == [usual(models["second"])] * 19
    assert usual(models["second"]) != pyedge.load(models["third"]).predict(rig.USUAL)[0, 0]
    for gateway in gateways.values():
        gateway.process.terminate()  # together, which is quicker


def test_old_foreign_and_misdirected_releases_are_refused_after_a_restart_too(
    config, later, fleet, key, models
):
    gateway = later(rig.InThread(config("a")))
    second, third = models["second"].read_bytes(), models["third"].read_bytes()
    fleet.send(sign(second, key, "mill", 10))
    reports(fleet, ["a"], state="running", release=10)
    gateway.stop()
    gateway = later(rig.InThread(config("a")))
    for content, complaint in [
        (sign(third, key, "mill", 9), "older than 10"),
        (sign(third, Ed25519PrivateKey.generate(), "mill", 11), "not from a trusted key"),
        (sign(third, key, "dryer", 11), "another fleet or device"),
        (sign(third, key, "mill", 11, ["b"]), "another fleet or device"),
        (third, "not signed"),
        (b"hello", "no model"),
    ]:
        fleet.send(content)
        reports(fleet, ["a"], refused=message_id(content), release=10)
        assert complaint in fleet.statuses["a"].refusal
    assert gateway.value() == usual(models["second"])


def test_updates_are_off_without_a_trusted_key(
    config, later, fleet, command, key, models, mill_file
):
    off = later(rig.InThread(config("a", keys="")))
    reports(fleet, ["a"], state="updates off")
    assert command("push", models["high"], "--key", "fleet.key")[0] == 2
    later(rig.InThread(config("b")))
    fleet.send(sign(models["high"].read_bytes(), key, "mill", 1))
    reports(fleet, ["b"], state="running")
    assert off.value() == usual(mill_file)
    assert "updates off" in command("status")[1]


def test_a_canary_whose_lab_values_disagree_stops_the_rollout(
    config, later, fleet, command, models, mill_file
):
    gateways = [later(rig.InThread(config(name, recalibration="off"))) for name in "ab"]
    gateways[0].teach(shift=0)
    reports(fleet, "ab", state="own model")
    status, out, _ = command("push", models["high"], "--key", "fleet.key")
    assert (status, "a: rejected: its RMSE for brix" in out, "Stopped" in out) == (1, True, True)
    assert [gateway.value() for gateway in gateways] == [usual(mill_file)] * 2
    assert fleet.statuses["b"].release == 0
    assert command("push", models["second"], "--key", "fleet.key", "--device", "b")[0] == 0
    assert [gateway.value() for gateway in gateways] == [usual(mill_file), usual(models["second"])]


def test_a_device_goes_back_by_itself_even_across_a_restart(
    config, later, fleet, key, models, mill_file
):
    gateway = later(rig.InThread(config("a", probation=600)))
    fleet.send(sign(models["elsewhere"].read_bytes(), key, "mill", new_release_number()))
    reports(fleet, ["a"], state="on probation")
    assert gateway.value() == usual(models["elsewhere"])
    gateway.stop()
    gateway = later(rig.InThread(config("a", probation=2)))
    rig.until(lambda: gateway.value() == usual(mill_file))
    reports(fleet, ["a"], state="rolled back")
    assert "it doubts 100% of this device's readings" in fleet.statuses["a"].reason


def test_a_broker_that_is_away_or_refuses_is_named(run, tmp_path, later):
    closed = later(rig.mosquitto(tmp_path, "allow_anonymous false").start())
    for address, complaint in [
        (f"mqtt://127.0.0.1:{closed.port}", "Not authorized"),
        (f"127.0.0.1:{closed.port}", "no encrypted connection"),
        (f"mqtt://me:secret@127.0.0.1:{closed.port}", "PYEDGE_BROKER_PASSWORD"),
    ]:
        status, _, err = run("fleet", "status", "--fleet", "mill", "--broker", address)
        assert (status, complaint in err, "secret" in err) == (2, True, False), err
