"""Whatever a model asks for and whatever a tool does, the model hears of it and the run goes on."""

import asyncio
import base64
import itertools
import json
import threading
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from helikon_temporal import (
    AssistantMessage,
    Attachment,
    LlmAgent,
    ModelCallFailed,
    ModelResponse,
    RunConfig,
    RunContext,
    SeedRejected,
    ToolCall,
    ToolOutcomeUnknown,
    ToolOutput,
    tool,
)
from helikon_temporal.testing import FunctionModel, call
from tests.support import SpyModel, history_of, until

BRIEF = timedelta(milliseconds=200)


@pytest.fixture
def results_of(serve):
    async def run(step, *tools, **options):
        agent = LlmAgent(name="a", model=SpyModel([step, "done"]), tools=tools)
        assert (await (await serve(agent)).run(agent, "go", **options)).final_output == "done"
        return agent.model.results

    return run


async def test_calls_run_together_and_results_keep_their_order(results_of):
    finished = [asyncio.Event() for _ in range(3)]

    @tool
    async def after_the_next(n: int) -> int:
        if n < 2:
            await finished[n + 1].wait()
        finished[n].set()
        return n

    results = await results_of([call("after_the_next", n=n) for n in range(3)], after_the_next)
    assert [result.text for result in results] == ["0", "1", "2"]


async def test_the_parallel_limit_holds(results_of):
    pair, running, most = threading.Barrier(2), set(), []

    @tool
    def work(n: int) -> None:
        running.add(n)
        pair.wait(30)
        most.append(len(running))
        pair.wait(30)
        running.remove(n)

    calls = [call("work", n=n) for n in range(6)]
    await results_of(calls, work, config=RunConfig(parallel_tool_call_limit=2))
    assert most == [2] * 6


async def test_async_tools_run_on_the_applications_loop_and_def_tools_in_threads(results_of):
    loop, thread = asyncio.get_running_loop(), threading.current_thread()

    @tool
    async def on_loop() -> bool:
        return asyncio.get_running_loop() is loop

    @tool
    def off_thread() -> bool:
        return threading.current_thread() is not thread

    results = await results_of([call("on_loop"), call("off_thread")], on_loop, off_thread)
    assert [result.text for result in results] == ["true", "true"]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error",
    [
        ValueError("no"),
        SystemExit(3),
        KeyboardInterrupt(),
        asyncio.CancelledError(),
        TimeoutError(),
        Unprintable(),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_any_exception_goes_to_the_model_and_is_not_retried(results_of, error, is_async):
    starts = []

    def fail():
        starts.append(1)
        raise error

    async def fail_async():
        fail()

    [result] = await results_of(call("fail"), tool(fail_async if is_async else fail, name="fail"))
    assert result.is_error
    assert type(error).__name__ in result.text
    assert starts == [1]


def cycle():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("make", [cycle, itertools.count, lambda: ToolOutput(attachments=("not one",))])
async def test_a_result_that_cannot_be_stored_is_explained(results_of, make):
    [result] = await results_of(call("odd"), tool(lambda: make(), name="odd"))
    assert result.is_error
    assert result.text.startswith("The tool ran")


async def test_bytes_arrive_as_base64_and_odd_text_is_kept(results_of):
    data, image = bytes(range(256)), Attachment(media_type="image/png", data=b"\x89\xff")
    values = [data, {"data": data}, "nul\0 lone\ud800 \U0001f600", ToolOutput("see", (image,))]

    @tool
    def pick(n: int):
        return values[n]

    bare, nested, text, shown = await results_of([call("pick", n=n) for n in range(4)], pick)
    assert base64.b64decode(bare.text) == base64.b64decode(json.loads(nested.text)["data"]) == data
    assert text.text == "nul\0 lone\ufffd \U0001f600"
    assert shown.attachments == (image,)


async def test_bad_calls_never_run_and_later_requests_hold_only_valid_json(serve):
    ran = []

    @tool
    def ping() -> str:
        return "pong"

    @tool
    def square(n: int) -> None:
        ran.append(n)

    arguments = ["", '{"n": "unterminated', "[1]", '{"n": "x"}', '{"n": NaN}', '{"n": 1, "m": 2}']
    calls = [
        ToolCall("ping", ""),
        ToolCall("missing"),
        *(ToolCall("square", text, "same") for text in arguments),
    ]
    agent = LlmAgent(name="a", model=SpyModel([calls, "done"]), tools=[ping, square])
    await (await serve(agent)).run(agent, "go")
    pong, missing, *bad = agent.model.results
    assert (pong.text, ran) == ("pong", [])
    assert "Unknown tool 'missing'" in missing.text
    assert all(result.is_error and result.text.startswith("Invalid arguments") for result in bad)
    recorded = agent.model.requests[-1].items[1].calls
    assert all(isinstance(json.loads(each.arguments), dict) for each in recorded)
    assert [each.id for each in recorded] == [result.call_id for result in agent.model.results]
    assert len({each.id for each in recorded}) == len(calls)


async def test_a_call_in_a_reply_that_was_cut_off_does_not_run(results_of):
    ran = []
    cut_off = ModelResponse(AssistantMessage(calls=(call("send"),)), cut_off=True)
    [result] = await results_of(cut_off, tool(lambda: ran.append(1), name="send"))
    assert "cut off" in result.text
    assert ran == []


@pytest.mark.parametrize(
    "response",
    [
        ModelResponse(AssistantMessage("The answer i"), cut_off=True),
        ModelResponse(AssistantMessage("a", provider_data={"not json": object()})),
        ModelResponse(AssistantMessage(42)),
    ],
)
async def test_a_reply_that_is_no_answer_is_never_returned_as_one(serve, response):
    with pytest.raises(ModelCallFailed):
        await (await serve(LlmAgent(name="a", model=FunctionModel(lambda _: response)))).run("a", "go")


async def test_a_timeout_goes_to_the_model_and_stops_the_tool(results_of):
    stopped = []

    @tool(timeout=BRIEF)
    async def slow() -> None:
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(1)

    [result] = await results_of(call("slow"), slow)
    assert "may have happened" in result.text
    assert stopped == [1]


async def test_a_single_attempt_tool_that_times_out_has_an_unknown_outcome(serve):
    keys = []

    @tool(timeout=BRIEF, max_attempts=1)
    def wire(ctx: RunContext) -> None:
        keys.append(ctx.idempotency_key)
        ctx.cancel_event.wait()

    with pytest.raises(ToolOutcomeUnknown) as raised:
        await (await serve(LlmAgent(name="a", model=SpyModel([call("wire")]), tools=[wire]))).run("a", "go")
    assert (raised.value.tool, [raised.value.idempotency_key]) == ("wire", keys)


async def reset_to_the_start(client, handle):
    events = (await history_of(client, handle.run_id)).events
    await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.run_id),
            workflow_task_finish_event_id=next(
                e.event_id for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
            ),
            request_id=handle.run_id,
        )
    )


async def test_a_caller_that_waits_through_a_reset_gets_the_answer(serve, client):
    starts = []

    @tool
    async def stuck_at_first() -> None:
        starts.append(1)
        if len(starts) == 1:
            await asyncio.Event().wait()

    agent = LlmAgent(name="a", model=SpyModel([call("stuck_at_first"), "done"]), tools=[stuck_at_first])
    handle = await (await serve(agent, shutdown_grace=timedelta(0))).start(agent, "go")
    waiting = asyncio.create_task(handle.result())
    await until(lambda: starts)
    await reset_to_the_start(client, handle)
    assert (await waiting).final_output == "done"


async def test_no_two_calls_share_a_key_not_even_after_a_reset(serve, client):
    keys = []

    @tool
    def charge(ctx: RunContext) -> str:
        keys.append(ctx.idempotency_key)
        return ctx.idempotency_key

    twice = [ToolCall("charge", id="1"), ToolCall("charge", id="1")]
    agent = LlmAgent(name="a", model=SpyModel([twice, twice, "done"]), tools=[charge])
    runner = await serve(agent)
    await runner.run(agent, "go")
    handle = await runner.start(agent, "go")
    await handle.result()
    await reset_to_the_start(client, handle)
    await handle.result()
    assert len(set(keys)) == len(keys) == 12
    assert {result.text for result in agent.model.results} == set(keys[-4:])


async def test_the_seed_makes_the_context_of_instructions_and_tools(serve):
    async def tenant(seed):
        return seed["tenant"].upper()

    @tool
    def who(ctx: RunContext[str]) -> list:
        return [ctx.user_ctx, ctx.run_id, ctx.agent, ctx.attempt]

    model = SpyModel([call("who"), "done"])
    agent = LlmAgent(name="a", model=model, instructions=lambda ctx: f"Serve {ctx.user_ctx}", tools=[who])
    result = await (await serve(agent, ctx_factory=tenant)).run(agent, "go", ctx_seed={"tenant": "acme"})
    assert model.requests[-1].instructions == "Serve ACME"
    assert json.loads(model.results[0].text) == ["ACME", result.run_id, "a", 1]


@pytest.mark.parametrize("accepted_steps", [0, 1, 2])
async def test_nothing_runs_under_a_rejected_seed(serve, accepted_steps):
    steps, ran = itertools.count(), []

    def revoked_later(seed):
        if next(steps) >= accepted_steps:
            raise PermissionError(f"unknown tenant {seed}")

    agent = LlmAgent(name="a", model=SpyModel([call("act")]), tools=[tool(lambda: ran.append(1), name="act")])
    with pytest.raises(SeedRejected, match="unknown tenant mallory"):
        await (await serve(agent, ctx_factory=revoked_later)).run(agent, "go", ctx_seed="mallory")
    assert (len(agent.model.requests), ran) == (accepted_steps // 2, [])
