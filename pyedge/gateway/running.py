"""`pyedge serve`: the gateway with its page, its folders and its subscriptions."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any

from pyedge.gateway import intake
from pyedge.gateway.clock import Clock
from pyedge.gateway.config_file import ConfigFile
from pyedge.gateway.folders import watched
from pyedge.gateway.process import give_way
from pyedge.gateway.service import Gateway, Task
from pyedge.gateway.web.server import WebServer
from pyedge.gateway.worker import Worker


async def serve(
    config: ConfigFile,
    stop: asyncio.Event,
    clock: Clock | None = None,
    on_ready: Callable[[Gateway, str], list[Task]] = lambda gateway, address: [],
) -> None:
    """`on_ready` gets the gateway and its page's address, and may add tasks."""
    fleet = fleet_task(config)
    gateway = Gateway(config, clock)
    has_scans = any(settings.scan_folder for settings in config.settings.sensors.values())
    reader = Worker(niceness=1, linger=None if has_scans else 30, limit=120)
    with ExitStack() as on_failure:
        on_failure.callback(gateway.close)
        intake.subscribe(gateway)
        tasks: list[Task] = [folder.run for folder in watched(gateway, reader)]
        web = WebServer(gateway)
        on_failure.pop_all()
    tasks += [web.run, *([partial(fleet, gateway)] if fleet else [])]
    try:
        await gateway.run(stop, *tasks, *on_ready(gateway, web.address))
    finally:
        await reader.stop()


def fleet_task(config: ConfigFile) -> Callable[[Gateway], Coroutine[Any, Any, None]] | None:
    if config.settings.fleet is None:
        return None
    if config.settings.mqtt is None:
        raise config.fault(("fleet",), "this needs a broker. Add an [mqtt] table")
    agent = import_module("pyedge.fleet.agent")
    settings = config.section(agent.Settings, config.settings.fleet, ("fleet",))
    return lambda gateway: agent.run(gateway, settings)


def until_signalled() -> asyncio.Event:
    """For the main thread of a process that is given over to the gateway."""
    sys.setswitchinterval(0.0002)  # so long may another thread keep a cycle waiting
    gc.set_threshold(700, 10, 100)  # a full collection walks every reading that waits for the disk
    threads = ThreadPoolExecutor(4, initializer=give_way)
    asyncio.get_running_loop().set_default_executor(threads)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
