"""Noticing that a sensor's model file has changed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pyedge.errors import InputError
from pyedge.gateway.calibrating import GATEWAY, Calibrator, model_bytes
from pyedge.gateway.channel import Channel
from pyedge.gateway.config_file import ConfigFile
from pyedge.gateway.logs import warn
from pyedge.gateway.store import Store, StoreError

Stamp = tuple[int, int, int] | None

_LOOK = 1.0  # seconds. A file is read once it has stayed the same from one look to the next


class ModelFiles:
    def __init__(self, config: ConfigFile, store: Store, calibrator: Calibrator) -> None:
        self._config, self._store, self._calibrator = config, store, calibrator
        self._paths = {name: sensor.model for name, sensor in config.settings.sensors.items()}
        self._read: dict[str, Stamp] = {}

    def take(self, name: str) -> str:
        """Install it if it is new. Gives why it was refused, or raises if there is no other."""
        self._read[name] = _stamp(self._paths[name])
        try:
            self._calibrator.take_file(name, model_bytes(self._paths[name]))
        except InputError as error:
            if self._store.calibrations.standing(name) is None:
                raise self._config.placed(("sensors", name, "model"), error) from error
            if isinstance(error, StoreError):
                self._read[name] = None  # so that it is tried again
            else:
                self._record(name, str(error))
            return f"the model file was refused, and the last good one runs on: {error}"
        return ""

    async def watch(
        self, channels: Mapping[str, Channel], change: Callable[..., Awaitable[str]]
    ) -> None:
        before: dict[Path, Stamp] = {}
        while True:
            await asyncio.sleep(_LOOK)
            stamps = await asyncio.to_thread(lambda: {p: _stamp(p) for p in self._paths.values()})
            for name, path in self._paths.items():
                if stamps[path] and self._read[name] != stamps[path] == before.get(path):
                    with suppress(StoreError):
                        refusal = await change(self.take, name)
                        channels[name].problems.pop("model", None)
                        channels[name].problems |= {"model": refusal} if refusal else {}
            before = stamps

    def _record(self, name: str, problem: str) -> None:
        warn("model file refused", sensor=name, problem=problem)
        with suppress(StoreError):
            if [entry["why"] for entry in self._store.trail(name, 1)] != [problem]:
                self._store.audit(name, GATEWAY, "model refused", problem)


def _stamp(path: Path) -> Stamp:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_ino, facts.st_size, facts.st_ctime_ns
    return None
