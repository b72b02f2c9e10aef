"""Device profiles: what a device can run, and how much memory it can spare for a model."""

import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path

from pyedge import _core
from pyedge.backends import BACKENDS, FORMATS, NATIVE
from pyedge.errors import InputError
from pyedge.foreign import lacking_operators
from pyedge.graph import OUTPUT, QUALIFIED
from pyedge.model import Model
from pyedge.model_file import pack
from pyedge.weights import int8_layers

_PROFILES = Path(__file__).parent / "profiles"
# The back ends that can be installed for each instruction set.
_RUNS_ON = {"x86-64": BACKENDS, "arm64": BACKENDS, "armv7": (NATIVE, "litert")}


@dataclass(frozen=True)
class Device:
    name: str
    instruction_set: str
    backends: tuple[str, ...]
    interface: str  # "python", or "c" for libpyedge
    memory_mb: float  # for one loaded model, beside the program that loads it

    def fitted(self, model: Model) -> Model:
        """The model with only the parts that this device runs. Refused if it is too much for it."""
        if (lacking := lacking_operators(model.graph)) and "onnxruntime" not in self.backends:
            raise InputError(
                f"the native engine lacks {lacking}, and {self.name} has no ONNX Runtime to serve "
                "the model instead. Change the network, or choose another device."
            )
        endings = tuple(f".{FORMATS[name]}" for name in self.backends if name in FORMATS)
        backbones = {k: v for k, v in model.base.backbones.items() if k.endswith(endings)}
        model = replace(model, base=replace(model.base, backbones=backbones))
        if (needed := self.needed_mb(model)) > self.memory_mb:
            smaller = "Train a smaller model (--method pls, or a narrower --range)"
            if not int8_layers(model.graph):
                smaller = f"Export it with --precision auto, or t{smaller[1:]}"
            raise InputError(
                f"the model needs {needed:.2f} MB on {self.name}, which is "
                f"{needed - self.memory_mb:.2f} MB over its budget of {self.memory_mb:g} MB. "
                f"{smaller}, or raise memory_mb in a profile of your own."
            )
        return model

    def needed_mb(self, model: Model) -> float:
        """At the peak, which comes while loading."""
        before = _core.buffer_bytes()
        model.graph.program([OUTPUT, QUALIFIED])
        engine, plan, file = _core.buffer_bytes() - before, len(model.graph.plan), len(pack(model))
        if self.interface == "c":  # the file is read in place
            return (file + engine) / 1e6
        # The file, its parts, and their arrays; then two programs, each from a plan of its own.
        return (3 * file + 2 * (engine + plan)) / 1e6

    def in_words(self, model: Model) -> str:
        return (
            f"On {self.name} ({self.instruction_set}; {', '.join(self.backends)}) it needs "
            f"{self.needed_mb(model):.2f} of {self.memory_mb:g} MB."
        )


def profile_names() -> list[str]:
    return sorted(path.stem for path in _PROFILES.glob("*.toml"))


def read_profile(given: str) -> Device:
    """By the name of a profile that comes with pyedge, or the path of a TOML file."""
    name = given.lower().replace("x86_64", "x86-64").replace("_", "-").replace(" ", "-")
    known = [each for each in profile_names() if each in (name, f"{name}-gateway")]
    path = _PROFILES / f"{known[0]}.toml" if known else Path(given)
    if not path.is_file():
        raise InputError(
            f"there is no device {given!r}. Use {', '.join(profile_names())}, or a TOML file."
        )
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML ({error}). Mend it.") from error

    def require(is_met: bool, demand: str) -> None:
        if not is_met:
            raise InputError(f"{path}: {demand}.")

    keys = [field.name for field in fields(Device)][1:]
    require(settings.keys() == set(keys), f"a profile must set exactly {', '.join(keys)}")
    isa, backends, interface, memory = (settings[key] for key in keys)
    require(isa in tuple(_RUNS_ON), f"set instruction_set to {' or '.join(_RUNS_ON)}")
    require(interface in ("python", "c"), "set interface to python or c")
    possible = _RUNS_ON[isa] if interface == "python" else (NATIVE,)
    require(
        isinstance(backends, list) and NATIVE in backends and all(b in possible for b in backends),
        f"backends must be a list with native; {interface} on {isa} can run {', '.join(possible)}",
    )
    require(type(memory) in (int, float) and memory > 0, "set memory_mb to a positive number")
    return Device(path.stem, isa, tuple(backends), interface, memory)
