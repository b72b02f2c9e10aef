"""A pytest plugin that runs the kernel tests on emulated ARM CPUs.

The tests and their references run here. While a test's instruction set is the name of a CPU, its
calls into pyedge._core go through a pipe to that CPU's build, which runs this file as a program.
"""

import os
import pickle
import sys
from types import MethodType

import numpy as np

from pyedge import _core

MODELS = {"blend", "network", "pls", "line", "dryer", "tmp_path"}  # of more than kernels
processes = {}


class Remote:
    """An object that stays in the other process."""

    def __init__(self, cpu, number):
        self._cpu, self._number = cpu, number

    def __call__(self, *arguments, **named):
        return ask(self._cpu, "call", self, arguments, named)

    def __getattr__(self, name):
        return ask(self._cpu, "get", self, name)


def send(message, file, number_of):
    class Sender(pickle.Pickler):
        def persistent_id(self, thing):
            # NumPy 1.24 cannot read what NumPy 2 pickles.
            if isinstance(thing, np.ndarray):
                return thing.tobytes(), thing.dtype.str, thing.shape
            return (thing.item(),) if isinstance(thing, np.generic) else number_of(thing)

    Sender(file).dump(message)
    file.flush()


def receive(file, thing_of):
    class Receiver(pickle.Unpickler):
        def persistent_load(self, key):
            if isinstance(key, int):
                return thing_of(key)
            return np.frombuffer(*key[:2]).reshape(key[2]).copy() if key[1:] else key[0]

    return Receiver(file).load()


def ask(cpu, *request):
    from emulation.cpus import CPUS

    process = processes[cpu] = processes.get(cpu) or CPUS[cpu].python(__file__)
    send(request, process.stdin, lambda thing: thing._number if type(thing) is Remote else None)
    answer = receive(process.stdout, lambda number: Remote(cpu, number))
    if isinstance(answer, Exception):
        raise answer
    return answer


def serve():
    things = [_core]

    def number_of(thing):
        is_native = isinstance(type(thing), type(_core.Program))
        if not (is_native or isinstance(thing, (type(_core.Program), MethodType, type(len)))):
            return None
        things.append(thing)
        return len(things) - 1

    while sys.stdin.buffer.peek(1):
        action, thing, *rest = receive(sys.stdin.buffer, things.__getitem__)
        try:
            answer = getattr(thing, *rest) if action == "get" else thing(*rest[0], **rest[1])
        except Exception as error:
            answer = error
        send(answer, sys.stdout.buffer, number_of)


def pytest_load_initial_conftests():
    from emulation.cpus import CPUS

    def forwarded(name, local):
        def call(_, *arguments, **named):
            cpu = os.environ.get("PYEDGE_ISA")
            return (getattr(Remote(cpu, 0), name) if cpu else local)(*arguments, **named)

        return type(name, (), {"__new__": call})  # a class, since annotations use it as one

    for name, local in list(vars(_core).items()):
        if callable(local) and local is not _core.PlanError:
            setattr(_core, name, forwarded(name, local))
    _core.instruction_sets = lambda: [name for name, cpu in CPUS.items() if not cpu.lack]
    _core.instruction_set = lambda: os.environ.get("PYEDGE_ISA")


def pytest_collection():
    from hypothesis import settings

    settings.register_profile("emulated", settings.get_profile("seeded"), max_examples=15)
    settings.load_profile("emulated")


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if "instruction_set" in item.fixturenames and not MODELS & set(item.fixturenames)
    ]


if __name__ == "__main__":
    serve()
