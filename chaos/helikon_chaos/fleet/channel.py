"""Python objects over a socket pair, between the harness and a process of its own."""

import asyncio
import pickle
import socket
import struct
import threading
from typing import Any, Self

import cloudpickle

_LENGTH = struct.Struct("!Q")


def _framed(message: object) -> bytes:
    body: bytes = cloudpickle.dumps(message)
    return _LENGTH.pack(len(body)) + body


class Channel:
    """The blocking end. Any thread may send; one receives."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        frame = _framed(message)
        with self._lock:
            self._socket.sendall(frame)

    def receive(self) -> Any:
        """Raises `EOFError` once the other end has closed."""
        [length] = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            if not (piece := self._socket.recv(length - len(data))):
                raise EOFError
            data += piece
        return data


class AsyncChannel:
    """The harness's end. Sending never waits, so a frozen process cannot hold the harness up."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, connection: socket.socket) -> Self:
        return cls(*await asyncio.open_connection(sock=connection))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            self._writer.write(_framed(message))

    async def receive(self) -> Any:
        """Raises `EOFError` once the other end has closed."""
        try:
            [length] = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
            return pickle.loads(await self._reader.readexactly(length))
        except ConnectionError as error:
            raise EOFError from error

    def close(self) -> None:
        self._writer.transport.abort()
