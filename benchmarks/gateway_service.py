"""The gateway under load, over a million cycles, alone, and through 200 kills. Linux only.

The PLC is simulated by tests/gateway/plc.py, on loopback and another core. So is all data.
"""

import argparse
import multiprocessing
import os
import random
import re
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gateway import killing, rig
from gateway.plc import Plc

SIGNALS, OUTPUTS = 9, 20_000  # the outputs' first register
ORIGIN = 1.7e9
SPEEDS = np.random.default_rng(0).uniform(0.2, 3, (3, SIGNALS))
*OTHER_CORES, CORE = sorted(os.sched_getaffinity(0))
_KEPT = 1 << 21


def signals_at(seconds: np.ndarray) -> np.ndarray:
    return 50 + np.sin(np.multiply.outer(seconds, SPEEDS)).sum(axis=-2)


def value_at(seconds: np.ndarray, worn: bool = False) -> np.ndarray:
    a, b = signals_at(seconds - 0.3)[..., 0] - 50, signals_at(seconds - 1)[..., 1] - 50
    return 15 + (1 + 0.6 * worn) * a + np.tanh(b) + worn


def model_file(cache: Path) -> Path:
    """A ResNet of the paper's size, 9 signals by 21 readings, with its linear member."""
    if not (path := cache / "resnet.pyedge").exists():
        import pandas as pd

        from pyedge_training import ResNetRegressor

        seconds, noise = np.arange(4000) / 10, np.random.default_rng(0).normal
        rows = pd.DataFrame(signals_at(seconds) + noise(0, 0.02, (4000, SIGNALS))).add_prefix("x")
        labs = np.where(np.arange(4000) % 10, np.nan, value_at(seconds) + noise(0, 0.1, 4000))
        rows["time"] = pd.to_datetime(ORIGIN + seconds, unit="s", utc=True)
        estimator = ResNetRegressor(window=21, epochs=20)
        estimator.fit(rows, pd.Series(labs, name="y"), time="time").to_sensor().save(path)
    return path


class Plant(Plc):
    """In a process of its own. It times each sensor from the read of its inputs to its outputs."""

    def __init__(self, sensors: int) -> None:
        super().__init__()
        self.port, self.read_at = rig.free_port(), [0.0] * sensors
        self.writes = np.frombuffer(multiprocessing.RawArray("q", sensors), np.int64)
        self.latencies = np.frombuffer(multiprocessing.RawArray("d", _KEPT))  # a ring
        self.timed = multiprocessing.RawValue("q")
        multiprocessing.get_context("fork").Process(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        os.sched_setaffinity(0, OTHER_CORES)
        self.start()
        threading.Event().wait()

    def answer(self, request: bytes) -> bytes:
        now, (first, count) = time.perf_counter(), struct.unpack_from(">HH", request, 1)
        if request[0] == 3:
            row = signals_at(np.float64(time.time() - ORIGIN)).astype(">f4").tobytes()
            for sensor in range(first // (2 * SIGNALS), -(-(first + count) // (2 * SIGNALS))):
                self.memory[4 * SIGNALS * sensor : 4 * SIGNALS * (sensor + 1)] = row
                self.read_at[sensor] = now
        elif count >= 8:
            for sensor in range((first - OUTPUTS) // 8, (first - OUTPUTS + count) // 8):
                self.latencies[self.timed.value % _KEPT] = now - self.read_at[sensor]
                self.timed.value += 1
                self.writes[sensor] += 1
        self.requests.clear()
        return super().answer(request)


def start(folder: Path, model: Path, sensors: int, period: float) -> tuple[Plant, rig.InProcess]:
    plant = Plant(sensors)
    lines = ["[http]\nport = 0", f'[modbus.plc]\nhost = "127.0.0.1"\nport = {plant.port}']
    for n in range(sensors):
        lines.append(f'[sensors.s{n}]\nmodel = "{model}"\nperiod = {period}')
        lines.append('recalibration = "automatic"')
        lines += [f"inputs.x{i} = {{ register = {2 * (SIGNALS * n + i)} }}" for i in range(SIGNALS)]
        for name, at in {"y": 0, "y_lower": 2, "y_upper": 4, "status": 6, "heartbeat": 7}.items():
            lines.append(f"outputs.{name} = {{ register = {OUTPUTS + 8 * n + at} }}")
    (folder / "gateway.toml").write_text("\n".join(lines))
    running = rig.InProcess(folder / "gateway.toml", ["taskset", "-c", str(CORE)]).ready()
    os.sched_setaffinity(0, OTHER_CORES)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # so as not to delay the PLC
    return plant, running


def metric(text: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))


def megabytes(running: rig.InProcess, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{running.process.pid}/status").read_text()
    return int(status.partition(field + ":")[2].split()[0]) * 1024 / 1e6


def workers(running: rig.InProcess) -> list[str]:
    pid = running.process.pid
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def browse(running: rig.InProcess) -> None:
    """What an open page asks for."""
    running.ask("GET", "/api/sensors")
    running.get("", "s0")
    running.get("/details", "s0")
    running.get("/trend?seconds=28800", "s0")


def send_lab(running: rig.InProcess, sensor: str, ago: float) -> None:
    """For a kept reading, so that the value is that of its moment."""
    points = running.get(f"/trend?seconds={int(ago) + 1}", sensor)["points"]
    at = random.choice(points[len(points) // 2 :])[0]
    value = float(value_at(np.float64(at - ORIGIN), worn=True)) + random.gauss(0, 0.1)
    running.ask("POST", f"/api/sensors/{sensor}/labs", {"sampled_at": at, "values": {"y": value}})


def load(folder: Path, model: Path, sensors: int, seconds: float) -> None:
    """Lab values keep coming, so a recalibration is nearly always running, on the same core."""
    plant, running = start(folder, model, sensors, 0.1)
    try:
        time.sleep(5)
        before, scraped = running.ask("GET", "/metrics")[1], 0.0
        began, written, first = time.monotonic(), plant.writes.copy(), plant.timed.value
        while (passed := time.monotonic() - began) < seconds:
            for sensor in range(min(sensors, 6)):
                send_lab(running, f"s{sensor}", 4)
            browse(running)
            if passed > scraped + 15:
                _, scraped = running.ask("GET", "/metrics"), passed
            time.sleep(1)
        latencies = 1e3 * plant.latencies[np.arange(first, plant.timed.value) % _KEPT]
        writes = plant.writes - written
        (worker,) = workers(running)
        ticks = sum(map(int, Path(f"/proc/{worker}/stat").read_text().split()[13:15]))
        after, memory = running.ask("GET", "/metrics")[1], megabytes(running)
    finally:
        running.stop()

    def rise(name: str) -> float:
        return metric(after, name) - metric(before, name)

    p50, p99, p999, worst = np.percentile(latencies, [50, 99, 99.9, 100])
    in_time = [float(re.findall(r'le="0.01"} (\S+)', text)[0]) for text in (before, after)]
    print(f"{sensors} sensors at 10 Hz for {passed:.1f} s: {len(latencies):,} results")
    print(f"Missed cycles: {rise('pyedge_missed_cycles_total'):.0f}")
    print(f"Writes to the PLC for each sensor: {writes.min()} to {writes.max()}")
    print(f"At the PLC, ms: median {p50:.2f}, p99 {p99:.2f}, p99.9 {p999:.2f}, worst {worst:.1f}")
    share = (in_time[1] - in_time[0]) / rise("pyedge_latency_seconds_count")
    print(f"By the gateway's own histogram, within 10 ms: {share:.2%}")
    runs = rise("pyedge_recalibrations_total")
    taken = ticks / os.sysconf("SC_CLK_TCK") / passed
    print(f"Recalibrations: {runs:.0f}, with {taken:.0%} of the core")
    print(f"Swapped in: {len(running.logged('calibration in use'))}")
    print(f"Service: {rise('process_cpu_seconds_total') / passed:.0%} of the core, {memory:.0f} MB")


def memory(folder: Path, model: Path, sensors: int, cycles: int) -> None:
    """As fast as it will go. A cycle is one sensor's read, prediction and write."""
    plant, running = start(folder, model, sensors, sensors / 15_000)
    try:
        for tenth in range(1, 11):
            while plant.writes.sum() < cycles * tenth / 10:
                time.sleep(1)
                browse(running)
            print(f"{plant.writes.sum():,} cycles: {megabytes(running):.1f} MB", flush=True)
    finally:
        running.stop()


def alone(folder: Path, model: Path, seconds: float) -> None:
    """One sensor with its page open, and lab values that are recalibrated on."""
    _, running = start(folder, model, 1, 0.1)
    try:
        time.sleep(3)
        for _ in range(int(seconds)):
            send_lab(running, "s0", 2)
            browse(running)
            running.ask("GET", "/metrics")
            time.sleep(1)
        print(f"Service: {megabytes(running):.1f} MB, at most {megabytes(running, 'VmHWM'):.1f} MB")
        for worker in workers(running):
            peak = Path(f"/proc/{worker}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(f"Recalibration's own process: at most {int(peak) * 1024 / 1e6:.1f} MB")
    finally:
        running.stop()


def with_table_model(folder: Path) -> Path:
    from pyedge_training import PlsRegressor

    PlsRegressor().fit(*rig.mill_rows(200, 0)).to_sensor().save(folder / "mill.pyedge")
    return folder / "gateway.toml"


def writes(folder: Path, seconds: float) -> None:
    """What one sensor with default settings sends to the disk."""
    path, plc = with_table_model(folder), Plc().start()
    plc.put(0, ">3f", *rig.USUAL)
    path.write_text(rig.MODBUS.format(port=plc.port, period=1, more="") + "[http]\nport = 0")
    running = rig.InProcess(path).ready()

    def written() -> int:
        return int(
            Path(f"/proc/{running.process.pid}/io").read_text().split("write_bytes:")[1].split()[0]
        )

    before = written()
    time.sleep(seconds)
    print(f"{(written() - before) / 1e3:.0f} kB in {seconds:g} s")
    running.stop()


def kills(folder: Path, count: int, seed: int) -> None:
    path = with_table_model(folder)
    path.write_text(f"{killing.SENSOR}[http]\nport = 0\n[store]\n{killing.STORE}")
    acknowledged, actions = killing.kill_repeatedly(path, count, seed=seed)
    print(f"{count} kills: all {acknowledged} acknowledged lab values kept. Audit: {dict(actions)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["load", "memory", "alone", "writes", "kills"])
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--cycles", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the kills' moments")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/benchmarks"), help="for the model"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch), given.cache.absolute()
        {
            "load": lambda: load(folder, model_file(cache), given.sensors, given.seconds),
            "memory": lambda: memory(folder, model_file(cache), given.sensors, given.cycles),
            "alone": lambda: alone(folder, model_file(cache), given.seconds),
            "writes": lambda: writes(folder, given.seconds),
            "kills": lambda: kills(folder, given.kills, given.seed),
        }[given.part]()


if __name__ == "__main__":
    main()
