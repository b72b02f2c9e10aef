"""Coverage, widths and status on the fixed test rows, after the default transfer."""

import numpy as np

from pyedge.arrays import Floats
from pyedge.model import Model
from pyedge.readings import Readings
from pyedge.recalibration.policy import recalibrate
from pyedge.sensor import Sensor
from pyedge_training.new_line import move
from tasks import Task, print_table


def coverage(tasks: list[Task]) -> None:
    rows, pools, flagged = [], {}, []
    for task in tasks:
        model, kind = task.trained("auto"), task.roles["kind"]
        moved = {kind: [move(model, task.target)[0]]}
        if kind == "spectra":
            draws = (task.target.take(np.array(draw)) for draw in task.roles["draws"])
            moved["spectra, 10 labels"] = [recalibrate(model, lab)[0] for lab in draws]
            shares = [_flagged(task, some) for some in ([model], *reversed(moved.values()))]
            flagged.append([task.name, *(f"{share:.1%}" for share in shares)])
        for pool, models in moved.items():
            inside, widths = np.concatenate([_intervals(task, m) for m in models], axis=1)
            pools.setdefault(pool, []).append(inside[np.isfinite(inside)])
            for t, target in enumerate(task.roles["targets"]):
                figures = f"{np.nanmean(inside[:, t]):.1%}", f"{np.nanmean(widths[:, t]):.3g}"
                rows.append([f"{task.name} {target}{pool.removeprefix(kind)}", *figures])
    print_table(["", "Coverage", "Mean half width"], rows)
    print_table(["", "Pooled"], [[n, f"{np.concatenate(p).mean():.1%}"] for n, p in pools.items()])
    if flagged:
        print_table(["Flagged", "Unchanged", "After 10 labels", "After all"], flagged)


def _readings(task: Task, model: Model) -> Readings:
    test = task.test
    return Sensor(model).assess(test.inputs, time=test.times, batch=test.batches, labs=test.labels)


def _flagged(task: Task, models: list[Model]) -> float:
    return float(np.mean([_readings(task, model).status != "good" for model in models]))


def _intervals(task: Task, model: Model) -> Floats:
    """[2, rows, targets]: whether the truth is inside, and the half width; NaN if not scored."""
    found = _readings(task, model)
    inside = (found.lower <= task.truth) & (task.truth <= found.upper)
    return np.where(np.isfinite(task.truth), [inside, (found.upper - found.lower) / 2], np.nan)
