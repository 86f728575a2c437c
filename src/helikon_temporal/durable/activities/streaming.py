"""A model's text on its way to readers, in the details of heartbeats, which never enter the history."""

import asyncio
import secrets
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from helikon_temporal.agents.model import TextStream
from helikon_temporal.durable import wire
from helikon_temporal.durable.liveness.attempt import Attempt
from helikon_temporal.payloads.entries import Streamed

_SEND_EVERY_SECONDS = 0.06
_WINDOW = 32_000
"""A reader that joins later than this many characters in gets the text once it is recorded."""


class _Tail:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sent = Streamed(take=secrets.token_hex(4), offset=0, text="")
        self._unsent: list[str] = []

    def write(self, text: str) -> None:
        with self._lock:
            self._unsent.append(text)

    def discard(self) -> None:
        with self._lock:
            self._sent = Streamed(take=secrets.token_hex(4), offset=0, text="")
            self._unsent = [""]

    def news(self) -> Streamed | None:
        with self._lock:
            if not self._unsent:
                return None
            sent, text = self._sent, self._sent.text + "".join(self._unsent)
            dropped = max(0, len(text) - _WINDOW)
            self._sent = Streamed(take=sent.take, offset=sent.offset + dropped, text=text[dropped:])
            self._unsent = []
            return self._sent


@asynccontextmanager
async def streaming(attempt: Attempt, *, enabled: bool) -> AsyncIterator[TextStream | None]:
    if not enabled:
        yield None
        return
    tail = _Tail()
    if attempt.info.attempt > 1:
        # The server still shows the lost attempt's text.
        tail.discard()
    sender = asyncio.create_task(_send(tail, attempt))
    try:
        yield tail
    finally:
        sender.cancel()


async def _send(tail: _Tail, attempt: Attempt) -> None:
    while True:
        if news := tail.news():
            attempt.report(wire.pack(news))
        await asyncio.sleep(_SEND_EVERY_SECONDS)
