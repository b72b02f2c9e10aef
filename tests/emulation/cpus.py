"""ARM CPUs under qemu, each with Debian's Python and NumPy 1.24, and the wheel of `make cross`."""

import os
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PROJECT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Cpu:
    name: str
    target: str
    qemu: str
    kernels: tuple[str, ...]  # what it must find that it can run

    @property
    def built(self):
        return PROJECT / "build" / "cross" / self.target

    @property
    def lack(self):
        """Why it cannot be emulated here, if so."""
        if not shutil.which(self.qemu):
            return f"{self.qemu} is not installed (Debian's qemu-user)"
        return "" if (self.built / "dist").exists() else f"`make cross-{self.target}` has not built"

    def command(self, program, *arguments):
        return [self.qemu, "-cpu", self.name, "-L", self.built / "root", program, *arguments]

    def python(self, *arguments):
        """A process with pipes."""
        root = self.built / "root" / "usr"
        settings = {"PYTHONHOME": root, "PYTHONPATH": _unpacked(self.built), "LANG": "C.UTF-8"}
        return subprocess.Popen(
            self.command(root / "bin" / "python3", "-P", *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": os.environ["PATH"], **settings},
        )


CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("cortex-a7", "armv7", "qemu-arm", ("neon", "baseline")),
        Cpu("cortex-a53", "arm64", "qemu-aarch64", ("neon", "baseline")),
        Cpu("cortex-a76", "arm64", "qemu-aarch64", ("dotprod", "neon", "baseline")),
    )
}


@cache
def _unpacked(built):
    shutil.rmtree(built / "site", ignore_errors=True)
    with zipfile.ZipFile(next(built.glob("dist/*.whl"))) as wheel:
        wheel.extractall(built / "site")
    return built / "site"
