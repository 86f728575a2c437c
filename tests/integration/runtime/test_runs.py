"""Starting runs, finding them again, and what they give back."""

import asyncio
import logging
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel
from temporalio.client import WorkflowExecutionStatus

from helikon_temporal import (
    Attachment,
    InvalidOutput,
    LlmAgent,
    MaxTurnsExceeded,
    ModelCallFailed,
    ModelError,
    ModelResponded,
    RunCompleted,
    RunConfig,
    RunError,
    RunFailed,
    RunIdConflict,
    RunNotFound,
    RunStarted,
    SeedRejected,
    TemporalAgentWorker,
    TemporalRunner,
    ToolFinished,
    UnknownAgent,
    Usage,
    UserMessage,
    tool,
)
from helikon_temporal.driver import Driver
from helikon_temporal.durable import names
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.support import SpyModel, events_of, first_event, history_of, until


@tool
def add(a: int, b: int) -> int:
    return a + b


def adder(name="adder"):
    return LlmAgent(
        name=name, model=SpyModel([call("add", a=1, b=2), "three"]), instructions="Add.", tools=[add]
    )


async def test_a_run_gives_the_answer_and_what_it_cost(serve):
    agent = adder()
    result = await (await serve(agent)).run(agent, "1 + 2?")
    assert result.final_output == "three"
    assert result.usage == Usage(input_tokens=20, output_tokens=10, requests=2)
    last = agent.model.requests[-1]
    assert (last.instructions, last.turn, [item.text for item in last.items]) == (
        "Add.",
        1,
        ["1 + 2?", "", "3"],
    )


async def test_events_are_read_from_the_start_with_no_worker(client, task_queue):
    runner = TemporalRunner(client, task_queue=task_queue)
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[adder()]):
        result = await runner.run("adder", "go")
    events = await events_of(runner.attach(result.run_id))
    assert list(map(type, events)) == [RunStarted, ModelResponded, ToolFinished, ModelResponded, RunCompleted]
    assert [event.at for event in events] == sorted(event.at for event in events)
    assert (events[2].result.text, events[-1].usage) == ("3", result.usage)


async def test_events_arrive_while_the_run_is_going(serve):
    release = asyncio.Event()
    agent = LlmAgent(name="a", model=ScriptedModel([call("wait"), "done"]), tools=[tool(release.wait)])
    handle = await (await serve(agent)).start(agent, "go")
    assert (await first_event(handle, ModelResponded)).message.calls[0].name == "wait"
    release.set()
    assert (await handle.result()).final_output == "done"


async def test_the_same_request_again_is_the_same_run(serve, task_queue):
    agent = adder()
    runner = await serve(agent)
    results = await asyncio.gather(
        *(runner.run(agent, "go", run_id=task_queue, ctx_seed={"a": 1, "b": 2}) for _ in range(3))
    )
    results.append(await runner.run("adder", "go", run_id=task_queue, ctx_seed={"b": 2, "a": 1}))
    assert {result.final_output for result in results} == {"three"}
    assert len(agent.model.requests) == 2


@pytest.mark.parametrize("change", [{"agent": "other"}, {"input": "stop"}, {"ctx_seed": "mallory"}])
async def test_another_request_under_the_same_id_is_refused(serve, task_queue, change):
    runner = await serve(adder(), adder("other"))
    request = {"agent": "adder", "input": "go", "ctx_seed": "alice", "run_id": task_queue}
    await runner.run(**request)
    with pytest.raises(RunIdConflict):
        await runner.start(**request | change)


async def test_an_id_that_is_no_agent_run_is_not_found(client, task_queue):
    runner = TemporalRunner(client, task_queue=task_queue)
    with pytest.raises(RunNotFound):
        await runner.attach(task_queue).result()
    await client.start_workflow("SomethingElse", id=task_queue, task_queue=task_queue)
    for use in (runner.attach(task_queue).result, runner.attach(task_queue).cancel):
        with pytest.raises(RunNotFound, match="SomethingElse"):
            await use()
    with pytest.raises(RunIdConflict):
        await runner.start("adder", "go", run_id=task_queue)


async def test_a_model_error_ends_the_run_at_once_and_keeps_the_transcript(serve, client):
    turns = []

    def respond(request):
        turns.append(request.turn)
        if request.turn == 1:
            raise ModelError("bad request", status=400, retryable=True)
        return call("add", a=1, b=2)

    handle = await (await serve(LlmAgent(name="a", model=FunctionModel(respond), tools=[add]))).start(
        "a", "go"
    )
    with pytest.raises(ModelCallFailed, match="bad request") as raised:
        await handle.result()
    assert (raised.value.status, raised.value.run_id, raised.value.usage.requests) == (400, handle.run_id, 1)
    assert turns == [0, 1]
    assert [item.text for item in await handle.transcript()] == ["go", "", "3"]
    assert isinstance((await events_of(handle, RunFailed))[0].error, ModelCallFailed)
    assert (
        await client.get_workflow_handle(handle.run_id).describe()
    ).status == WorkflowExecutionStatus.FAILED


async def test_the_turn_limit_ends_a_model_that_never_answers(serve):
    agent = LlmAgent(name="a", model=FunctionModel(lambda _: call("add", a=1, b=1)), tools=[add])
    with pytest.raises(MaxTurnsExceeded) as raised:
        await (await serve(agent)).run(agent, "go", config=RunConfig(max_turns=3))
    assert raised.value.usage.requests == 3


async def test_an_agent_that_no_worker_has_is_a_typed_error(serve):
    with pytest.raises(UnknownAgent, match=r"'nobody'.* has: adder$"):
        await (await serve(adder())).run("nobody", "go")


async def test_a_forgotten_seed_is_named_as_the_cause(serve):
    with pytest.raises(SeedRejected, match="was given no ctx_seed"):
        await (await serve(adder(), ctx_factory=lambda seed: seed["tenant"])).run("adder", "go")


async def test_a_run_waits_for_the_worker_that_has_its_agent(serve, client):
    handle = await (await serve(adder("old"))).start("new", "go")

    async def was_declined():
        return b"unknown_agent" in b"".join(
            event.SerializeToString() for event in (await history_of(client, handle.run_id)).events
        )

    await until(was_declined)
    await serve(adder("new"))
    assert (await handle.result()).final_output == "three"


async def test_the_caller_is_told_when_no_worker_serves_the_queue(client, task_queue, serve, caplog):
    with caplog.at_level(logging.WARNING, "helikon_temporal"):
        waiting = asyncio.create_task(TemporalRunner(client, task_queue=task_queue).run("adder", "go"))
        await until(lambda: task_queue in caplog.text)
    await serve(adder())
    assert (await waiting).final_output == "three"


async def test_a_bug_in_the_workflow_fails_the_run_with_its_traceback(serve, monkeypatch):
    runner = await serve(adder())
    with monkeypatch.context() as patch:
        patch.setattr(Driver, "_begin", lambda *_: 1 / 0)
        handle = await runner.start("adder", "go")
        with pytest.raises(RunError, match=r"(?s)Traceback.*ZeroDivisionError"):
            await handle.result()


@pytest.mark.parametrize("input", [{"agent": "adder"}, {"version": 1, "body": {"kind": "passed"}}, "text"])
async def test_a_hand_made_input_fails_instead_of_hanging(serve, client, task_queue, input):
    runner = await serve(adder())
    await client.start_workflow(names.WORKFLOW, input, id=task_queue, task_queue=task_queue)
    with pytest.raises(RunError):
        await runner.attach(task_queue).result()


async def test_every_step_has_a_summary_for_the_ui(serve, client):
    result = await (await serve(adder())).run("adder", "go")
    events = (await history_of(client, result.run_id)).events
    scheduled = (event for event in events if event.HasField("activity_task_scheduled_event_attributes"))
    summaries = [event.user_metadata.summary.data for event in scheduled]
    assert summaries == [b'"adder: model"', b'"adder: add"', b'"adder: model"']


class Currency(Enum):
    EUR = "eur"


class Price(BaseModel):
    amount: Decimal
    currency: Currency


class Invoice(BaseModel):
    id: uuid.UUID
    due: datetime
    price: Price


INVOICE = Invoice(
    id=uuid.UUID(int=7),
    due=datetime(2030, 1, 2, 3, tzinfo=UTC),
    price=Price(amount=Decimal("0.10"), currency=Currency.EUR),
)


async def test_rich_types_reach_the_tool_and_the_caller_across_a_restart(client, task_queue):
    seen = []

    @tool(needs_approval=True)
    def file(invoice: Invoice) -> None:
        seen.append(invoice)

    model = ScriptedModel([call("file", invoice=INVOICE), INVOICE.model_dump_json()])
    agent = LlmAgent(name="a", model=model, tools=[file], output_type=Invoice)
    runner = TemporalRunner(client, task_queue=task_queue)
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
        handle = await runner.start(agent, "go")
        [pending] = await until(handle.pending_approvals)
    async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
        await handle.approve(pending.id)
        assert (await handle.result()).final_output == INVOICE
    assert seen == [INVOICE]
    assert (await runner.attach(handle.run_id, output_type=Invoice).result()).final_output == INVOICE
    assert (await runner.attach(handle.run_id).result()).final_output == INVOICE.model_dump(mode="json")


async def test_an_invalid_answer_gets_one_repair_turn_that_quotes_the_errors(serve):
    model = SpyModel(['{"amount": "1"}', '{"amount": "1", "currency": "eur"}'])
    agent = LlmAgent(name="a", model=model, output_type=Price)
    assert (await (await serve(agent)).run(agent, "go")).final_output == Price(amount=1, currency="eur")
    assert "currency: Field required" in model.requests[1].items[-1].text


async def test_a_second_invalid_answer_ends_the_run(serve):
    agent = LlmAgent(name="a", model=ScriptedModel(["no", "still no", "{}"]), output_type=Price)
    with pytest.raises(InvalidOutput) as raised:
        await (await serve(agent)).run(agent, "go")
    assert raised.value.usage.requests == 2


async def test_attachments_may_be_given_as_a_list(serve):
    photo, model = Attachment(media_type="image/png", data=b"\x89PNG"), SpyModel(["a photo"])
    await (await serve(LlmAgent(name="a", model=model))).run("a", UserMessage("What is it?", [photo]))
    assert model.requests[0].items == (UserMessage("What is it?", (photo,)),)
