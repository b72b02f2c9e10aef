"""What a sensor gives out, and what is recorded of it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyedge.names import name_key, split_unit
from pyedge.schema import Schema

Row = NDArray[Any]  # float32, or objects if an input is text

_ENDINGS = ("", "_lower", "_upper", "_flag")


class Status(IntEnum):
    """As a PLC gets it. Bad is zero, so memory that was never written does not look good."""

    BAD = 0
    UNCERTAIN = 1
    GOOD = 2


STATUSES = {status.name.lower(): status for status in Status}


@dataclass(frozen=True)
class Layout:
    """The meaning of a row of inputs and of a result's numbers. It outlives its model."""

    inputs: tuple[str, ...]
    axis: tuple[float, ...]
    targets: tuple[str, ...]
    outputs: tuple[str, ...]  # values, lower bounds, upper bounds, and then any others

    @classmethod
    def of(cls, schema: Schema, has_phases: bool) -> "Layout":
        endings = _ENDINGS if schema.classes else _ENDINGS[:-1]
        outputs = [target + ending for ending in endings for target in schema.targets]
        return cls(schema.inputs, schema.axis, schema.targets, (*outputs, *["phase"] * has_phases))

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        return cls(**{name: tuple(values) for name, values in json.loads(text).items()})

    @cached_property
    def json(self) -> str:
        names = ("inputs", "axis", "targets", "outputs")
        return json.dumps({name: getattr(self, name) for name in names})

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the outputs, by the keys of their names, in which a unit may be left out."""
        spelt = {name_key(name): name for name in self.outputs}
        for key, target in spellings(self.targets).items():
            spelt |= {key + ending: target + ending for ending in _ENDINGS}
        return {key: self.outputs.index(n) for key, n in spelt.items() if n in self.outputs}


class Result(NamedTuple):
    time: float
    status: Status
    reason: str
    numbers: list[float]  # as in `layout.outputs`; none if bad
    layout: Layout
    calibration: int
    row: Row | None = None
    sample: str | None = None
    batch: str | None = None

    @property
    def values(self) -> dict[str, float | None]:
        """Every output, to float32's precision. None if bad."""
        known = (float(f"{number:.7g}") for number in self.numbers)
        return {name: next(known, None) for name in self.layout.outputs}

    def message(self) -> dict[str, Any]:
        """As it goes out over MQTT and HTTP."""
        return {
            "time": round(self.time, 3),
            "status": self.status.name.lower(),
            "reason": self.reason,
            "values": self.values,
            "calibration": self.calibration,
            "sample": self.sample,
            "batch": self.batch,
        }


def spellings(names: Sequence[str]) -> dict[str, str]:
    """Each name by its key, and by its key without the unit if no other shares that."""
    bare = [name_key(split_unit(name)[0]) for name in names]
    counts = Counter(bare)
    short = {key: name for key, name in zip(bare, names, strict=True) if counts[key] == 1}
    return short | {name_key(name): name for name in names}


def packed(rows: Row) -> bytes | str:
    return json.dumps(rows.ravel().tolist()) if rows.dtype == object else rows.tobytes()


def unpacked(content: bytes | str) -> Row:
    if isinstance(content, str):
        return np.array(json.loads(content), object)
    return np.frombuffer(content, np.float32)
