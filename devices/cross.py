"""Build the wheel and the C library for a device: python devices/cross.py arm64

Runs on Debian, with the cross compiler that devices/toolchains/ names. The device's Python is that
of the same Debian release.
"""

import argparse
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Target:
    name: str
    debian: str  # the architecture, as apt names it
    triplet: str
    machine: str  # as wheel tags name it
    # Requirements that PyPI has no wheel of, with the Debian package that stands in, if any.
    stand_ins: tuple[tuple[str, str | None], ...] = ()

    @property
    def work(self) -> Path:
        return PROJECT / "build" / "cross" / self.name

    @property
    def root(self) -> Path:
        """The device's Python and NumPy, unpacked. `qemu -L` runs them."""
        return self.work / "root"


TARGETS = {
    target.name: target
    for target in (
        Target("x86-64", "amd64", "x86_64-linux-gnu", "x86_64"),
        Target("arm64", "arm64", "aarch64-linux-gnu", "aarch64"),
        Target(
            "armv7",
            "armhf",
            "arm-linux-gnueabihf",
            "armv7l",
            (
                ("numpy", "python3-numpy"),
                ("pandas", "python3-pandas"),
                ("cryptography", "python3-cryptography"),
                ("jinja2", "python3-jinja2"),
                ("asyncua", None),
            ),
        ),
    )
}


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def download_debs(target: Target, packages: list[str], folder: Path) -> list[Path]:
    """With all that they depend on. The host's own package lists are left alone."""
    lists, status = target.work / "apt" / "lists", target.work / "apt" / "status"
    for needed in (lists / "partial", folder / "partial"):
        needed.mkdir(parents=True, exist_ok=True)
    status.touch()
    settings = {
        "APT::Architecture": target.debian,
        "APT::Architectures": target.debian,
        "APT::Sandbox::User": "root",
        "Dir::State::Lists": lists,
        "Dir::State::status": status,
        "Dir::Cache": lists.parent,
        "Dir::Cache::Archives": folder.resolve(),
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "--yes", *packages)
    (folder / "partial").rmdir()
    (folder / "lock").unlink()
    return sorted(folder.glob("*.deb"))


def unpack_root(target: Target) -> None:
    if target.root.exists():
        return
    partial = target.root.with_suffix(".part")
    packages = ["python3", "libpython3-dev", "python3-numpy", "libstdc++6"]
    for deb in download_debs(target, packages, target.work / "debs"):
        run("dpkg-deb", "--extract", deb, partial)
    libraries = partial / "usr" / "lib" / target.triplet
    for name in ("blas", "lapack"):  # Debian's install scripts would make these links
        shutil.copy(libraries / name / f"lib{name}.so.3", libraries)
    partial.rename(target.root)


def python_version(target: Target) -> str:
    return (target.root / "usr/bin/python3").readlink().name.removeprefix("python")


def build(target: Target, out: Path, options: list[str]) -> Path:
    """One CMake build gives the wheel, and the library's folder `out`/libpyedge."""
    version = python_version(target)
    digits, include = version.replace(".", ""), target.root / "usr" / "include"
    defines = {
        "CMAKE_TOOLCHAIN_FILE": PROJECT / "devices" / "toolchains" / f"{target.name}.cmake",
        "CMAKE_CXX_FLAGS": f"-idirafter {include}",
        "PYEDGE_LIBRARY": "ON",
        "PYEDGE_PYTHON_HEADERS": include / f"python{version}",
        "PYEDGE_MODULE_SUFFIX": f".cpython-{digits}-{target.triplet}.so",
    }
    settings = {f"cmake.define.{name}": value for name, value in defines.items()} | {
        "build-dir": target.work / "objects",
        "install.components": "python",
        "wheel.tags": f"cp{digits}-cp{digits}-linux_{target.machine}",
    }
    for old in out.glob("pyedge-*.whl"):
        old.unlink()
    configuration = [f"-C{name}={value}" for name, value in settings.items()]
    pip("wheel", "--no-deps", "--wheel-dir", out, *configuration, *options, PROJECT)
    library = ("--component", "library", "--strip", "--prefix", out / "libpyedge")
    run("cmake", "--install", target.work / "objects", *library)
    return next(out.glob("pyedge-*.whl"))


def add_offline_install(target: Target, out: Path, extras: list[str]) -> None:
    """Every dependency, pip itself, and the script that installs them with no network."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + [
        line for extra in extras for line in project["optional-dependencies"][extra]
    ]
    debs = []
    for name, stand_in in target.stand_ins:
        if stand_in and any(line.startswith(name) for line in wanted):
            debs.append(stand_in)
        wanted = [line for line in wanted if not line.startswith(name)]
    for folder in ("wheels", "debs"):
        shutil.rmtree(out / folder, ignore_errors=True)
    platforms = [f"--platform=manylinux_2_{minor}_{target.machine}" for minor in range(17, 37)]
    platforms += [f"--platform=manylinux2014_{target.machine}", "--only-binary=:all:"]
    python = f"--python-version={python_version(target)}"
    pinned = ("--constraint", PROJECT / "constraints.txt")
    pip("download", "--dest", out / "wheels", python, *platforms, *pinned, "pip", *wanted)
    if debs:
        download_debs(target, debs, out / "debs")
    shutil.copy(PROJECT / "devices" / "install.sh", out)


def pip(command: str, *arguments: object) -> None:
    run(sys.executable, "-m", "pip", command, "--quiet", "--disable-pip-version-check", *arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--output", "-o", type=Path, help="default: dist/TARGET")
    parser.add_argument(
        "--offline",
        nargs="*",
        metavar="EXTRA",
        choices=["gateway", "fleet", "onnx", "formats", []],
        help="add install.sh and all dependencies, with those of these extras",
    )
    parser.add_argument("-C", action="append", default=[], help="a setting for the build")
    given = parser.parse_args()
    target = TARGETS[given.target]
    for tool, package in (("cmake", "cmake"), (f"{target.triplet}-g++", f"g++-{target.triplet}")):
        if not shutil.which(tool):
            parser.error(f"{tool} is missing. Run: apt-get install {package.replace('_', '-')}")
    out = given.output or PROJECT / "dist" / target.name
    unpack_root(target)
    wheel = build(target, out, [f"-C{setting}" for setting in given.C])
    if given.offline is not None:
        add_offline_install(target, out, given.offline)
    print(f"Wrote {wheel} and {out / 'libpyedge'}.")


if __name__ == "__main__":
    main()
