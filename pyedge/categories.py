"""Text inputs, such as a fabric type. In rows of numbers, each is its position in a list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pyedge.arrays import Floats
from pyedge.names import id_text, name_key

UNSEEN = -1
MAX_CATEGORIES = 256


def categories_in(cells: Iterable[Any]) -> tuple[str, ...]:
    """The commonest spelling of each category, in alphabetical order."""
    spellings: dict[str, str] = {}
    for text, _ in Counter(map(_text, cells)).most_common():
        spellings.setdefault(name_key(text), text)
    return tuple(spellings[key] for key in sorted(spellings) if key)


def codes_of(cells: Any, categories: Sequence[str]) -> Floats:
    """Whatever the case and spacing. An empty cell is NaN, and any other text is UNSEEN."""
    if hasattr(cells, "factorize"):  # a long column has few distinct cells
        places, distinct = cells.factorize()
        return codes_of([*distinct, None], categories)[np.asarray(places, np.intp)]
    known = {"": np.nan} | {name_key(name): code for code, name in enumerate(categories)}
    return np.array([known.get(name_key(_text(cell)), UNSEEN) for cell in cells], np.float32)


def _text(cell: Any) -> str:
    return "" if str(cell) == "<NA>" else id_text(cell)
