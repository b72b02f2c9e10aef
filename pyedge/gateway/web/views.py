"""What the page is told. Those that read the store run off the loop."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from pyedge.gateway.channel import Channel
from pyedge.gateway.history import entry_in_words
from pyedge.gateway.lab_rows import labels_for, on_value_scale
from pyedge.gateway.process import paced
from pyedge.gateway.service import Gateway
from pyedge.gateway.store.calibrations import Record
from pyedge.gateway.store.labs import Lab
from pyedge.graph import DISTANCE
from pyedge.metrics import score
from pyedge.names import split_unit
from pyedge.schema import Schema

_POINTS, _SCORED = 400, 30


def health(gateway: Gateway) -> dict[str, Any]:
    problems = _problems(gateway) + [
        f"{name}: {problem}"
        for name, channel in gateway.channels.items()
        for problem in channel.problems.values()
    ]
    statuses = Counter(channel.latest.status.name.lower() for channel in gateway.channels.values())
    return {"status": "degraded" if problems else "ok", "problems": problems, "sensors": statuses}


def overview(gateway: Gateway) -> dict[str, Any]:
    return {
        "gateway": gateway.config.name,
        "now": gateway.clock.wall(),
        "problems": _problems(gateway),
        "sensors": [
            {"sensor": name, "title": _title(channel), "status": channel.latest.status.name.lower()}
            for name, channel in gateway.channels.items()
        ],
    }


def latest(channel: Channel) -> dict[str, Any]:
    schema = channel.sensor.model.schema
    return {
        "sensor": channel.name,
        "title": _title(channel),
        **channel.latest.message(),
        "targets": schema.targets,
        "names": {target: _name_and_unit(schema, target)[0] for target in schema.targets},
        "units": {target: _name_and_unit(schema, target)[1] for target in schema.targets},
        "classes": schema.classes,
        "rmse": dict(zip(schema.targets, channel.sensor.model.rmse.tolist(), strict=True)),
        "alarms": channel.alarms,
        "problems": list(channel.problems.values()),
    }


def details(gateway: Gateway, channel: Channel) -> dict[str, Any]:
    store, name, schema = gateway.store, channel.name, channel.sensor.model.schema
    table, retired = store.calibrations, store.labs.retired(name)
    standing, proposal = table.standing(name), table.proposal(name)
    assert standing is not None

    def described(record: Record) -> dict[str, Any]:
        facts = {key: getattr(record, key) for key in ("id", "time", "parent", "report", "is_kept")}
        is_tainted = not retired.isdisjoint(record.labs)
        return facts | {"labs": len(record.labs), "is_tainted": is_tainted}

    scans = [] if channel.is_polled else store.readings.latest(name, 50)
    is_due = standing.changes != standing.tried and channel.settings.recalibration != "off"
    is_due |= standing.calibration != channel.calibration and "calibration" not in channel.problems
    return {
        "kind": schema.kind,
        "mode": channel.settings.recalibration,
        "age": gateway.clock.wall() - (store.readings.first_time(name) or gateway.clock.wall()),
        "has_feedback": schema.timing is not None,
        "is_polled": channel.is_polled,
        "is_recalibrating": is_due,
        "calibration": described(table.current(name)),
        "calibrations": list(map(described, table.used(name, 20))),
        "proposal": proposal and described(proposal),
        "attempt": json.loads(standing.attempt or "null"),
        "labs": [lab.message() for lab in store.labs.latest(name, 50)],
        "scores": _scores(channel, store.labs.usable(name, _SCORED)),
        "samples": list(dict.fromkeys(r.sample for r in reversed(scans) if r.sample)),
        "history": [entry | {"text": entry_in_words(entry)} for entry in store.trail(name, 30)],
        **_inputs(channel),
    }


def trend(gateway: Gateway, channel: Channel, seconds: float) -> dict[str, Any]:
    end, step = gateway.clock.wall(), seconds / _POINTS
    results = gateway.store.readings.trend(channel.name, end - seconds, end, step)
    if (now := channel.latest).time > (results[-1].time if results else end - seconds):
        results.append(now)
    labs = gateway.store.labs.usable(channel.name, _POINTS, end - seconds)
    spacing = max(step, channel.keep_every, channel.period)
    return {
        "start": end - seconds,
        "end": end,
        # Points further apart are not joined. Scans are of separate samples, so never are.
        "joined_within": 2.5 * spacing if channel.is_polled or channel.window else 0,
        "points": [[r.time, r.status.name.lower(), r.values] for r in paced(results)],
        "labs": [[lab.match.time, _plotted(channel, lab)] for lab in paced(labs) if lab.match],
    }


def _title(channel: Channel) -> str:
    return channel.settings.title or channel.name


def _problems(gateway: Gateway) -> list[str]:
    problems = [f"{name}: {link.problem}" for name, link in gateway.links.items() if link.problem]
    stuck = ["a sensor's cycle has stopped"] if gateway.is_stuck else []
    return [*problems, *dict.fromkeys(list(gateway.problems.values())), *stuck]


def _plotted(channel: Channel, lab: Lab) -> dict[str, float]:
    schema = channel.sensor.model.schema
    values = on_value_scale(schema, labels_for(schema, lab)).tolist()
    return {target: v for target, v in zip(schema.targets, values, strict=True) if v == v}


def _scores(channel: Channel, labs: list[Lab]) -> dict[str, Any]:
    """Of what went out under the calibration in use, against the lab."""
    pairs = [(_plotted(channel, lab), lab.match) for lab in labs if lab.match]
    pairs = [pair for pair in pairs if pair[1].calibration == channel.calibration]
    scores = {}
    for target in channel.sensor.targets:
        names = target, f"{target}_lower", f"{target}_upper"
        rows = [[values.get(target), *map(match.predicted.get, names)] for values, match in pairs]
        scores[target] = asdict(score(*np.array(rows, float).reshape(-1, 4).T))
    return scores


def _inputs(channel: Channel) -> dict[str, Any]:
    result, model = channel.latest, channel.sensor.model
    layout, points = result.layout, len(result.layout.axis)
    if result.row is None:
        return {"inputs": [], "spectrum": None}
    cells = [v if isinstance(v, str) or np.isfinite(v) else None for v in result.row.tolist()]
    pairs = list(zip(layout.inputs, cells, strict=True))[points:]
    named = [[*_name_and_unit(model.schema, name), value] for name, value in pairs]
    usual = model.graph.tensor(DISTANCE, "centre")[:points].tolist()
    spectrum = {"axis": layout.axis, "values": cells[:points], "usual": usual}
    return {"inputs": named, "spectrum": spectrum if points else None}


def _name_and_unit(schema: Schema, column: str) -> tuple[str, str]:
    name, unit = split_unit(column)
    return name, unit or schema.units.get(column, "")
