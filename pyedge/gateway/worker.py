"""A second process, for work that must not hold up a cycle or stay in the service's memory."""

import asyncio
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pyedge.errors import InputError
from pyedge.gateway.process import command_for, give_way

Answer = TypeVar("Answer")


class Worker:
    """Runs one call at a time. It starts when needed, and ends after `linger` idle seconds."""

    def __init__(self, niceness: int, linger: float | None, limit: float) -> None:
        self._niceness, self._linger, self._limit = niceness, linger, limit
        self._process: asyncio.subprocess.Process | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._lock = asyncio.Lock()

    async def call(self, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """Raises InputError, whatever went wrong."""
        request = await asyncio.to_thread(pickle.dumps, (function, arguments))
        async with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                async with asyncio.timeout(self._limit):
                    answer, problem = pickle.loads(await self._exchange(request))
            except (OSError, EOFError) as error:
                await self.stop()
                cause = "took too long" if isinstance(error, TimeoutError) else "ended early"
                raise InputError(f"the worker process {cause}. Check the free memory.") from error
            if self._linger is not None:
                self._idle = asyncio.get_running_loop().call_later(self._linger, self._dismiss)
        if problem:
            raise problem
        return answer  # type: ignore[no-any-return]

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    def _dismiss(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()

    async def _exchange(self, request: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            command, environment = command_for(__name__, self._niceness)
            self._process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=environment,
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(request)
        await self._process.stdin.drain()
        size = int.from_bytes(await self._process.stdout.readexactly(8))
        return await self._process.stdout.readexactly(size)


def _serve(niceness: int) -> None:
    os.nice(niceness)
    give_way()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's print cannot spoil an answer
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the service has gone
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, InputError | None] = function(*arguments), None
            except InputError as error:
                answer = None, error
            except Exception as error:
                answer = None, InputError(f"{type(error).__name__}: {error}")
            content = pickle.dumps(answer)
            answers.write(len(content).to_bytes(8) + content)
            answers.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
