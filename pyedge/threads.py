"""Spreading native calls, which release the GIL, over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pyedge import _core

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(call: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """In order, on as many threads as a large prediction would use."""
    count = min(_core.allowed_threads(), len(items))
    if count < 2:
        return [call(item) for item in items]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, items))
