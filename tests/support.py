"""Small helpers that the runtime's tests share."""

import asyncio
import base64
import inspect
import random
from contextlib import aclosing
from datetime import timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client

from helikon_temporal import ToolResult
from helikon_temporal.testing import ScriptedModel

SECOND = timedelta(seconds=1)


class SpyModel(ScriptedModel):
    """A script that keeps the requests that it was given."""

    def __init__(self, steps):
        super().__init__(steps)
        self.requests = []

    async def respond(self, request):
        self.requests.append(request)
        return await super().respond(request)

    @property
    def results(self):
        """The tool results that the last request held."""
        return [item for item in self.requests[-1].items if isinstance(item, ToolResult)]


def noise(size, seed=0):
    """Text that does not compress much."""
    return base64.b32encode(random.Random(seed).randbytes(size * 5 // 8 + 5)).decode()[:size]


async def until(condition, patience=60):
    async with asyncio.timeout(patience):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(0.02)


async def first_event(handle, event_type, where=lambda event: True):
    async with aclosing(handle.events()) as events:
        async for event in events:
            if isinstance(event, event_type) and where(event):
                return event
    raise AssertionError(f"The run ended without a {event_type.__name__}")


async def events_of(handle, event_type=object):
    return [event async for event in handle.events() if isinstance(event, event_type)]


async def history_of(client, run_id):
    return await client.get_workflow_handle(run_id).fetch_history()


async def all_histories(client, run_id):
    """Of each workflow run in the chain, oldest first."""
    histories = [await history_of(client, run_id)]
    while (
        earlier := histories[0]
        .events[0]
        .workflow_execution_started_event_attributes.continued_execution_run_id
    ):
        histories.insert(0, await client.get_workflow_handle(run_id, run_id=earlier).fetch_history())
    return histories


def count_events(history, name):
    return sum(event.event_type == EventType.Value(f"EVENT_TYPE_{name}") for event in history.events)


def bytes_of(history):
    return b"".join(event.SerializeToString() for event in history.events)


def with_converter(client, data_converter):
    return Client(**{**client.config(), "data_converter": data_converter})
