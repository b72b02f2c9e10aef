"""Drawing synthetic events for each fold, and rejecting those that break a rule."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyedge.arrays import Floats
from pyedge_training.descent import seeded
from pyedge_training.synthesis.diffusion import Diffusion, TabDdpm
from pyedge_training.synthesis.rules import Rule
from pyedge_training.tabnet.rows import Rows

MAX_ROUNDS = 20  # each draws as many rows as are wanted, so 5% must be accepted
_LEAST_DRAWN, _MOST_WANTED = 256, 8000
_OTHERS_FOR_EVENT, _MOST_EVENTS = 4, 10_000
_OFTEN_BROKEN = 0.05
NOT_A_NUMBER, OUT_OF_RANGE = "NaN", "outside the real rows' range"


@dataclass(frozen=True, eq=False)
class Synthesis:
    events: list[Floats]  # for each fold, made without its rows
    drawn: int
    accepted: int
    rejected: Counter[str]  # by reason; a row may have several
    shortfall: str  # why there are too few, if there are
    notes: tuple[str, ...]

    @property
    def acceptance(self) -> float:
        return self.accepted / self.drawn


def synthesise(
    rows: Rows,
    folds: int,
    for_each_event: int,
    settings: Diffusion,
    rules: Sequence[Rule] = (),
    progress: bool = False,
) -> Synthesis:
    x, some = rows.samples.inputs, rows.with_few_others(_OTHERS_FOR_EVENT, _MOST_EVENTS)
    tables = [(x[own], rows.y[own]) for own in (some[rows.fold[some] != k] for k in range(folds))]
    wanted = min(for_each_event * max(int(y.sum()) for _, y in tables), _MOST_WANTED)
    events, count = [x[:0]] * folds, max(wanted, _LEAST_DRAWN)
    rejected: Counter[str] = Counter(dict.fromkeys([NOT_A_NUMBER, OUT_OF_RANGE], 0))
    drawn = 0
    with seeded(rows.seed):
        model = TabDdpm(tables, rows.samples.schema.category_counts, settings, rows.seed)
        model.fit("Training the diffusion model" if progress else None)
        while min(map(len, events)) < wanted and drawn < MAX_ROUNDS * count * folds:
            for fold, made in enumerate(model.sample(count)):
                faults = {NOT_A_NUMBER: np.isnan(made).any(1), OUT_OF_RANGE: np.isinf(made).any(1)}
                is_finite = np.isfinite(made).all(axis=1)
                faults |= {rule.text: is_finite & ~rule.holds(made) for rule in rules}
                rejected.update({reason: int(rows.sum()) for reason, rows in faults.items()})
                events[fold] = np.vstack([events[fold], made[~np.any([*faults.values()], axis=0)]])
                drawn += count
    accepted, shortfall = sum(map(len, events)), ""
    if min(map(len, events)) < wanted:
        reason, times = rejected.most_common(1)[0]
        shortfall = (
            f"only {accepted:,} of {drawn:,} synthetic rows were accepted, and {times:,} failed on "
            f"{reason!r}. Loosen the rules, or use --diffusion off."
        )
    notes = tuple(
        f"{broken:.0%} of the real events break the rule {rule.text!r}."
        for rule in rules
        if (broken := 1 - rule.holds(x[rows.y]).mean()) > _OFTEN_BROKEN
    )
    return Synthesis([e[:wanted] for e in events], drawn, accepted, rejected, shortfall, notes)
