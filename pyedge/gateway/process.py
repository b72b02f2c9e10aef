"""Keeping the service small, and its cycles ahead of its other work."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

Item = TypeVar("Item")

_BURST = 0.0005  # seconds
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "PYDANTIC_DISABLE_PLUGINS": "1",
}
_FRUGAL = {
    # Or glibc keeps a heap for each thread, and never returns what loading a model took.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "32768",
}


def command_for(module: str, argument: object) -> tuple[list[str], dict[str, str]]:
    """The arguments and the environment."""
    inherited = {name: value for name, value in os.environ.items() if name not in _FRUGAL}
    return [sys.executable, "-P", "-m", module, str(argument)], inherited | _ENVIRONMENT


def become_the_service(file: Path) -> NoReturn:
    """In place of this process, and with its id. The command line's libraries take 7 MB."""
    command, environment = command_for("pyedge.gateway", file)
    os.execve(sys.executable, command, environment | _FRUGAL)


def give_way() -> None:
    """Keep the calling thread from taking the core off a cycle whenever it wakes.

    It is not made nicer: a starved thread that holds Python's lock would stop the cycles too.
    """
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def paced(items: Iterable[Item]) -> Iterator[Item]:
    """For a thread's long loop. It pauses, since the kernel lets a busy thread run for 4 ms."""
    until = time.monotonic() + _BURST
    for item in items:
        yield item
        if time.monotonic() > until:
            time.sleep(2 * _BURST)
            until = time.monotonic() + _BURST
