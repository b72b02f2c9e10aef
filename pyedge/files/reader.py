"""From paths to one Table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyedge.atomic import StrPath
from pyedge.files.options import ReadOptions
from pyedge.files.table import Table

_DEFAULTS = ReadOptions()


def read_table(
    paths: Sequence[StrPath], options: ReadOptions = _DEFAULTS, labels: StrPath | None = None
) -> Table:
    text = {name: str for name in (options.id, options.batch, options.time) if name}
    frame = pd.concat([pd.read_csv(p, dtype=text, skip_blank_lines=False) for p in paths])
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("number"), float)).reset_index(drop=True)
    times = frame[options.time].to_numpy(np.float64) if options.time in frame else None
    return Table(", ".join(map(str, paths)), frame, times)


def read_chunks(paths: Sequence[StrPath], options: ReadOptions = _DEFAULTS) -> Iterator[Table]:
    yield read_table(paths, options)


def read(*paths: StrPath, **options: Any) -> pd.DataFrame:
    return read_table(paths, ReadOptions(**options)).frame
