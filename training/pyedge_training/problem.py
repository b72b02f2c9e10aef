"""What a method is given to learn from."""

from dataclasses import dataclass
from functools import cached_property

from pyedge.arrays import Floats, Mask
from pyedge.graph import Graph
from pyedge.samples import Samples


@dataclass(frozen=True, eq=False)
class Problem:
    samples: Samples  # labelled and complete; for a series, windows in order of time
    labels: Floats  # standardised
    rows: Samples  # likewise, with unlabelled ones among them
    front: Graph  # what all members share; its last op gives the value that they start from
    seed: int
    progress: bool = False

    @cached_property
    def folds(self) -> list[Mask]:
        return self.samples.folds(10, self.seed)

    @property
    def unlabelled(self) -> Floats:
        return self.rows.inputs[~self.rows.labelled]

    def stage(self, name: str) -> str | None:
        """A label for a progress bar, if one is wanted."""
        return name if self.progress else None
