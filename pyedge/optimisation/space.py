"""The readings that a search may try: one reading, with some of its inputs changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pyedge.arrays import Floats, Indices, Mask, Tensors
from pyedge.errors import InputError
from pyedge.graph import named
from pyedge.model import Model
from pyedge.names import name_key

Limits = tuple[float | None, float | None]

_FOLLOWS = 0.5  # the settings leave less than this share of a follower's variance unexplained


def known_range(rows: Floats, earlier: Tensors | None = None) -> Tensors:
    """Each input's least and greatest value, among these complete readings and `earlier` ones."""
    if earlier is not None and "known.low" in earlier:
        rows = np.vstack([rows, earlier["known.low"], earlier["known.high"]])
    return named("known", low=rows.min(axis=0), high=rows.max(axis=0))


def place_of(name: str, names: Sequence[str], what: str) -> int:
    keys = list(map(name_key, names))
    if name_key(name) not in keys:
        raise InputError(f"the model has no {what} {name!r}. Use {', '.join(names)}.")
    return keys.index(name_key(name))


def checked_limits(name: str, limits: Limits | None) -> tuple[float, float]:
    try:
        low, high = (None, None) if limits is None else limits
        low, high = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError) as error:
        raise InputError(f"the limits of {name} must be (low, high), or None.") from error
    if not low <= high:
        raise InputError(f"the limits of {name}, {low:g} and {high:g}, must be low and then high.")
    return low, high


@dataclass(frozen=True, eq=False)
class Space:
    reading: Floats
    places: Indices  # of the settings among the inputs
    low: Floats
    high: Floats
    is_text: Mask
    effects: Floats  # [settings, inputs]: how the inputs that follow them move
    notes: tuple[str, ...]

    def readings(self, points: Floats) -> Floats:
        points = np.where(self.is_text, np.rint(points), points)
        rows = self.reading + (points - self.reading[self.places]) @ self.effects
        rows[:, self.places] = points
        return rows.astype(np.float32)

    @classmethod
    def of(
        cls,
        model: Model,
        reading: Floats,
        settings: Mapping[str, Limits | None],
        follow: Sequence[str],
    ) -> "Space":
        """A setting's `low` is above its `high` if its bounds miss what the model knows."""
        inputs = model.schema.inputs
        places = np.array([place_of(name, inputs, "input") for name in settings], np.intp)
        followers = [place_of(name, inputs, "input") for name in follow]
        if not len(places) or len({*places, *followers}) < len(places) + len(followers):
            raise InputError("name at least one setting to vary, and each input only once.")
        is_text = model.schema.category_counts[places] > 0
        wanted = np.array([checked_limits(*setting) for setting in settings.items()])
        if np.isfinite(wanted[is_text]).any():
            raise InputError("each category of a text setting is tried. Give it no bounds.")
        known = _known(model)[places]
        known[is_text] += [-0.49, 0.49]  # so that the first and last categories get their share
        low, high = np.maximum(wanted[:, 0], known[:, 0]), np.minimum(wanted[:, 1], known[:, 1])
        if not np.isfinite(high - low).all():
            raise InputError("this model does not record its inputs' ranges. Give both bounds.")
        notes = [
            f"The model knows {inputs[place]} only from {least:.5g} to {most:.5g}."
            for place, (least, most), given in zip(places, known, wanted, strict=True)
            if -np.inf < given[0] < least or most < given[1] < np.inf
        ]
        effects, tied = _effects(model, places, followers)
        notes += [
            f"{name} is held, but it moved with these settings in the training rows. If they "
            "drive it, let it follow them."
            for name in tied
        ]
        return cls(reading.astype(float), places, low, high, is_text, effects, tuple(notes))


def _known(model: Model) -> Floats:
    """[inputs, 2]"""
    signals, ledger = len(model.schema.inputs), model.calibration.ledger
    if "known.low" not in model.summaries:
        return np.full((signals, 2), [-np.inf, np.inf])
    ends = model.summaries
    if ledger is not None and model.calibration.tensors:
        ends = known_range(ledger.inputs[:, -signals:], ends)
    known = np.c_[ends["known.low"], ends["known.high"]].astype(float)
    counts = model.schema.category_counts
    return np.asarray(np.where(counts[:, None] > 0, np.c_[0 * counts, counts - 1], known))


def _effects(model: Model, places: Indices, followers: list[int]) -> tuple[Floats, list[str]]:
    """The training rows' regression of followers on settings, with the other inputs held.

    Also the held inputs that look like followers.
    """
    schema, summaries = model.schema, model.summaries
    numbers = np.flatnonzero(schema.category_counts == 0)  # they come first in the summaries
    effects = np.zeros((len(places), len(schema.inputs)))
    if "bridge.correlation" not in summaries or not np.isin(followers, numbers).all():
        if followers:
            raise InputError("only numbers can follow, and only in a model that has correlations.")
        return effects, []
    correlation, spread = summaries["bridge.correlation"], summaries["bridge.spread"]
    at = {int(place): index for index, place in enumerate(numbers)}
    moved = [at[place] for place in places.tolist() if place in at]
    given = [index for index in range(len(spread)) if index not in map(at.get, followers)]

    def regression(of: int, on: list[int]) -> tuple[Floats, float]:
        weights = np.zeros(len(spread))
        weights[on] = np.linalg.solve(correlation[np.ix_(on, on)], correlation[on, of])
        return weights, float(correlation[of, of] - weights @ correlation[of])

    for place in followers:
        slopes = regression(at[place], given)[0] * spread[at[place]] / (spread + 1e-30)
        effects[np.isin(places, numbers), place] = (slopes * (spread > 0))[moved]
    held = {place: index for place, index in at.items() if index in given and index not in moved}
    tied = [schema.inputs[p] for p, index in held.items() if regression(index, moved)[1] < _FOLLOWS]
    return effects, tied
