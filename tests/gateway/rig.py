"""Starting gateways and their peers on free loopback ports."""

import asyncio
import datetime
import http.client
import ipaddress
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pyedge.gateway.config_file import ConfigFile
from pyedge.gateway.running import serve

PATIENCE = 40  # seconds; only a failing test waits this long
USUAL = [12.0, 60.0, 400.0]

# A sensor whose inputs are registers 0 to 5, and whose outputs are 100 to 107.
MODBUS = """
[modbus.plc]
host = "127.0.0.1"
port = {port}

[sensors.mill]
model = "mill.pyedge"
period = {period}
{more}
[sensors.mill.inputs]
feed = {{ register = 0 }}
water = {{ register = 2 }}
current = {{ register = 4 }}

[sensors.mill.outputs]
brix = {{ register = 100 }}
brix_lower = {{ register = 102 }}
brix_upper = {{ register = 104 }}
status = {{ register = 106 }}
heartbeat = {{ register = 107 }}
"""
SENT = '[sensors.mill]\nmodel = "mill.pyedge"\n'


def mill_rows(count, seed, shift=0.0):
    """A simulated mill with no memory. `shift` is what a change in the cane adds to the value."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(count, 3))
    rows = pd.DataFrame(z * [2, 5, 30] + USUAL, columns=["feed", "water", "current"])
    return rows, pd.Series(
        15 + shift + z @ [1, -0.7, 0.3] + random.normal(0, 0.1, count), name="brix"
    )


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.01)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def program(name, package=None):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        pytest.skip(f"{name} is not installed (Debian's {package or name})")
    return path


class Api:
    address = token = ""

    def ask(self, method, path, body=None, headers=None, token=True):
        """The status, and the answer."""
        headers = ({"Authorization": f"Bearer {self.token}"} if token else {}) | (headers or {})
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(
            http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=PATIENCE)
        ) as connection:
            connection.request(method, path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(text) if is_json else text

    def get(self, path="", sensor="mill"):
        status, answer = self.ask("GET", f"/api/sensors/{sensor}{path}")
        assert status == 200, answer
        return answer

    def post(self, path, expect=200, sensor="mill", **body):
        status, answer = self.ask("POST", f"/api/sensors/{sensor}{path}", body)
        assert status == expect, answer
        return answer

    def settled(self, sensor="mill"):
        """The details, once every lab value has been tried."""
        return until(lambda: not (d := self.get("/details", sensor))["is_recalibrating"] and d)

    def teach(self, count=8, shift=3.0, seed=1):
        """Named readings, and lab values for them that lie `shift` above the model's."""
        rows, values = mill_rows(count, seed, shift)
        labs = []
        for place, value in enumerate(values):
            sample = f"s{seed}-{place}"
            self.post("/readings", inputs=rows.iloc[place].to_dict(), sample=sample)
            labs.append(self.post("/labs", sample=sample, values={"brix": value}, who="lab"))
        return labs

    def value(self):
        return self.post("/readings", inputs=USUAL)["values"]["brix"]


class InThread(Api):
    """A gateway that a test can look into."""

    def __init__(self, path, clock=None):
        self.gateway = self._error = None
        self._thread = threading.Thread(target=self._run, args=[ConfigFile.read(path), clock])
        self._thread.start()
        until(lambda: self.gateway or not self._thread.is_alive())
        self._raise()
        self.token = self.gateway.config.token_path.read_text().strip()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def latest(self, sensor="mill"):
        return self.gateway.channels[sensor].latest

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(PATIENCE)
        assert not self._thread.is_alive()
        self._raise()

    def _raise(self):
        error, self._error = self._error, None
        if error:
            raise error

    def _run(self, config, clock):
        def ready(gateway, address):
            self.address, self.gateway = address, gateway
            return []

        async def main():
            self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
            await serve(config, self._stop, clock, ready)

        try:
            asyncio.run(main())
        except BaseException as error:
            self._error = error


class InProcess(Api):
    """`pyedge serve`, as a user starts it."""

    def __init__(self, path, prefix=(), **options):
        command = [*prefix, sys.executable, "-m", "pyedge", "serve", path]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
        self.lines = []
        self._reader = threading.Thread(target=lambda: self.lines.extend(self.process.stderr))
        self._reader.start()
        self._path = path

    def ready(self):
        until(lambda: self.logged("started") or not self._reader.is_alive())
        assert self.logged("started"), self.lines
        self.address = self.logged("listening")[0]["address"]
        self.token = ConfigFile.read(self._path).token_path.read_text().strip()
        return self

    def logged(self, event):
        return [json.loads(line) for line in self.lines[:] if f'"event": "{event}"' in line]

    def stop(self, number=15):
        self.process.send_signal(number)
        self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stderr.close()
        return self.process.returncode


class Server:
    """A peer's program, which can be stopped and started on one port."""

    def __init__(self, port, *command):
        self.port, self._command, self.process = port, list(map(str, command)), None

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        until(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self._command
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()


def mosquitto(folder, lines="allow_anonymous true"):
    port = free_port()
    # As root it would become another user, who may not read this folder.
    (folder / "mosquitto.conf").write_text(f"user root\nlistener {port} 127.0.0.1\n{lines}\n")
    return Server(port, program("mosquitto"), "-c", folder / "mosquitto.conf")


class Listener:
    """An MQTT client that keeps all that it hears, and comes back after the broker does."""

    def __init__(self, port, prepare=lambda client: None):
        import paho.mqtt.client as paho

        self.heard, self.is_subscribed = [], False
        client = self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_subscribe = lambda *_: setattr(self, "is_subscribed", True)
        client.on_message = lambda c, u, m: self.heard.append((m.topic, m.payload))
        client.reconnect_delay_set(0.02, 0.02)
        prepare(client)
        client.connect("127.0.0.1", port)
        client.loop_start()
        until(lambda: self.is_subscribed)

    def on(self, topic):
        return [json.loads(payload) for heard, payload in self.heard[:] if heard == topic]

    def send(self, topic, content, retain=False):
        payload = content if isinstance(content, str) else json.dumps(content)
        self.client.publish(topic, payload, 1, retain)

    def stop(self):
        self.client.disconnect()
        self.client.loop_stop()


def certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=broker"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    made = builder.add_extension(names, False).sign(key, hashes.SHA256())
    (folder / "cert.pem").write_bytes(made.public_bytes(pem))
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "key.pem").write_bytes(private)
