"""A target's two classes, as people write them.

A model's `classes` are the label that passes and the label that is flagged. As numbers, labels keep
their own value, yes and no are 1 and 0, and other words are 1 if flagged and 0 if not. So a column
that was read once reads the same again.
"""

from collections import Counter
from typing import Any

import numpy as np

from pyedge.arrays import Floats
from pyedge.errors import InputError
from pyedge.names import id_text, name_key

_YES_NO = dict.fromkeys(("yes", "y", "true"), 1.0) | dict.fromkeys(("no", "n", "false"), 0.0)
_VERDICTS = dict.fromkeys(("pass", "passed", "ok", "good", "accept", "accepted"), 0) | (
    dict.fromkeys(("fail", "failed", "nok", "ng", "bad", "reject", "rejected"), 1)
)
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "pending"}

_Meaning = float | str | None


def classes_in(cells: Any, flagged: Any = None) -> tuple[str, ...]:
    """The classes of a column with two values; else none.

    Unless `flagged` is given, a word such as fail is flagged, or else the rarer class.
    """
    places, distinct = _distinct(cells)
    counts: Counter[_Meaning] = Counter()
    spellings: dict[_Meaning, str] = {}
    seen = np.bincount(places, minlength=len(distinct))
    for place in np.argsort(-seen, kind="stable"):
        if (meaning := _meaning(distinct[place])) is not None:
            counts[meaning] += int(seen[place])
            spellings.setdefault(meaning, id_text(distinct[place]))
            if len(counts) > 2:
                return ()
    if len(counts) != 2:
        return ()
    order = sorted(counts, key=lambda m: (m == "fail", m != "pass", -counts[m], str(m)))
    if flagged is not None:
        if _meaning(flagged) not in counts:
            raise InputError(
                f"there is no class {flagged!r} to flag. Use {' or '.join(spellings.values())}."
            )
        order.sort(key=lambda meaning: meaning == _meaning(flagged))
    return tuple(spellings[meaning] for meaning in order)


def labels_as_numbers(classes: tuple[str, ...], cells: Any, source: str) -> Floats:
    """With the shape of `cells`, and NaN where unknown."""
    meanings, codes = [_meaning(label) for label in classes], _codes(classes)
    known: dict[_Meaning, float] = {None: np.nan, "pass": codes[0], "fail": codes[1]}
    if meanings[0] == "fail" or meanings[1] == "pass":  # a model that flags what passes
        known |= {"pass": codes[1], "fail": codes[0]}
    known |= {code: code for code in codes} | dict(zip(meanings, codes, strict=True))
    places, distinct = _distinct(cells)
    for cell in distinct:
        # Yes may mean that it passed, or that it failed.
        is_vague = name_key(cell) in _YES_NO and all(isinstance(m, str) for m in meanings)
        if is_vague or _meaning(cell) not in known:
            raise InputError(
                f"{source} hold {id_text(cell)[:40]!r}, but the model's classes are {classes[0]} "
                f"and {classes[1]}. Write one of those, or leave the cell empty."
            )
    numbers = np.array([known[_meaning(cell)] for cell in distinct], float)
    return np.asarray(numbers[places]).reshape(np.shape(cells))


def events(classes: tuple[str, ...], labels: Floats) -> Floats:
    """From labels as numbers: 1 for the flagged class, 0 for the other, NaN where unknown."""
    passing, flagged = _codes(classes)
    return np.asarray((labels - passing) / (flagged - passing) + 0.0)


def _codes(classes: tuple[str, ...]) -> tuple[float, float]:
    passing, flagged = map(_meaning, classes)
    if isinstance(passing, float) and isinstance(flagged, float):
        return passing, flagged
    return 0.0, 1.0


def _meaning(cell: Any) -> _Meaning:
    key = name_key(id_text(cell))
    if key in _UNKNOWN:
        return None
    if key in _VERDICTS:
        return ("pass", "fail")[_VERDICTS[key]]
    try:
        return _YES_NO[key] if key in _YES_NO else float(key) + 0.0
    except ValueError:
        return key


def _distinct(cells: Any) -> tuple[Any, list[Any]]:
    """Each cell's place among the distinct ones. A long column has few of those."""
    flat = np.asarray(cells).ravel()
    distinct, places = np.unique(
        flat if flat.dtype.kind in "biuf" else flat.astype(str), return_inverse=True
    )
    is_none = flat.dtype.kind == "O" and any(cell is None for cell in flat)
    return places, [None if is_none and cell == "None" else cell for cell in distinct.tolist()]
