"""Taking lab values: checking them, matching them to readings, correcting and withdrawing."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StringConstraints

from pyedge.errors import InputError
from pyedge.gateway.calibrating import ConflictError
from pyedge.gateway.channel import Channel
from pyedge.gateway.clock import span, stamp
from pyedge.gateway.config import Section
from pyedge.gateway.results import Result, Status, spellings
from pyedge.gateway.store import Store, StoreError
from pyedge.gateway.store.labs import CORRECTED, LIVE, WITHDRAWN, Lab, Match
from pyedge.names import name_key
from pyedge.screening.classes import events

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500)]
Moment = Annotated[float, Field(strict=True, allow_inf_nan=False)] | Text

_AHEAD, _BEHIND = 120.0, 366 * 86400.0  # how far from now a time of sampling may be
_REPLICATES = 600.0  # scans of one name that are this close are of one sample
_NAME_LIFE = 12 * 3600.0  # between sampling and scanning, since names may come round daily
_PLAUSIBLE = 6.0  # standard deviations of the model's own lab values


class UnusualError(ConflictError):
    """A lab value that is stored only if it is confirmed."""


class LabEntry(Section):
    values: dict[Text, Annotated[float, Field(strict=True)] | Text | None]
    sampled_at: Moment | None = None
    sample: Text | None = None
    who: Text = ""
    why: Text = ""
    confirm: bool = False
    token: str = ""


def seconds_of(given: float | str, zone: tzinfo | None) -> float:
    """Unix seconds, from those or from an ISO time."""
    if not isinstance(given, str):
        return given
    try:
        parsed = datetime.fromisoformat(given)
    except ValueError:
        parsed = None
    if parsed is None or ":" not in given:
        raise InputError(f"{given!r} is not a time. Write it like 2026-03-01T14:30:00+01:00.")
    if parsed.tzinfo:
        return parsed.timestamp()
    if zone is None:
        raise InputError(f"{given} has no time zone. Add one, or set zone in the gateway's file.")
    first, second = (parsed.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first != second:
        raise InputError(f"the clocks changed at {given}. Add its offset, as in +01:00.")
    return first


class LabDesk:
    """Its calls block until the store has the value on the disk."""

    def __init__(self, store: Store, zone: tzinfo | None) -> None:
        self._store, self._labs, self._zone = store, store.labs, zone
        self.doubts_clock = False  # while a step of the clock is not yet on record

    def enter(self, channel: Channel, entry: LabEntry, source: str, replaces: int = 0) -> Lab:
        """A repeat counts once. `replaces` is the number of a lab value that this corrects."""
        try:
            return self._enter(channel, entry, source, replaces)
        except StoreError:
            self._store.readings.make_room()
            return self._enter(channel, entry, source, replaces)

    def withdraw(self, channel: Channel, number: int, who: str, why: str) -> None:
        with self._store.writing():
            facts = _facts(self._live(channel, number))
            self._labs.retire(channel.name, number, WITHDRAWN)
            self._store.audit(channel.name, who, "lab value withdrawn", why, **facts)

    def match_late(self, channel: Channel) -> None:
        """For lab values that came before their readings did."""
        for lab in self._labs.awaiting(channel.name):
            if match := self._matched(channel, lab).match:
                self._labs.attach(channel.name, lab.id, match)

    def _enter(self, channel: Channel, entry: LabEntry, source: str, replaces: int) -> Lab:
        name, values = channel.name, _values(channel, entry.values)
        sampled_at = None if entry.sampled_at is None else self._checked_time(entry.sampled_at)
        lab = Lab(sampled_at, entry.sample or None, values, entry.who or source, source)
        with self._store.writing():
            old = self._live(channel, replaces) if replaces else None
            if old and sampled_at is None and entry.sample is None:
                lab = replace(lab, sampled_at=old.sampled_at, sample=old.sample)
            if lab.sampled_at is None and (lab.sample is None or channel.is_polled):
                raise InputError(
                    "a lab value needs sampled_at, the time when its sample was taken."
                )
            is_same_sample = old and (old.sampled_at, old.sample) == (lab.sampled_at, lab.sample)
            if old and old.match and is_same_sample:  # its readings may be gone by now
                lab = replace(lab, match=old.match)
            else:
                lab = self._matched(channel, lab)
            rivals = self._rivals(channel, lab, replaces)
            live = [other for other in rivals if other.state == LIVE]
            # A file or a broker corrects by sending again, and may resend what someone has mended.
            own = [other for other in rivals if other.source == source != "http"]
            if own_live := next((other for other in own if other in live), None):
                own = []
            for other in () if old else (*live, *own):
                if values.items() <= other.values.items():
                    return other
            if own_live:
                old, lab = own_live, replace(lab, values=own_live.values | values)
            if clash := next((other for other in live if other is not old), None):
                raise ConflictError(
                    f"this sample has a value already, as lab value {clash.id}. Correct that one, "
                    "or give a second analysis a sample name of its own."
                )
            if not entry.confirm:
                _check_plausible(channel, lab)
            lab = replace(lab, id=self._labs.add(name, lab), entered_at=self._store.now())
            facts = _facts(lab) | ({"confirmed": True} if entry.confirm else {})
            if old:
                self._labs.retire(name, old.id, CORRECTED)
                facts["replaces"] = _facts(old)
            action = f"lab value {'corrected' if old else 'entered'}"
            self._store.audit(name, lab.who, action, entry.why, source=source, **facts)
        return lab

    def _rivals(self, channel: Channel, lab: Lab, but: int) -> list[Lab]:
        """Other entries for the same sample and target."""

        def is_rival(other: Lab) -> bool:
            # Sample names come round again, and are then another scan's.
            apart = abs(other.match.time - lab.match.time) if other.match and lab.match else 0
            is_same = lab.sampled_at is not None or apart <= _REPLICATES
            return is_same and other.id != but and not other.values.keys().isdisjoint(lab.values)

        return list(
            filter(is_rival, self._labs.of_sample(channel.name, lab.sampled_at, lab.sample))
        )

    def _live(self, channel: Channel, number: int) -> Lab:
        if (lab := self._labs.get(channel.name, number)) is None:
            raise InputError(f"{channel.name} has no lab value {number}. Check the number.")
        if lab.state != LIVE:
            raise ConflictError(f"lab value {number} was {lab.state} already. Look again.")
        return lab

    def _checked_time(self, given: float | str) -> float:
        time, now = seconds_of(given, self._zone), self._store.now()
        if not now - _BEHIND <= time <= now + _AHEAD:
            when = "in the future" if time > now else "over a year ago"
            raise InputError(
                f"the time of sampling is {when}: the gateway's clock says "
                f"{stamp(now, self._zone)}. Check the date, the time zone and that clock."
            )
        return round(time, 3)

    def _matched(self, channel: Channel, lab: Lab) -> Lab:
        found = self._readings_of(channel, lab)
        if isinstance(found, str):
            return replace(lab, note=found)
        last = found[-1]
        if channel.window is not None:
            start = last.time - channel.window
            earlier = self._store.readings.between(channel.name, start, last.time)
            found = _thinned([r for r in earlier if r.batch == last.batch], channel.row_step / 4)
        found = [r for r in found if r.row is not None and r.layout.inputs == last.layout.inputs]
        found = found or [last]
        times, rows = np.array([r.time for r in found]), np.array([r.row for r in found])
        match = Match(
            last.time, last.values, last.calibration, last.batch, last.layout, times, rows
        )
        return replace(lab, match=match)

    def _readings_of(self, channel: Channel, lab: Lab) -> list[Result] | str:
        """A sample's readings, or why it has none."""
        readings, time, reach = self._store.readings, lab.sampled_at, channel.match_within
        if lab.sample and not channel.is_polled:
            named = _sound(readings.named(channel.name, lab.sample))
            life = max(_NAME_LIFE, reach)
            if named := [r for r in named if time is None or abs(r.time - time) <= life]:
                if time is None and named[-1].time - named[0].time > _REPLICATES:
                    return "several scans have this name, so it needs its time of sampling"
                best = min(named, key=lambda result: abs(result.time - (time or 0)))
                return [r for r in named if abs(r.time - best.time) <= _REPLICATES]
            if time is None or channel.names_samples:
                return f"no scan{'' if time is None else f' within {span(life)}'} has this name yet"
        assert time is not None
        if self.doubts_clock:
            return "the gateway's clock was just set"
        near = readings.between(channel.name, time - reach, time + reach)
        if not (sound := _sound(near)):
            if near:
                return f"the inputs were bad then ({near[0].reason})"
            return f"the gateway has no reading within {span(reach)} of that time"
        if time > self._store.now() + 1:
            return "its time has not come yet"
        best = min(reversed(sound), key=lambda result: abs(result.time - time))
        # Scans are of separate samples, so the nearest is not good enough if another is as near.
        rivals = [r for r in sound if abs(r.time - time) < abs(best.time - time) + 60]
        if channel.names_samples and len({r.sample for r in rivals}) > 1:
            return "several samples were scanned at that time, so it needs its sample name"
        return [best]


def _sound(results: list[Result]) -> list[Result]:
    return [result for result in results if result.status != Status.BAD]


def _thinned(results: list[Result], step: float) -> list[Result]:
    return list({result.time // step: result for result in _sound(results)}.values())


def _facts(lab: Lab) -> dict[str, Any]:
    return {"lab": lab.id, "sampled_at": lab.sampled_at, "sample": lab.sample, "values": lab.values}


def _values(channel: Channel, given: Mapping[str, Any]) -> dict[str, Any]:
    schema = channel.sensor.model.schema
    targets = spellings(schema.targets)
    if strange := [name for name in given if name_key(name) not in targets]:
        raise InputError(f"{strange[0]!r} is not a target. Use {', '.join(schema.targets)}.")
    given = {targets[name_key(name)]: value for name, value in given.items()}
    row = schema.align_labels([schema.labels_by_name(given)], 1)[0].tolist() if given else []
    if not (values := {t: v for t, v in zip(schema.targets, row, strict=False) if v == v}):
        raise InputError(f"there is no value. Give one for {' or '.join(schema.targets)}.")
    if schema.classes:
        return {schema.targets[0]: schema.classes[int(events(schema.classes, np.array(row))[0])]}
    return values


def _check_plausible(channel: Channel, lab: Lab) -> None:
    model = channel.sensor.model
    if model.schema.classes:
        return
    for place, target in enumerate(model.schema.targets):
        mean, spread = (model.summaries[f"target.{name}"][place] for name in ("mean", "spread"))
        predicted = lab.match.predicted.get(target) if lab.match else None
        near = [mean] if predicted is None else [mean, predicted]
        value = lab.values.get(target)
        if value is not None and all(abs(value - at) > _PLAUSIBLE * spread for at in near):
            raise UnusualError(
                f"{target} = {value:g} is far from the usual {mean - 2 * spread:.4g} to "
                f"{mean + 2 * spread:.4g}. Check the decimal point and the unit. If it is right, "
                "confirm it."
            )
