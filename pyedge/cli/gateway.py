"""Running a gateway, and looking after its calibrations."""

import getpass
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pyedge.cli.arguments import AsJson
from pyedge.cli.showing import show_json
from pyedge.errors import InputError

if TYPE_CHECKING:
    from pyedge.gateway.config_file import ConfigFile
    from pyedge.gateway.store import Store

ConfigPath = Annotated[Path, typer.Argument(metavar="FILE", help="The gateway's TOML file.")]
SensorName = Annotated[str | None, typer.Argument(metavar="[SENSOR]", help="A sensor's name.")]


def serve(
    file: ConfigPath,
    check: Annotated[
        bool, typer.Option("--check", help="Try the file on its models and live tags, and stop.")
    ] = False,
) -> None:
    """Run sensors beside a PLC, with a page for lab values and recalibration."""
    from pyedge.gateway.process import become_the_service

    if check:
        _check(file)
    else:
        become_the_service(file)


def history(
    file: ConfigPath,
    sensor: SensorName = None,
    last: Annotated[int, typer.Option(min=1, max=10**9, help="How many entries.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show a gateway's audit trail: who changed what, when and why."""
    from pyedge.gateway.clock import stamp
    from pyedge.gateway.config_file import ConfigFile
    from pyedge.gateway.history import entry_in_words

    config = ConfigFile.read(file)
    with closing(_store(config)) as store:
        standings = store.calibrations.standings()
        names = list(standings) if sensor is None else [_known(sensor, list(standings))]
        entries = store.trail(sensor, last)[::-1]
        proposals = {name: store.calibrations.proposal(name) for name in names}
    if as_json:
        show_json(entries)
        return
    for entry in entries:
        when, why = stamp(entry["time"], config.settings.zone), entry["why"]
        what = entry_in_words(entry) + (f". Why: {why}" if why else "")
        print(_printable(f"{when}  {entry['sensor'] or '-'}  {entry['who']}  {what}"))
    for name, proposal in proposals.items():
        waiting = f"; {proposal.id} awaits approval" if proposal else ""
        print(f"{name} uses calibration {standings[name].calibration}{waiting}.")


def rollback(
    file: ConfigPath,
    sensor: SensorName = None,
    to: Annotated[
        int | None, typer.Option(min=1, max=10**15, help="A calibration's number in the history.")
    ] = None,
    why: Annotated[str, typer.Option(help="For the audit trail.")] = "",
    who: Annotated[str | None, typer.Option(help="Your login name, unless given.")] = None,
) -> None:
    """Go back to an earlier calibration or model. A running gateway follows within a second."""
    from pyedge.gateway.calibrating import Calibrator
    from pyedge.gateway.config_file import ConfigFile

    config = ConfigFile.read(file)
    name = _known(sensor, list(config.settings.sensors))
    with closing(_store(config)) as store:
        number = Calibrator(config, store).rollback(name, who or getpass.getuser(), why, to)
    print(f"{name} now uses calibration {number}.")


def _check(file: Path) -> None:
    import asyncio
    import logging

    from pyedge.gateway.checking import check
    from pyedge.gateway.config_file import ConfigFile
    from pyedge.gateway.logs import start_logging

    start_logging(logging.ERROR)
    findings = asyncio.run(check(ConfigFile.read(file)))
    print(*map(_printable, findings.lines), sep="\n")
    for fault in findings.faults[:-1]:
        print(f"error: {fault}", file=sys.stderr)
    if findings.faults:
        raise findings.faults[-1]
    print(f"{file} is in order. No output was written.")


def _store(config: "ConfigFile") -> "Store":
    from pyedge.gateway.store import Store

    if not config.store_path.exists():
        raise InputError(f"there is no store at {config.store_path}. Run pyedge serve first.")
    return Store(config)


def _known(name: str | None, names: list[str]) -> str:
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    raise InputError(f"name one of the gateway's sensors: {', '.join(names[:20])}.")


def _printable(text: str) -> str:
    """What someone typed cannot start a line of its own, or steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
