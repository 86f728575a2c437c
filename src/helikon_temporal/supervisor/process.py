"""One worker process, as its supervisor sees it."""

import asyncio
import pickle
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, TypeAlias

from helikon_temporal.supervisor.ledger import Ledger
from helikon_temporal.supervisor.messages import HEADER, Order, Ready, Rescue, Rescued, Serve, framed

Command: TypeAlias = Callable[[int], Sequence[str]]
"""The arguments that start a worker whose `Lifeline` is on the given file descriptor."""

_SECONDS_TO_PROVE_ITSELF = 5.0
_SECONDS_TO_ABORT_START = 5.0
_SECONDS_FOR_LAST_WORDS = 0.05


class WorkerProcess:
    def __init__(
        self, process: asyncio.subprocess.Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.pid = process.pid
        self.ledger = Ledger()
        self.ready: Ready | None = None
        self.rescues: dict[str, Rescue] = {}
        """Those that it was given and has not finished, by the dead worker's identity."""
        self._serving_since: float | None = None
        self._process, self._reader, self._writer = process, reader, writer

    @classmethod
    async def start(cls, command: Command) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *command(theirs.fileno()), pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL
            )
        return cls(process, *await asyncio.open_connection(sock=ours))

    @property
    def serving(self) -> bool:
        return self._serving_since is not None

    @property
    def proven(self) -> bool:
        """Whether it got past start-up. A run that kills its workers must not make the supervisor give up."""
        if self._serving_since is None:
            return False
        return bool(self.ledger) or time.monotonic() - self._serving_since > _SECONDS_TO_PROVE_ITSELF

    def serve(self) -> None:
        self._serving_since = time.monotonic()
        self._send(Serve())

    def rescue(self, order: Rescue) -> None:
        self.rescues[order.identity] = order
        self._send(order)

    def stop(self) -> None:
        """Gracefully, and by force if it outstays its grace."""
        self._signal(signal.SIGTERM)
        seconds = self.ready.seconds_to_stop if self.ready else _SECONDS_TO_ABORT_START
        asyncio.get_running_loop().call_later(seconds, self.kill)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    async def watch(self, on_ready: Callable[[], None]) -> int:
        """Keep the ledger until the process is dead, and return its status."""
        listening = asyncio.create_task(self._listen(on_ready))
        try:
            status = await self._process.wait()
            # Not until the socket closes: a process that a tool forked may hold it open.
            await asyncio.wait([listening], timeout=_SECONDS_FOR_LAST_WORDS)
            return status
        finally:
            listening.cancel()
            self._writer.close()

    async def _listen(self, on_ready: Callable[[], None]) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                [size] = HEADER.unpack(await self._reader.readexactly(HEADER.size))
                match note := pickle.loads(await self._reader.readexactly(size)):
                    case Ready():
                        self.ready = note
                        on_ready()
                    case Rescued():
                        del self.rescues[note.identity]
                    case _:
                        self.ledger.apply(note)

    def _send(self, order: Order) -> None:
        self._writer.write(framed(order))

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            self._process.send_signal(number)


def describe_end(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
