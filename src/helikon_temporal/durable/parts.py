"""Conversations too large for one request, with nothing but Temporal to carry them.

Each part becomes the input of a small workflow that does nothing but stay open, which keeps retention
from deleting it. The run that needs the conversation copies the parts into its own history, one activity
each, and then lets their holders finish.
"""

import asyncio
import hashlib
import zlib
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RawValue, WorkflowIDConflictPolicy

from helikon_temporal import limits, payloads
from helikon_temporal.durable import names, wire
from helikon_temporal.durable.history import History
from helikon_temporal.errors import PayloadUnavailable, RunNotFound
from helikon_temporal.payloads import Body
from helikon_temporal.payloads.entries import Parcel, Part

# Only ends the holders of a run that was never started, or was terminated before it took its parts.
_LONGEST_HOLD = timedelta(days=90)


@workflow.defn(name=names.HOLDER_WORKFLOW, sandboxed=False)
class HoldPart:
    _released = False

    @workflow.run
    async def run(self, part: RawValue) -> None:
        await workflow.wait_condition(lambda: self._released)

    @workflow.signal(name=names.RELEASE_SIGNAL)
    def release(self) -> None:
        self._released = True


def needs_parts(client: Client, size: int) -> bool:
    return size > limits.PART and not wire.offloads(client.data_converter)


async def hand_to_holders(client: Client, task_queue: str, run_id: str, whole: Parcel) -> Parcel:
    """Safe to repeat: a holder's id follows from the content."""
    packed = await asyncio.to_thread(lambda: zlib.compress(payloads.encode(whole), level=1))
    prefix = f"{run_id}/part-{hashlib.sha256(packed).hexdigest()[:16]}"
    holders = []
    for index, start in enumerate(range(0, len(packed), limits.PART)):
        holders.append(f"{prefix}-{index}")
        await client.start_workflow(
            names.HOLDER_WORKFLOW,
            wire.pack(Part(index=index, data=packed[start : start + limits.PART])),
            id=holders[-1],
            task_queue=task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            execution_timeout=_LONGEST_HOLD,
        )
    return Parcel(holders=tuple(holders))


async def fetch_part(client: Client, holder: str) -> Body:
    history = History(client, holder)
    try:
        started = (await history.first_event()).workflow_execution_started_event_attributes
    except RunNotFound:
        started = None
    if started is None or started.workflow_type.name != names.HOLDER_WORKFLOW:
        raise PayloadUnavailable(f"The workflow {holder!r}, which held part of the conversation, is gone")
    return wire.unpack(await wire.decode(history.converter, started.input.payloads[0])).body
