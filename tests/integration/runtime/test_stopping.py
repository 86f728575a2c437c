"""Cancellation, timeouts, and workers that stop."""

import asyncio
import logging
import time
from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import AfterValidator
from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus

from helikon_temporal import (
    InMemorySession,
    LlmAgent,
    ModelCallFailed,
    RunCancelled,
    RunConfig,
    RunContext,
    RunTimedOut,
    TemporalAgentWorker,
    TemporalRunner,
    ToolFinished,
    ToolOutcomeUnknown,
    tool,
)
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.support import SECOND, SpyModel, count_events, events_of, first_event, history_of, until


async def stalls_on_request(request):
    if request.items[0].text == "stall":
        await asyncio.Event().wait()
    return "done"


async def test_a_cancelled_tool_is_told_and_cleans_up_before_the_run_ends(serve, client):
    began, cleaned = [], []

    @tool
    async def in_task(ctx: RunContext) -> None:
        began.append(1)
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.1)
            cleaned.append(ctx.cancelled)

    @tool
    def in_thread(ctx: RunContext) -> None:
        began.append(1)
        cleaned.append(ctx.cancel_event.wait(60))

    model = SpyModel([[call("in_task"), call("in_thread")], "done"])
    handle = await (await serve(LlmAgent(name="a", model=model, tools=[in_task, in_thread]))).start("a", "go")
    await until(lambda: len(began) == 2)
    await handle.cancel()
    with pytest.raises(RunCancelled) as raised:
        await handle.result()
    assert (cleaned, len(model.requests), raised.value.usage.requests) == ([True, True], 1, 1)
    assert (
        await client.get_workflow_handle(handle.run_id).describe()
    ).status == WorkflowExecutionStatus.CANCELED


async def test_a_cancelled_turn_leaves_a_result_for_every_call_in_the_session(serve):
    tools = [tool(lambda: "real", name="quick"), tool(asyncio.Event().wait)]
    agent = LlmAgent(name="a", model=ScriptedModel([[call("wait"), call("quick")]]), tools=tools)
    session = InMemorySession()
    handle = await (await serve(agent, heartbeat_interval=SECOND)).start(agent, "go", session=session)
    await first_event(handle, ToolFinished)
    await handle.cancel()
    with pytest.raises(RunCancelled):
        await handle.result()
    _, reply, interrupted, real = await session.load()
    assert [interrupted.call_id, real.call_id] == [each.id for each in reply.calls]
    assert ("interrupted" in interrupted.text, real.text) == (True, "real")


async def test_a_run_that_has_ended_ignores_a_cancel(serve):
    handle = await (await serve(LlmAgent(name="a", model=ScriptedModel(["done"])))).start("a", "go")
    await handle.result()
    await handle.cancel()
    assert (await handle.result()).final_output == "done"


async def test_an_answer_beats_a_cancel_that_no_worker_saw_first(client, task_queue, serve):
    asked = asyncio.Event()

    async def respond(request):
        asked.set()
        await until(activity.is_worker_shutdown)
        return "done"

    agent = LlmAgent(name="a", model=FunctionModel(respond))
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
        handle = await TemporalRunner(client, task_queue=task_queue).start(agent, "go")
        await asked.wait()
    await handle.cancel()
    await serve(agent)
    assert (await handle.result()).final_output == "done"


async def test_a_run_cancelled_before_any_worker_saw_it_calls_no_model(client, task_queue, serve):
    agent = LlmAgent(name="a", model=SpyModel(["done"]))
    handle = await TemporalRunner(client, task_queue=task_queue).start(agent, "go")
    await handle.cancel()
    await serve(agent)
    with pytest.raises(RunCancelled):
        await handle.result()
    assert agent.model.requests == []


async def test_a_run_times_out_and_the_worker_serves_the_next(serve):
    runner = await serve(LlmAgent(name="a", model=FunctionModel(stalls_on_request)))
    with pytest.raises(RunTimedOut, match="0:00:01"):
        await runner.run("a", "stall", config=RunConfig(timeout=SECOND))
    assert (await runner.run("a", "go", config=RunConfig(timeout=60 * SECOND))).final_output == "done"


async def test_a_run_times_out_with_no_worker_at_all(client, task_queue):
    with pytest.raises(RunTimedOut):
        await TemporalRunner(client, task_queue=task_queue).run(
            "a", "go", config=RunConfig(timeout=SECOND / 10)
        )


async def test_a_model_that_never_answers_fails_the_run(serve):
    runner = await serve(LlmAgent(name="a", model=FunctionModel(stalls_on_request)), model_timeout=SECOND / 5)
    with pytest.raises(ModelCallFailed, match="timed out"):
        await runner.run("a", "stall")


@pytest.mark.parametrize("max_attempts", [None, 1])
async def test_a_tool_that_outlasts_the_grace_is_lost_and_not_cancelled(
    client, task_queue, serve, max_attempts
):
    attempts = []

    @tool(max_attempts=max_attempts)
    async def slow(ctx: RunContext) -> None:
        attempts.append((ctx.attempt, ctx.idempotency_key))
        if ctx.attempt == 1:
            await asyncio.Event().wait()

    agent = LlmAgent(name="a", model=ScriptedModel([call("slow"), "done"]), tools=[slow])
    async with TemporalAgentWorker(
        client, task_queue=task_queue, agents=[agent], shutdown_grace=timedelta(0)
    ):
        handle = await TemporalRunner(client, task_queue=task_queue).start(agent, "go")
        [(_, key)] = await until(lambda: attempts)
    await serve(agent)
    if max_attempts == 1:
        with pytest.raises(ToolOutcomeUnknown):
            await handle.result()
        assert attempts == [(1, key)]
    else:
        assert (await handle.result()).final_output == "done"
        assert attempts == [(1, key), (2, key)]


async def test_a_tool_that_a_deploy_made_single_attempt_does_not_start_again(client, task_queue, serve):
    starts = []

    async def slow(ctx: RunContext) -> None:
        starts.append(ctx.attempt)
        if ctx.attempt == 1:
            await asyncio.Event().wait()

    def release(**options):
        return LlmAgent(name="a", model=ScriptedModel([call("slow"), "done"]), tools=[tool(slow, **options)])

    async with TemporalAgentWorker(
        client, task_queue=task_queue, agents=[release()], shutdown_grace=0 * SECOND
    ):
        handle = await TemporalRunner(client, task_queue=task_queue).start("a", "go")
        await until(lambda: starts)
    await serve(release(max_attempts=1))
    with pytest.raises(ToolOutcomeUnknown):
        await handle.result()
    assert starts == [1]


async def test_a_blocked_application_loop_is_named_and_costs_no_attempt(serve, client, caplog):
    starts = []

    @tool(max_attempts=1)
    async def blocks() -> None:
        starts.append("blocks")
        time.sleep(3.5)

    agent = LlmAgent(
        name="a", model=ScriptedModel([[call("blocks"), call("blocks")], "done"]), tools=[blocks]
    )
    with caplog.at_level(logging.WARNING, "helikon_temporal"):
        handle = await (await serve(agent, heartbeat_interval=SECOND)).start(agent, "go")
        await handle.result()
    assert starts == ["blocks", "blocks"]
    assert [event.attempt for event in await events_of(handle, ToolFinished)] == [1, 1]
    assert f"the tool blocks of run {handle.run_id!r}" in caplog.text
    assert count_events(await history_of(client, handle.run_id), "ACTIVITY_TASK_TIMED_OUT") == 0


async def test_an_arguments_validator_that_blocks_does_not_silence_heartbeats(serve):
    def look_up(order):
        time.sleep(4)
        return order

    @tool(max_attempts=1)
    async def refund(order: Annotated[str, AfterValidator(look_up)]) -> None: ...

    agent = LlmAgent(name="a", model=ScriptedModel([call("refund", order="42"), "done"]), tools=[refund])
    assert (await (await serve(agent, heartbeat_interval=SECOND)).run(agent, "go")).final_output == "done"


async def test_a_terminated_run_reads_as_cancelled_with_the_reason(client, task_queue):
    handle = await TemporalRunner(client, task_queue=task_queue).start("a", "go")
    await client.get_workflow_handle(handle.run_id).terminate(reason="by ops")
    with pytest.raises(RunCancelled, match="by ops"):
        await handle.result()


async def test_a_worker_that_cannot_serve_interrupts_its_block(client, task_queue):
    nowhere = Client(**{**client.config(), "namespace": "no-such-namespace"})
    worker = TemporalAgentWorker(nowhere, agents=[LlmAgent(name="a", model=ScriptedModel([]))])

    async def wait_inside():
        async with worker:
            await asyncio.Event().wait()

    with pytest.raises(RuntimeError, match="no-such-namespace"):
        await asyncio.create_task(wait_inside())
