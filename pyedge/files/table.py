"""What the reader gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyedge.errors import InputError
from pyedge.names import name_key


@dataclass(frozen=True)
class Table:
    source: str
    frame: pd.DataFrame
    times: NDArray[np.float64] | None = None
    dated: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()

    def find(self, name: str) -> str | None:
        return {name_key(c): c for c in self.frame.columns}.get(name_key(name))

    def numbers(self, name: str) -> NDArray[np.float64]:
        column = self.find(name)
        if column is None or self.frame[column].dtype != np.float64:
            raise InputError(f"{self.source} has no column of numbers named {name!r}.")
        return self.frame[column].to_numpy(np.float64)
