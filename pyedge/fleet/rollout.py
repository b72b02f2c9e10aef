"""Sending a model to a fleet, canaries first."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyedge.errors import InputError
from pyedge.fleet import messages
from pyedge.fleet.connection import Fleet
from pyedge.fleet.messages import Status
from pyedge.fleet.signing import claimed_release

_CANARY_SHARE = 0.1
_SLACK = 300.0  # seconds beyond the probation, for the download and a recalibration


@dataclass(frozen=True)
class Rollout:
    failures: dict[str, str]  # the reason, by device
    passed_canaries: bool
    running: tuple[str, ...]
    offline: tuple[str, ...]  # these get it when they return


def roll_out(
    fleet: Fleet,
    signed_for: Callable[[Sequence[str]], bytes],
    devices: Sequence[str] = (),
    canaries: Sequence[str] = (),
    timeout: float | None = None,
    say: Callable[[str], object] = print,
) -> Rollout:
    """To `devices`, or to all. `signed_for` gives the file for some devices, or for all."""
    statuses, online = fleet.snapshot()
    able = [name for name, status in statuses.items() if status.state != messages.OFF]
    for name in {*devices, *canaries}.difference(able):
        raise InputError(
            f"{name} takes no updates for the fleet {fleet.name}. See `pyedge fleet status`."
        )
    wanted = list(devices or able)
    present = [name for name in wanted if name in online]
    canaries = canaries or present[: math.ceil(_CANARY_SHARE * len(present))]
    if not canaries or not set(canaries) <= set(present):
        raise InputError(
            f"a canary must be one of the devices, online and with a trusted key, and of the fleet "
            f"{fleet.name} {len(present)} are. See `pyedge fleet status`."
        )

    say(f"Trying it on {', '.join(canaries)}.")
    trial = signed_for(canaries)
    try:
        for name in canaries:
            fleet.send(trial, name)
        failures = _await(fleet, trial, canaries, timeout)
    finally:
        for name in canaries:
            fleet.send(b"", name)
    if failures:
        return Rollout(failures, False, tuple(n for n in canaries if n not in failures), ())

    say(f"The canaries run it. Sending it to all {len(wanted)}.")
    content = signed_for(devices)
    for device in devices or [""]:
        fleet.send(content, device)
    for name in () if devices else able:
        fleet.send(b"", name)  # older models of their own, which they would have to refuse
    failures = _await(fleet, content, wanted, timeout, spare_offline=True)
    statuses, number = fleet.snapshot()[0], _number(content)
    running = [name for name in wanted if _verdict(statuses[name], number, "-") == ""]
    offline = [name for name in wanted if name not in running and name not in failures]
    return Rollout(failures, True, tuple(running), tuple(offline))


def _await(
    fleet: Fleet,
    content: bytes,
    names: Sequence[str],
    timeout: float | None,
    spare_offline: bool = False,
) -> dict[str, str]:
    number, sent = _number(content), messages.message_id(content)

    def verdicts() -> dict[str, str | None]:
        found = {name: _verdict(fleet.statuses[name], number, sent) for name in names}
        return {n: v for n, v in found.items() if v or n in fleet.online or not spare_offline}

    seconds = timeout or _SLACK + min(max(fleet.statuses[n].probation for n in names), 1e6)
    fleet.wait_until(lambda: None not in verdicts().values(), seconds)
    late = f"no verdict within {seconds:g} s"
    return {name: verdict or late for name, verdict in verdicts().items() if verdict != ""}


def _verdict(status: Status, number: int, sent: str) -> str | None:
    """Empty if it runs that release, the reason if it will not, and None if it has yet to say."""
    if status.refused == sent:
        return f"refused: {status.refusal}"
    if status.release != number or status.state == messages.PROBATION:
        return None
    is_in_use = status.state in (messages.RUNNING, messages.ORIGINAL)
    return "" if is_in_use else f"{status.state}: {status.reason}"


def _number(content: bytes) -> int:
    release = claimed_release(content)
    assert release is not None
    return release.number
