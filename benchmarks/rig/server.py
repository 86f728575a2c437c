"""The Temporal server, and what it has recorded."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment

from helikon_temporal.dev_server import dev_server, find_server_binary, server_flags


@asynccontextmanager
async def server(*, eager_activities: bool | None = None) -> AsyncIterator[Client]:
    """The library's own development server, unless eager activities are forced on or off."""
    if eager_activities is None:
        async with dev_server() as client:
            yield client
        return
    os.environ.setdefault("TEMPORAL_VERSION_CHECK_DISABLED", "1")
    eager = f"system.enableActivityEagerExecution={json.dumps(eager_activities)}"
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=find_server_binary(),
        dev_server_log_level="never",
        dev_server_extra_args=[*server_flags(), "--dynamic-config-value", eager, "--output", "none"],
        dev_server_startup_timeout=timedelta(seconds=60),
    ) as environment:
        yield environment.client


async def history_bytes(client: Client, workflow_id: str) -> int:
    """As the server counts them, across every continue-as-new."""
    total, run_id = 0, None
    while run_id != "":
        handle = client.get_workflow_handle(workflow_id, run_id=run_id)
        info = (await handle.describe()).raw_info
        total += info.history_size_bytes
        if info.execution.run_id == info.first_run_id:
            break
        first = await anext(handle.fetch_history_events(page_size=1))
        run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return total


async def history(client: Client, workflow_id: str) -> list[HistoryEvent]:
    return [event async for event in client.get_workflow_handle(workflow_id).fetch_history_events()]


def seconds_between(first: HistoryEvent, last: HistoryEvent) -> float:
    return (last.event_time.ToNanoseconds() - first.event_time.ToNanoseconds()) / 1e9
