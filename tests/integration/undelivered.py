"""Losing a task on its way to a worker, like a poll that is cut off as the server answers it."""

import asyncio
import threading

from temporalio.converter import DataConverter, PayloadCodec

from tests.support import with_converter


class Undelivered(PayloadCodec):
    """Keeps the first call of a single-attempt tool from the worker, until the `with` block ends."""

    def __init__(self):
        self._released, self._holding = threading.Event(), False

    def on(self, client):
        return with_converter(client, DataConverter(payload_codec=self))

    def __enter__(self):
        pass

    def __exit__(self, *_):
        self._released.set()

    async def encode(self, payloads):
        return list(payloads)

    async def decode(self, payloads):
        if not self._holding and any(b'"single_attempt":true' in payload.data for payload in payloads):
            self._holding = True
            await asyncio.to_thread(self._released.wait)
        return list(payloads)
