"""Running a graph with some of its parts in another runtime."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyedge.arrays import Floats
from pyedge.graph import INPUT, Graph
from pyedge.runtimes import Runner

_BLOCK_ROWS = 256  # features can be fifty times as wide as the input


class SplitProgram:
    def __init__(
        self,
        graph: Graph,
        parts: Sequence[tuple[str, str, Runner]],
        outputs: Sequence[str],
        inputs: Sequence[str] = (INPUT,),
    ) -> None:
        """Each part is the value that it takes, the value that it gives, and what runs it."""
        self._before = graph.program([part[0] for part in parts] or inputs, inputs)
        self._runners = [part[2] for part in parts]
        self._after = graph.program(outputs, [*inputs, *(part[1] for part in parts)])
        self.output_shape = self._after.output_shape
        self._widths = [np.prod(self.output_shape(i)) for i in range(len(outputs))]

    def try_one(self, x: object) -> None:
        return None

    try_sound = try_one

    def run(self, inputs: Sequence[Floats]) -> tuple[list[Floats], NDArray[np.uint8]]:
        count = len(inputs[0])
        results: list[Floats] = [np.empty((count, width), np.float32) for width in self._widths]
        faults = np.empty(count, np.uint8)
        for start in range(0, count, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            given = [x[rows] for x in inputs]
            prepared, early_faults = self._before.run(given)
            features = [run(x) for run, x in zip(self._runners, prepared, strict=False)]
            if features and early_faults.any():
                features[0][early_faults != 0] = np.nan  # a runtime's ReLU may hide NaN
            parts, faults[rows] = self._after.run([*given, *features])
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results, faults
