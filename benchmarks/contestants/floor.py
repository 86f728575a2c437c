"""The least that Temporal can do: the same activities with tiny inputs, from an unsandboxed workflow."""

import asyncio
from datetime import timedelta
from itertools import count
from typing import Any

from temporalio import activity, workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.rig import script
from benchmarks.rig.host import Connect

TIMEOUT = timedelta(minutes=1)
fetch = activity.defn(script.fetch)


@activity.defn
async def call_model(prompt: str, turn: int) -> list[Any]:
    return script.Script.of(prompt).calls(turn)


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, prompt: str) -> str:
        results: list[str] = []
        for turn in count():
            calls = await workflow.execute_activity(
                call_model, args=[prompt, turn], start_to_close_timeout=TIMEOUT
            )
            if not calls:
                break
            results += await asyncio.gather(*map(self._fetch, calls))
        return script.answer(results)

    async def _fetch(self, call: dict[str, Any]) -> str:
        return await workflow.execute_activity(
            fetch, args=[call["page"], call["size"]], start_to_close_timeout=TIMEOUT
        )


async def worker(connect: Connect, queue: str) -> Worker:
    return Worker(
        await connect(),
        task_queue=queue,
        workflows=[Reader],
        activities=[call_model, fetch],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
