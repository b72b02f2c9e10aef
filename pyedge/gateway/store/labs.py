"""Lab values, each with the raw inputs of its sample. None is ever changed in place."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyedge.arrays import Floats
from pyedge.gateway.results import Layout, Row, packed, unpacked
from pyedge.gateway.store.database import Database
from pyedge.gateway.store.readings import ReadingTable

LIVE, CORRECTED, WITHDRAWN = "live", "corrected", "withdrawn"
_AWAITED = 7 * 86400  # seconds for which a lab value may still find its scan
KEPT = 10_000  # for each sensor. The audit trail has the older ones' values, without inputs


@dataclass(frozen=True, eq=False)
class Match:
    """The readings that belong to a sample: replicate scans, one row, or a window."""

    time: float
    predicted: dict[str, float | None]  # what went out then
    calibration: int
    batch: str | None
    layout: Layout
    times: Floats
    rows: Row


@dataclass(frozen=True, eq=False)
class Lab:
    sampled_at: float | None
    sample: str | None
    values: dict[str, Any]  # numbers, or the name of a class
    who: str
    source: str
    id: int = 0
    state: str = LIVE
    entered_at: float = 0.0
    note: str = ""  # why it has no match
    match: Match | None = None

    def message(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name != "match"}
        match = self.match
        return facts | {"matched_at": match and match.time, "predicted": match and match.predicted}


class LabTable:
    def __init__(self, database: Database, readings: ReadingTable) -> None:
        self._db, self._readings = database, readings

    def add(self, sensor: str, lab: Lab) -> int:
        with self._db.writing() as sql:
            number = self._db.insert(
                "labs",
                sensor=sensor,
                state=LIVE,
                sampled_at=lab.sampled_at,
                sample=lab.sample,
                results=json.dumps(lab.values),
                entered_at=self._db.now(),
                who=lab.who,
                source=lab.source,
                note=lab.note,
            )
            sql.execute(
                "DELETE FROM labs WHERE id IN "
                "(SELECT id FROM labs WHERE sensor = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (sensor, KEPT),
            )
            self._changed(sensor)
            if lab.match:
                self.attach(sensor, number, lab.match)
        return number

    def attach(self, sensor: str, number: int, match: Match) -> None:
        with self._db.writing() as sql:
            layout = self._readings.layout_id(match.layout)
            cells = match.time, json.dumps(match.predicted), match.calibration, match.batch, layout
            sql.execute(
                "UPDATE labs SET note = '', matched_at = ?, predicted = ?, calibration = ?, "
                "batch = ?, layout = ?, times = ?, inputs = ? WHERE id = ?",
                (*cells, match.times.tobytes(), packed(match.rows), number),
            )
            self._changed(sensor)

    def retire(self, sensor: str, number: int, state: str) -> None:
        with self._db.writing() as sql:
            sql.execute("UPDATE labs SET state = ? WHERE id = ?", (state, number))
            self._changed(sensor)

    def get(self, sensor: str, number: int) -> Lab | None:
        return next(iter(self._select(sensor, "id = ?", number)), None)

    def of_sample(self, sensor: str, sampled_at: float | None, sample: str | None) -> list[Lab]:
        where = "sampled_at IS ? AND sample IS ? COLLATE NOCASE ORDER BY id"
        return self._select(sensor, where, sampled_at, sample)

    def latest(self, sensor: str, most: int) -> list[Lab]:
        """In any state, the last entered first."""
        return self._select(sensor, "1 ORDER BY id DESC LIMIT ?", most)

    def usable(self, sensor: str, most: int, since: float = -1e300) -> list[Lab]:
        """The latest that are live and matched, oldest first."""
        where = "state = 'live' AND matched_at >= ? ORDER BY matched_at DESC, id DESC LIMIT ?"
        return self._select(sensor, where, since, most)[::-1]

    def awaiting(self, sensor: str) -> list[Lab]:
        where = (
            "state = 'live' AND matched_at IS NULL AND entered_at > ? ORDER BY id DESC LIMIT 200"
        )
        return self._select(sensor, where, self._db.now() - _AWAITED)

    def retired(self, sensor: str) -> set[int]:
        query = "SELECT id FROM labs WHERE sensor = ? AND state IN ('corrected', 'withdrawn')"
        return {row[0] for row in self._db.rows(query, sensor)}

    def _changed(self, sensor: str) -> None:
        self._db.rows("UPDATE sensors SET changes = changes + 1 WHERE name = ?", sensor)

    def _select(self, sensor: str, where: str, *arguments: object) -> list[Lab]:
        query = f"SELECT * FROM labs WHERE sensor = ? AND {where}"
        return [self._lab(row) for row in self._db.rows(query, sensor, *arguments)]

    def _lab(self, row: sqlite3.Row) -> Lab:
        match = None
        if row["matched_at"] is not None:
            times = np.frombuffer(row["times"], np.float64)
            match = Match(
                row["matched_at"],
                json.loads(row["predicted"]),
                row["calibration"],
                row["batch"],
                self._readings.layout(row["layout"]),
                times,
                unpacked(row["inputs"]).reshape(len(times), -1),
            )
        names = ("sampled_at", "sample", "who", "source", "id", "state", "entered_at", "note")
        return Lab(values=json.loads(row["results"]), match=match, **{n: row[n] for n in names})
