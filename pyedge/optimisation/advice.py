"""The settings that minimise one target while others stay in specification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyedge.arrays import Floats
from pyedge.assessor import make_assessor
from pyedge.errors import InputError
from pyedge.graph import DISTANCE, OUTPUT, QUALIFIED
from pyedge.model import Model
from pyedge.optimisation.evolution import evolve
from pyedge.optimisation.space import Limits, Space, checked_limits, place_of
from pyedge.readings import Reading, Readings

_UNKNOWN = 1e6  # leaving the range that the model knows is worse than missing any specification


@dataclass(frozen=True)
class Advice:
    feasible: bool
    verdict: str
    settings: Mapping[str, float | str]  # empty unless feasible
    predicted: Reading | None  # at those settings
    current_settings: Mapping[str, float | str]
    current: Reading
    notes: tuple[str, ...] = ()


def optimise(
    model: Model,
    reading: Any,
    vary: Mapping[str, Limits | None] | Sequence[str],
    minimise: str | None,
    maximise: str | None,
    keep: Mapping[str, Limits],
    follow: Sequence[str],
    margin: bool,
) -> Advice:
    """See `Sensor.optimise`."""
    schema = model.schema
    if schema.axis:
        raise InputError("optimise searches a process's settings, and this model takes spectra.")
    if (minimise is None) == (maximise is None):
        raise InputError("name one target, to minimise or to maximise.")
    goal = place_of(minimise or maximise or "", schema.targets, "target")
    limits = np.tile([-np.inf, np.inf], (len(schema.targets), 1))
    for name, wanted in keep.items():
        limits[place_of(name, schema.targets, "target")] = checked_limits(name, wanted)
    if not isinstance(vary, Mapping):
        vary = dict.fromkeys([vary] if isinstance(vary, str) else vary)
    followers = [follow] if isinstance(follow, str) else follow
    space = Space.of(model, _one_row(model, reading), vary, followers)
    program = model.graph.program([OUTPUT, QUALIFIED, DISTANCE])
    assessor = make_assessor(schema.inputs)

    def assessed(points: Floats) -> tuple[Readings, Floats]:
        # A series is taken at rest, with the same reading all through its window.
        rows = np.tile(space.readings(points), schema.width // len(schema.inputs))
        (value, qualified, distance), faults = program.run([rows])
        return assessor.from_results(value, qualified, faults), distance

    def misses(found: Readings) -> Floats:
        low, high = (found.lower, found.upper) if margin else (found.value, found.value)
        return np.asarray((limits[:, 0] - low).clip(0) + (high - limits[:, 1]).clip(0))

    def judge(points: Floats) -> tuple[Floats, Floats]:
        found, distance = assessed(points)
        outside = (distance[:, :2] / model.graph.tensor(QUALIFIED, "limits")).max(axis=1)
        missed = (misses(found) / model.summaries["target.spread"]).sum(axis=1)
        violation = np.where(found.status == "good", missed, _UNKNOWN * (1 + outside))
        cost = found.value[:, goal] * (-1 if maximise else 1)
        return np.nan_to_num(violation, nan=np.inf), np.nan_to_num(cost, nan=np.inf)

    def in_words(point: Floats) -> dict[str, float | str]:
        row, names = space.readings(point[None])[0], [schema.inputs[at] for at in space.places]
        return {
            name: dict(enumerate(texts)).get(int(value), "unseen")
            if (texts := schema.categories.get(name))
            else float(str(value))  # float32's own shortest digits
            for name, value in zip(names, row[space.places], strict=True)
        }

    start = space.reading[space.places]
    current = assessed(start[None])[0][0]

    def refusal(why: str) -> Advice:
        verdict = f"No feasible setting: {why}"
        return Advice(False, verdict, {}, None, in_words(start), current, space.notes)

    if (space.low > space.high).any():
        return refusal("the bounds lie outside the range that the model knows.")
    best = evolve(judge, space.low, space.high, start)
    found = assessed(best[None])[0]
    if found.status[0] != "good":
        return refusal(f"with these other inputs, even the nearest is flagged: {found.reason[0]}.")
    if (missed := np.flatnonzero(misses(found)[0])).size:
        nearest = ", ".join(
            f"{schema.targets[t]} {found.value[0, t]:.4g} "
            f"({found.lower[0, t]:.4g} to {found.upper[0, t]:.4g})"
            for t in missed
        )
        what = "the 90% interval" if margin else "the value"
        return refusal(f"none keeps {what} in specification. The nearest gives {nearest}.")
    before, after = current.value[goal], found.value[0, goal]
    verdict = f"{schema.targets[goal]} is predicted to go from {before:.4g} to {after:.4g}."
    return Advice(True, verdict, in_words(best), found[0], in_words(start), current, space.notes)


def _one_row(model: Model, reading: Any) -> Floats:
    rows = model.schema.align(reading, "the reading")
    if len(rows) != 1:
        raise InputError(f"optimise starts from one reading, not {len(rows)}. Pass the latest.")
    if (gaps := np.flatnonzero(~(np.abs(rows[0]) < 1e15))).size:
        raise InputError(f"the reading has no {model.schema.inputs[gaps[0]]}. Give it a value.")
    return np.asarray(rows[0])
