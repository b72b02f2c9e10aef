"""The gateway as a Modbus client, over TCP or RTU."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from pymodbus.client import AsyncModbusSerialClient, AsyncModbusTcpClient
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException, ModbusIOException

from pyedge.gateway.config import ModbusSettings, Tag
from pyedge.gateway.links import Fault, Link, LinkError, Reader, Writer
from pyedge.gateway.links.registers import MAX_READ, MAX_WRITE, Block, blocks

_READS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_REFUSALS = {
    1: "the device does not offer this function",
    2: "the device has no such register (they count from 0, so 40001 is register 0)",
    4: "the device reports a failure",
    6: "the device is busy",
    10: "the Modbus gateway has no path to the device",
    11: "the device behind the Modbus gateway does not answer",
}
_REST = 5.0  # seconds for which a silent unit on a serial line is left alone


class ModbusClient(Link):
    def __init__(self, name: str, settings: ModbusSettings) -> None:
        super().__init__(name)
        self._settings = settings
        self._client: Any = None
        self._resting: dict[int, float] = {}

    async def connect(self) -> None:
        settings = self._settings
        common: dict[str, Any] = {"timeout": settings.timeout, "retries": 0, "reconnect_delay": 0}
        if settings.serial:
            self._client = AsyncModbusSerialClient(**serial_line(settings), **common)
            where = f"cannot open {settings.serial}"
        else:
            self._client = AsyncModbusTcpClient(settings.host or "", port=settings.port, **common)
            where = f"no connection to {settings.host}:{settings.port}"
        if not await self._client.connect():
            raise LinkError(where)

    async def disconnect(self) -> None:
        if self._client:
            self._client.close()

    def reader(self, tags: Sequence[Tag], period: float) -> Reader:
        grouped = plan = blocks(tags, MAX_READ, self._settings.read_gap)
        planned_for = None

        async def read() -> list[Any]:
            nonlocal plan, planned_for
            if planned_for is not self._client:
                plan, planned_for = list(grouped), self._client
            values: list[Any] = [None] * len(tags)
            done = 0
            while done < len(plan):
                block = plan[done]
                refusal = await self._read(block, values)
                # Some devices refuse a range with a hole, and one wrong tag must not spoil others.
                if refusal == _REFUSALS[ExcCodes.ILLEGAL_ADDRESS] and len(block.tags) > 1:
                    plan[done : done + 1] = block.singles()
                    continue
                for place in block.tags if refusal else ():
                    values[place] = Fault(refusal)
                done += 1
            return values

        return read

    def writer(self, tags: Sequence[Tag]) -> Writer:
        plan = blocks(tags, MAX_WRITE, 0)

        async def write(values: Sequence[float]) -> dict[int, str]:
            problems: dict[int, str] = {}
            encoded = [block.encode(values, problems) for block in plan]
            if problems:
                return problems
            for block, registers in zip(plan, encoded, strict=True):
                refusal = await self._write(block, registers)
                if refusal == _REFUSALS[ExcCodes.ILLEGAL_ADDRESS] and len(block.tags) > 1:
                    for one in block.singles():
                        if own := await self._write(one, one.encode(values, problems)):
                            problems |= dict.fromkeys(one.tags, own)
                elif refusal:
                    problems |= dict.fromkeys(block.tags, refusal)
            return problems

        return write

    async def check_outputs(self, tags: Sequence[Tag]) -> dict[int, str]:
        values = await self.reader(tags, 1)()
        return {place: v.reason for place, v in enumerate(values) if isinstance(v, Fault)}

    async def _read(self, block: Block, into: list[Any]) -> str:
        call = getattr(self._client, _READS[block.table], None)
        answer = await self._ask(block, call, count=block.count)
        if isinstance(answer, str):
            return answer
        is_bits = block.table in ("coil", "discrete")
        registers = answer.bits[: block.count] if is_bits else answer.registers
        if len(registers) != block.count:
            return "the device's answer has the wrong length"
        block.decode(registers, into)
        return ""

    async def _write(self, block: Block, registers: list[int]) -> str:
        self.require()
        answer = await self._ask(block, self._client.write_registers, values=registers)
        return answer if isinstance(answer, str) else ""

    async def _ask(self, block: Block, call: Callable[..., Any] | None, **arguments: Any) -> Any:
        """The response, or why the device gave none."""
        self.require()
        assert call is not None
        client, silent = self._client, f"unit {block.unit} does not answer"
        if self._resting.get(block.unit, 0) > time.monotonic():
            return silent
        try:
            response = await call(block.address, device_id=block.unit, **arguments)
        except (ModbusException, OSError) as error:
            if client is not self._client:
                raise LinkError("the connection was lost") from error
            is_silent = isinstance(error, ModbusIOException) and client.connected
            if is_silent and self._settings.serial:
                # Other units share the line. The rest also outlasts a late answer, which RTU
                # could not tell from the next one.
                self._resting[block.unit] = time.monotonic() + _REST
                return silent
            raise self.fail("no answer" if is_silent else "the connection was lost") from error
        if response.isError():
            code = response.exception_code
            return _REFUSALS.get(code, f"the device refuses, with exception {code}")
        return response


def serial_line(settings: ModbusSettings) -> dict[str, Any]:
    return {
        "port": str(settings.serial),
        "baudrate": settings.baud,
        "parity": settings.parity,
        "stopbits": settings.stop_bits,
    }
