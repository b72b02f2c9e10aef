"""Array types, and the one conversion of what callers pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyedge.errors import InputError

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Names = NDArray[np.object_]  # of text, or None
Tensors = Mapping[str, NDArray[Any]]


def as_numbers(values: Any, what: str, dtype: type[np.floating[Any]] = np.float32) -> Floats:
    """A contiguous array in which masked and missing cells are NaN."""
    if type(values) is np.ndarray and values.dtype == dtype:
        return np.ascontiguousarray(values)
    try:
        if hasattr(values, "to_numpy") and hasattr(values, "isna"):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        elif hasattr(values, "mask") and hasattr(values, "filled"):
            values = values.astype(np.float64).filled(np.nan)
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):  # too large becomes infinite, which makes a row bad
            return np.ascontiguousarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, in rows of equal length: {error}") from error


def evenly(count: int, most: int) -> Indices:
    """At most `most` positions spread over `count`."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.intp))
