"""Rollover and compaction."""

import json
from contextlib import suppress

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from helikon_temporal import (
    ApprovalRequested,
    AssistantMessage,
    ConversationCompacted,
    DropOldResults,
    InMemorySession,
    LlmAgent,
    ModelCallFailed,
    ModelResponded,
    RunCancelled,
    RunConfig,
    RunContext,
    RunIdConflict,
    RunTimedOut,
    Summarize,
    TemporalAgentWorker,
    TemporalRunner,
    ToolResult,
    UserMessage,
    replay_histories,
    tool,
)
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.support import SECOND, SpyModel, all_histories, events_of, first_event, history_of, noise, until


@tool
async def page(number: int, size: int = 10) -> str:
    return noise(size, number)


def reading(pages, size=10):
    return [*(call("page", number=number, size=size) for number in range(pages)), "done"]


def reader(pages, size=10, **options):
    return LlmAgent(name="a", model=SpyModel(reading(pages, size)), tools=[page], **options)


def endless():
    return LlmAgent(name="a", model=FunctionModel(lambda request: call("page", number=0)), tools=[page])


async def test_a_rollover_changes_nothing_that_a_caller_or_a_tool_can_see(serve, client, task_queue):
    keys = []

    @tool
    async def note(ctx: RunContext) -> int:
        keys.append(ctx.idempotency_key)
        return len(keys)

    agent = LlmAgent(name="a", model=SpyModel([call("note")] * 9 + ["done"]), tools=[note])
    runner, session = await serve(agent), InMemorySession([UserMessage("earlier")])
    handle = await runner.start(
        agent, "go", run_id=task_queue, session=session, config=RunConfig(rollover_turns=3)
    )
    assert [event.turn for event in await events_of(handle, ModelResponded)] == list(range(10))
    assert (await handle.result()).usage.requests == 10
    assert len(set(keys)) == len(keys) == 9
    assert await session.load() == [*agent.model.requests[-1].items, AssistantMessage("done")]
    assert await replay_histories(await all_histories(client, task_queue)) == 4
    assert (await runner.run(agent, "go", run_id=task_queue)).final_output == "done"
    with pytest.raises(RunIdConflict):
        await runner.start(agent, "other", run_id=task_queue)


async def test_a_cancel_reaches_a_run_that_keeps_rolling_over(serve):
    handle = await (await serve(endless())).start(
        "a", "go", config=RunConfig(max_turns=10**6, rollover_turns=1)
    )
    await first_event(handle, ModelResponded, lambda event: event.turn == 5)
    await handle.cancel()
    with pytest.raises(RunCancelled) as cancelled:
        await handle.result()
    assert cancelled.value.usage.requests > 5


async def test_the_timeout_counts_from_the_first_start(serve, client, task_queue):
    config = RunConfig(max_turns=10**6, rollover_turns=1, timeout=3 * SECOND)
    with pytest.raises(RunTimedOut, match="within its timeout"):
        await (await serve(endless())).run("a", "go", run_id=task_queue, config=config)
    assert len(await all_histories(client, task_queue)) > 1


async def test_a_live_run_needs_none_of_its_earlier_histories(serve, client, task_queue):
    @tool(needs_approval=True)
    async def finish() -> None: ...

    model = SpyModel([*reading(3, 600_000)[:-1], call("finish"), "done"])
    agent = LlmAgent(name="a", model=model, tools=[page, finish])
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
        runner = TemporalRunner(client, task_queue=task_queue)
        handle = await runner.start(agent, "go", run_id=task_queue, config=RunConfig(rollover_turns=3))
        [pending] = await until(handle.pending_approvals)
    _, latest = await all_histories(client, task_queue)
    holders = json.loads(latest.events[0].workflow_execution_started_event_attributes.input.payloads[0].data)
    gone = [
        (task_queue, latest.events[0].workflow_execution_started_event_attributes.continued_execution_run_id)
    ]
    gone += [(holder, "") for holder in holders["body"]["parcel"]["holders"]]
    for workflow_id, run_id in gone:
        await delete(client, workflow_id, run_id)
    await serve(agent)
    await handle.approve(pending.id)
    assert (await handle.result()).usage.requests == 5
    assert [result.text for result in model.results[:3]] == [noise(600_000, number) for number in range(3)]
    assert len(await handle.transcript()) == 10
    assert len(gone) > 1


async def test_a_nested_agents_approval_outlives_its_earlier_histories(serve, client):
    @tool(needs_approval=True)
    async def finish() -> None: ...

    script = [*reading(1, 10)[:-1], call("finish"), "helped"]
    helper = LlmAgent(name="helper", model=ScriptedModel(script), tools=[page, finish])
    boss = LlmAgent(
        name="boss", model=ScriptedModel([call("helper", input="go"), "done"]), tools=[helper.as_tool()]
    )
    handle = await (await serve(boss)).start(boss, "go", config=RunConfig(rollover_turns=1))
    [pending] = await until(handle.pending_approvals)
    [child] = [
        event.child_workflow_execution_started_event_attributes.workflow_execution
        for event in (await history_of(client, handle.run_id)).events
        if event.HasField("child_workflow_execution_started_event_attributes")
    ]
    await delete(client, child.workflow_id, child.run_id)

    async def is_gone():
        with suppress(RPCError):
            await client.get_workflow_handle(child.workflow_id, run_id=child.run_id).fetch_history()
            return False
        return True

    # The server deletes in the background, on a schedule of its own that can take over a minute.
    await until(is_gone, patience=270)
    assert await handle.pending_approvals() == [pending]
    assert (await first_event(handle, ApprovalRequested)).approval == pending
    await handle.approve(pending.id)
    assert (await handle.result()).final_output == "done"


async def delete(client, workflow_id, run_id):
    """As retention would."""
    execution = WorkflowExecution(workflow_id=workflow_id, run_id=run_id)
    await client.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution)
    )


async def test_a_large_conversation_is_not_copied_on_every_turn(serve, client, task_queue):
    await (await serve(reader(10))).run("a", noise(5_000_000), run_id=task_queue)
    assert len(await all_histories(client, task_queue)) == 1


async def test_a_history_that_compaction_has_made_mostly_waste_rolls_over_by_itself(
    serve, client, task_queue
):
    agent = reader(14, 500_000, compaction=DropOldResults(max_tokens=300_000))
    await (await serve(agent)).run(agent, "go", run_id=task_queue)
    assert len(await all_histories(client, task_queue)) == 2


SUMMARIZE = Summarize(max_tokens=2_000, model=FunctionModel(lambda request: "Pages were read."))


@pytest.mark.parametrize(
    "compaction", [DropOldResults(max_tokens=2_000), SUMMARIZE], ids=["drop", "summarize"]
)
async def test_compaction_keeps_to_the_budget_and_keeps_the_task_and_each_call_with_its_result(
    serve, compaction
):
    agent = reader(15, 2_000, compaction=compaction)
    handle = await (await serve(agent)).start(agent, "Read it all", config=RunConfig(rollover_turns=7))
    compactions = await events_of(handle, ConversationCompacted)
    assert 1 < len(compactions) < 8
    for request in agent.model.requests:
        calls = [c.id for item in request.items if isinstance(item, AssistantMessage) for c in item.calls]
        assert calls == [item.call_id for item in request.items if isinstance(item, ToolResult)]
        assert request.items[0].text == "Read it all"
        assert sum(len(item.text) for item in request.items) <= 4 * compaction.max_tokens
    assert agent.model.results[-1].text == noise(2_000, 14)
    summaries = len(compactions) if compaction is SUMMARIZE else 0
    assert (await handle.result()).usage.requests == 16 + summaries
    assert sum(len(item.text) for item in await handle.transcript()) > 15 * 2_000


async def test_an_empty_summary_never_replaces_the_conversation(serve):
    agent = reader(15, 2_000, compaction=Summarize(max_tokens=2_000, model=ScriptedModel([" "])))
    with pytest.raises(ModelCallFailed, match="summary was empty"):
        await (await serve(agent)).run(agent, "go")
