"""What a model costs on a device: python benchmarks/device_costs.py instructions|start MODEL...

`instructions` counts those of one reading on ARM, under qemu, after `make cross`. `start` times a
first answer here, from C and from Python, after `make wheel-test`.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import pyedge
from pyedge.timing import simulated_readings
from pyedge_export.devices import read_profile
from tasks import print_table

PROJECT = Path(__file__).parents[1]
ARM = {
    "armv7": ("arm-linux-gnueabihf", "qemu-arm", "cortex-a7", ("baseline", "neon")),
    "arm64": ("aarch64-linux-gnu", "qemu-aarch64", "cortex-a76", ("baseline", "neon", "dotprod")),
}
READINGS = 4
STARTS = 31

# Prints seconds and bytes beyond those of importing NumPy.
FIRST_ANSWER = """
import sys, time, numpy
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
row, before, start = numpy.fromfile(sys.argv[2], "f4"), peak(), time.perf_counter()
import pyedge
pyedge.load(sys.argv[1]).predict(row)
print(time.perf_counter() - start, peak() - before)
"""


def executed(command: list[object], kernels: str) -> int:
    """qemu logs each block's instructions when it translates it, and each time that it runs it."""
    with subprocess.Popen(
        [command[0], "-d", "in_asm,exec,nochain", *map(str, command[1:])],
        stderr=subprocess.PIPE,
        env=os.environ | {"PYEDGE_ISA": kernels},
    ) as process:
        sizes, total, latest = {}, 0, 0
        for line in process.stderr:
            if line.startswith(b"Trace"):
                if latest:
                    sizes[line], latest = latest, 0
                total += sizes[line]
            elif line.startswith(b"0x"):
                latest += 1
    assert process.returncode == 0, command
    return total


def count_instructions(models: list[Path], scratch: Path) -> None:
    table = [[model.stem] for model in models]
    for target, (triplet, qemu, cpu, kernel_sets) in ARM.items():
        library, program = PROJECT / f"build/cross/{target}/dist/libpyedge", scratch / target
        flags = [f"-I{library}/include", f"-L{library}/lib", f"-Wl,-rpath,{library}/lib"]
        source = PROJECT / "benchmarks/repeat_reading.c"
        subprocess.run([f"{triplet}-gcc", source, *flags, "-lpyedge", "-o", program], check=True)
        for model, row in zip(models, table, strict=True):
            simulated_readings(pyedge.load(model).model, READINGS).tofile(scratch / "rows")
            command = [qemu, "-cpu", cpu, "-L", f"/usr/{triplet}", program, model, scratch / "rows"]
            for kernels in kernel_sets:
                few, more = (executed([*command, n], kernels) for n in (1, 1 + READINGS))
                row.append(f"{(more - few) / READINGS / 1e3:,.1f}")
    names = [f"{target} {kernels}" for target, (*_, sets) in ARM.items() for kernels in sets]
    print_table(["Thousands of instructions", *names], table)


def time_starts(models: list[Path], scratch: Path) -> None:
    table = []
    for model in models:
        loaded = pyedge.load(model).model
        row = simulated_readings(loaded, 1)[0]
        row.tofile(scratch / "row")
        row.tofile(scratch / "scan", sep=",")
        example = [PROJECT / "build/wheel/libpyedge/bin/scan", model, scratch / "scan"]
        from_c, from_python = [], []
        for _ in range(STARTS):
            start = time.perf_counter()
            subprocess.run(example, check=True, stdout=subprocess.DEVNULL)
            from_c.append(time.perf_counter() - start)
            command = [
                PROJECT / "build/wheel/env/bin/python",
                "-Ic",
                FIRST_ANSWER,
                model,
                scratch / "row",
            ]
            from_python.append([*map(float, subprocess.check_output(command).split())])
        # A child's peak starts from its parent's, so a small program must be the parent.
        timed = subprocess.run(["/usr/bin/time", "-f%M", *example], capture_output=True, check=True)
        seconds, added = map(statistics.median, zip(*from_python, strict=True))
        figures = [1e3 * statistics.median(from_c), int(timed.stderr) * 1024 / 1e6]
        figures += [read_profile("handheld").needed_mb(loaded), 1e3 * seconds, added / 1e6]
        figures.append(read_profile("arm64").needed_mb(loaded))
        table.append([model.stem, *(f"{figure:.1f}" for figure in figures)])
    columns = ["ms", "MB", "MB charged"]
    print_table(["Model", *(f"{side}, {c}" for side in ("C", "Python") for c in columns)], table)


def main() -> None:
    parts = {"instructions": count_instructions, "start": time_starts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](arguments.models, Path(scratch))


if __name__ == "__main__":
    main()
