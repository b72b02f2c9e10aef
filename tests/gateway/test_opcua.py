import json
import math
import shutil
import sys
import time
from pathlib import Path

import pytest

from gateway import rig
from gateway.rig import until
from pyedge.gateway.links.opcua import make_certificate
from pyedge.gateway.results import Status

FILE = """[opcua.dcs]
url = "opc.tcp://127.0.0.1:{port}"
server_certificate = "{folder}/server.der"
[sensors.mill]
model = "mill.pyedge"
period = 0.4
[sensors.mill.inputs]
feed = {{ node = "ns=1;s=feed" }}
water = {{ node = "ns=1;s=water" }}
current = {{ node = "ns=1;s=current" }}
[sensors.mill.outputs]
brix = [{{ node = "ns=1;s=brix" }}, {{ node = "ns=1;s=hundredths", scale = 0.01 }}]
status = [{{ node = "ns=1;s=status" }}, {{ node = "ns=1;s=word" }}]
heartbeat = {{ node = "ns=1;s=beat" }}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("opcua"), rig.free_port()
    make_certificate(folder / "server.der", folder / "server.pem", "urn:test:server")
    (folder / "code").touch()
    script = Path(__file__).with_name("opcua_server.py")
    server = rig.Server(port, sys.executable, "-P", script, port, folder).start()
    server.folder, server.file = folder, FILE.format(port=port, folder=folder)
    server.outputs = lambda: json.loads((folder / "outputs.json").read_text())
    until((folder / "outputs.json").exists)
    yield server
    server.stop()


def test_check_names_the_lines_of_a_stranger_and_of_wrong_nodes(server, write, run, tmp_path):
    status, _, err = run("serve", "--check", write(server.file))
    assert status == 2
    assert "line 1: opcua.dcs" in err and "BadCertificateUntrusted" in err
    assert "gateway-opcua.der" in err
    assert (tmp_path / "gateway-opcua-key.pem").stat().st_mode & 0o077 == 0

    shutil.copy(tmp_path / "gateway-opcua.der", server.folder / "trusted.der")
    status, out, _ = run("serve", "--check", write(server.file))
    assert (status, "water = 60" in out) == (0, True)
    wrong = server.file.replace("s=water", "s=wasser").replace("s=beat", "s=water")
    status, _, err = run("serve", "--check", write(wrong))
    assert "line 9: sensors.mill.inputs.water: the server marks it BadNodeIdUnknown" in err
    assert "line 14: sensors.mill.outputs.heartbeat: the server does not let" in err

    for text in (
        server.file.replace(f"{server.folder}/server.der", "gateway-opcua.der"),
        server.file.replace("server_certificate", 'security = "none"\n#'),
    ):
        assert "line 1: opcua.dcs: no " in run("serve", "--check", write(text))[2]
    assert server.outputs()["beat"] == 0


def test_encrypted_reads_and_writes_follow_status_codes_and_outlast_a_restart(
    server, start, tmp_path
):
    running = start(server.file)
    shutil.copy(tmp_path / "gateway-opcua.der", server.folder / "trusted.der")

    def outputs(word):
        return until(lambda: (found := server.outputs())["word"] == word and found)

    good = outputs("good")
    assert (good["status"], good["brix"]) == (2, pytest.approx(15, abs=0.1))
    assert good["hundredths"] == round(100 * good["brix"]) and good["beat"] > 0
    for code, word in (
        ("UncertainSensorNotAccurate", "uncertain"),
        ("UncertainLastUsableValue", "bad"),
        ("Good", "good"),
        ("BadSensorFailure", "bad"),
    ):
        (server.folder / "code").write_text(code)
        outputs(word)
        assert running.latest().reason == f"feed: the server marks it {code}" * (code != "Good")
    until(lambda: math.isnan(server.outputs()["brix"]))
    (server.folder / "code").write_text("Good")
    outputs("good")

    server.stop()
    since = time.time()
    bad = until(lambda: (result := running.latest()).status == Status.BAD and result)
    assert bad.time - since < 3 * 0.4
    (server.folder / "outputs.json").write_text('{"word": ""}')
    server.start()
    until(lambda: server.outputs()["word"] == "good", 10)
