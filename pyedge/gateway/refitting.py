"""One recalibration, as the worker process runs it."""

import time
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np

from pyedge.gateway.calibrating import Attempt, Calibrator, opened
from pyedge.gateway.config_file import ConfigFile
from pyedge.gateway.lab_rows import LabRows, lab_rows
from pyedge.gateway.store import Store
from pyedge.ledger import MAX_LABELLED
from pyedge.model_file import pack
from pyedge.sensor import Sensor

_MOST_LABS = 2000
_WORTH_ASKING = 1.25  # an interval that is this many times wider or narrower
_TAINTED = "The calibration in use was fitted to a lab value that was since corrected or withdrawn."


def refit(config: ConfigFile, name: str, period: float, lead: float) -> str:
    """Tries the sensor's lab values, records the outcome in the store, and gives the verdict.

    `lead` is how far the gateway's clock is ahead of the system's.
    """
    with closing(Store(config, lambda: time.time() + lead)) as store:
        attempt, calibrator = _attempt(config, store, name), Calibrator(config, store)
        calibrator.periods[name] = period
        calibrator.settle(name, attempt)
    return str(attempt.report["verdict"])


def _attempt(config: ConfigFile, store: Store, name: str) -> Attempt:
    """From the calibration in use, or, if one of its lab values is gone, from its model file."""
    table = store.calibrations
    standing, current = table.standing(name), table.current(name)
    assert standing is not None
    labs = store.labs.usable(name, _MOST_LABS)
    is_tainted = not store.labs.retired(name).isdisjoint(current.labs)
    content, installed = table.content(current.id), table.content(current.model)
    sensor = opened(content, f"calibration {current.id}")
    if is_tainted or len(sensor.model.calibration.ledger or ()) + len(labs) > MAX_LABELLED:
        sensor = opened(installed, f"calibration {current.model}")
    rows = lab_rows(sensor.model.schema, labs, config.settings.sensors[name].time_unit or 1.0)
    report: dict[str, Any] = {
        "verdict": "No lab value suits this model.",
        "targets": {},
        "notes": [],
    }
    proposal, news = None, ""
    if rows:
        result = sensor.recalibrate(rows.inputs, rows.labels, **rows.roles)
        report = asdict(result.report)
        if not result.accepted and (news := _refreshed(sensor, result.sensor, rows)):
            report |= {"verdict": f"The values stay as they are, but {news}.", "targets": {}}
        proposal = pack(result.sensor.model) if result.accepted or news else None
    if is_tainted:
        report["notes"] = [f"{_TAINTED} The comparison is with the model file.", *report["notes"]]
        if proposal is None:
            report |= {
                "verdict": f"{_TAINTED} Go back to the model file.",
                "targets": {},
                "notes": [],
            }
            return Attempt(current, standing.changes, (), report, installed)
    return Attempt(current, standing.changes, rows.labs if rows else (), report, proposal)


def _refreshed(old: Sensor, new: Sensor, rows: LabRows) -> str:
    """What changed in intervals and limits, if it is enough to trouble anyone with."""
    before, after = (sensor.assess(rows.inputs, **rows.roles) for sensor in (old, new))
    labelled = np.isfinite(rows.labels).any(axis=1) & (before.status != "bad")
    if old.model.schema.classes or not labelled.any():
        return ""
    widths = (np.median((r.upper - r.lower)[labelled], axis=0) / 2 for r in (before, after))
    news = [
        f"the interval of {target} goes from \u00b1{was:.3g} to \u00b1{now:.3g}"
        for target, was, now in zip(old.targets, *widths, strict=True)
        if max(was, now) > _WORTH_ASKING * min(was, now)
    ]
    doubted, left = ((r.status[labelled] != "good").sum() for r in (before, after))
    if doubted - left >= max(3, labelled.sum() / 5):
        news.append(f"{doubted - left} of the lab's samples no longer count as unusual")
    return ", and ".join(news)
