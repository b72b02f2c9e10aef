"""CPU time of the reader against `pandas.read_csv`, and peak memory when reading in chunks.

python benchmarks/reading.py [--rows 2000000] [--repeats 3]
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from pyedge.files import ReadOptions, read_chunks, read_table

BLOCK_ROWS = 20_000


def write_log(path: Path, rows: int, *, dated: bool) -> None:
    """A time column and eight signals. One block of values repeats, to keep this quick."""
    values = np.random.default_rng(0).normal(50, 10, (BLOCK_ROWS, 8))
    block = [",".join(f"{value:.6g}" for value in row) for row in values]
    with path.open("w") as file:
        file.write("time," + ",".join(f"u{n}" for n in range(8)) + "\n")
        for start in range(0, rows, BLOCK_ROWS):
            steps = np.arange(start, min(start + BLOCK_ROWS, rows))
            times = (np.datetime64("2024-01-01T00:00:00") + steps if dated else steps).astype(str)
            file.writelines(f"{t},{row}\n" for t, row in zip(times.tolist(), block, strict=False))


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(name: str, ours: Callable[[], object], peer: Callable[[], object], runs: int) -> None:
    ours_s, peer_s = np.min([(cpu_seconds(ours), cpu_seconds(peer)) for _ in range(runs)], axis=0)
    print(f"{name:26} {ours_s:5.2f} s, pandas {peer_s:5.2f} s, ratio {ours_s / peer_s:.2f}")


def stream(path: Path) -> None:
    seconds = cpu_seconds(lambda: sum(1 for _ in read_chunks([path], ReadOptions(time="time"))))
    # Unlike ru_maxrss, this does not inherit the parent's peak.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print(f"{path.stat().st_size / 2**20:.0f} MB in chunks: {seconds:.2f} s, peak {peak:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    timed = ReadOptions(time="time")
    with tempfile.TemporaryDirectory() as folder:
        steps, dates = Path(folder, "steps.csv"), Path(folder, "dates.csv")
        write_log(steps, arguments.rows, dated=False)
        write_log(dates, arguments.rows, dated=True)
        cases = {
            "numbers": (lambda: read_table([steps]), lambda: pd.read_csv(steps)),
            "numbers, --time": (lambda: read_table([steps], timed), lambda: pd.read_csv(steps)),
            "dates as text": (lambda: read_table([dates]), lambda: pd.read_csv(dates)),
            "dates, --time/parse_dates": (
                lambda: read_table([dates], timed),
                lambda: pd.read_csv(dates, parse_dates=["time"]),
            ),
        }
        for name, (ours, peer) in cases.items():
            compare(name, ours, peer, arguments.repeats)
        child = multiprocessing.get_context("spawn").Process(target=stream, args=(dates,))
        child.start()
        child.join()


if __name__ == "__main__":
    main()
