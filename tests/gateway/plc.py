"""A Modbus device written from the specification, so that it shares no code with the gateway."""

import socket
import struct
import threading
from contextlib import suppress


class Plc:
    """Answers over TCP, or over a serial line with `answer_rtu`."""

    def __init__(self):
        self.memory = bytearray(2 * 65536)
        self.absent = set()  # registers that it refuses
        self.locked = set()  # and that it refuses to write
        self.requests = []  # function, address, count
        self.on_write = lambda address, count: None
        self.is_hung = False
        self.port = 0
        self._sockets = []

    def put(self, address, form, *values):
        struct.pack_into(form, self.memory, 2 * address, *values)

    def get(self, address, form):
        values = struct.unpack_from(form, self.memory, 2 * address)
        return values[0] if len(values) == 1 else values

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self._sockets = listener.getsockname()[1], [listener]
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        return self

    def stop(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def answer(self, request):
        function, address, count = struct.unpack_from(">BHH", request)
        self.requests.append((function, address, count))
        asked, is_write = range(address, address + count), function == 16
        if function not in (1, 3, 4, 16) or count > (123 if is_write else 125):
            return bytes([function | 0x80, 1])
        if any(at in asked for at in self.absent | (self.locked if is_write else set())):
            return bytes([function | 0x80, 2])
        if is_write:
            self.memory[2 * address : 2 * (address + count)] = request[6:]
            self.on_write(address, count)
            return request[:5]
        if function == 1:
            bits = sum(bool(self.get(at, ">H")) << (at - address) for at in asked)
            return bytes([1, (count + 7) // 8]) + bits.to_bytes((count + 7) // 8, "little")
        return bytes([function, 2 * count]) + self.memory[2 * address : 2 * (address + count)]

    def answer_rtu(self, line, unit):
        """Until the line closes. Other units' requests get no answer."""
        with suppress(OSError, IndexError):
            while True:
                frame = line.read(8)
                frame += line.read(frame[6] + 1) if frame[1] == 16 else b""
                assert frame[-2:] == _crc(frame[:-2])
                if frame[0] == unit:
                    answer = frame[:1] + self.answer(frame[1:-2])
                    line.write(answer + _crc(answer))
                    line.flush()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                connection = listener.accept()[0]
                self._sockets.append(connection)
                threading.Thread(target=self._talk, args=[connection], daemon=True).start()

    def _talk(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, struct.error), connection.makefile("rb") as incoming:
            while True:
                number, _, length, unit = struct.unpack(">HHHB", incoming.read(7))
                request = incoming.read(length - 1)
                if not self.is_hung:
                    answer = self.answer(request)
                    header = struct.pack(">HHHB", number, 0, len(answer) + 1, unit)
                    connection.sendall(header + answer)


def _crc(frame):
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0xA001 if crc & 1 else 0)
    return crc.to_bytes(2, "little")
