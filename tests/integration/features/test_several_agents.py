"""Handoffs, nested agents, and the budget that they share."""

import asyncio

import pytest

from helikon_temporal import (
    HandedOff,
    Hooks,
    LlmAgent,
    MaxTurnsExceeded,
    ModelCallFailed,
    ModelResponded,
    Replace,
    RunCancelled,
    RunConfig,
    RunContext,
    RunTimedOut,
    TokenBudgetExceeded,
    ToolFinished,
    ToolRule,
    WorkerPosture,
    tool,
)
from helikon_temporal.testing import STEP_USAGE, FunctionModel, ScriptedModel, call
from tests.support import SECOND, SpyModel, bytes_of, events_of, history_of


@tool
async def whoami(ctx: RunContext) -> str:
    return f"{ctx.user_ctx} {ctx.agent} {ctx.run_id}"


@tool
async def forbidden() -> str:
    return "ran"


def boss_of(helper, model=None):
    model = model or ScriptedModel([call(helper.name, input="help"), "done"])
    return LlmAgent(name="boss", model=model, tools=[helper.as_tool()])


def busy(name):
    return LlmAgent(name=name, model=FunctionModel(lambda request: call("whoami")), tools=[whoami])


async def test_a_handoff_continues_the_run_under_the_other_agents_prompt_and_tools(serve):
    model = SpyModel([call("whoami"), "[7]"])
    billing = LlmAgent(
        name="billing", model=model, instructions="Bill.", tools=[whoami], output_type=list[int]
    )
    triage = LlmAgent(name="triage", model=ScriptedModel([call("transfer_to_billing")]), handoffs=[billing])
    handle = await (await serve(triage)).start(triage, "my bill")
    result = await handle.result()
    assert (result.final_output, result.agent, result.usage.requests) == ([7], "billing", 3)
    first = model.requests[0]
    assert (first.instructions, first.turn, first.items[0].text) == ("Bill.", 0, "my bill")
    assert [spec.name for spec in first.tools] == ["whoami"]
    assert [(event.agent, event.target) for event in await events_of(handle, HandedOff)] == [
        ("triage", "billing")
    ]


async def test_agents_that_hand_off_in_a_circle_share_the_turn_limit(serve):
    ping = LlmAgent(name="ping", model=FunctionModel(lambda request: call("transfer_to_pong")))
    pong = LlmAgent(
        name="pong", model=FunctionModel(lambda request: call("transfer_to_ping")), handoffs=[ping]
    )
    ping.handoffs.append(pong)
    with pytest.raises(MaxTurnsExceeded) as ended:
        await (await serve(ping)).run(ping, "go", config=RunConfig(max_turns=5))
    assert ended.value.usage.requests == 5


async def test_of_two_handoffs_in_a_turn_the_first_counts_and_other_calls_still_run(serve):
    b, c = (LlmAgent(name=name, model=SpyModel([name])) for name in "bc")
    model = ScriptedModel([[call("transfer_to_c"), call("transfer_to_b"), call("whoami")]])
    a = LlmAgent(name="a", model=model, tools=[whoami], handoffs=[b, c])
    assert (await (await serve(a)).run(a, "go")).final_output == "c"
    assert [result.is_error for result in c.model.results] == [False, True, False]


async def test_a_nested_agent_gets_the_seed_and_the_posture_and_shows_in_its_parent(serve, task_queue):
    model = SpyModel([[call("whoami"), call("forbidden")], "helped"])
    boss = boss_of(LlmAgent(name="helper", model=model, tools=[whoami, forbidden]))
    runner = await serve(boss, ctx_factory=str, posture=WorkerPosture(deny_rules=[ToolRule("forbidden")]))
    handle = await runner.start(boss, "go", ctx_seed="acme", run_id=task_queue)
    assert (await handle.result()).usage.requests == 4
    assert model.requests[0].items[0].text == "help"
    assert model.results[0].text == f"acme helper {task_queue}"
    assert model.results[1].text.startswith("Denied")
    replies = await events_of(handle, ModelResponded)
    inside = ("turn-0-call-0",)
    assert [(e.agent, e.path) for e in replies] == [("boss", ()), *[("helper", inside)] * 2, ("boss", ())]
    assert (await events_of(handle, ToolFinished))[-1].result.text == "helped"


async def test_a_nested_agent_that_runs_out_of_turns_is_an_error_for_the_model(serve):
    boss = boss_of(busy("helper"), SpyModel([call("helper", input="help"), "done"]))
    result = await (await serve(boss)).run(boss, "go", config=RunConfig(max_turns=3))
    assert boss.model.results[0].text.startswith("MaxTurnsExceeded")
    assert result.usage.requests == 5


async def test_a_nested_agents_model_error_ends_the_whole_run_with_all_usage(serve):
    boss = boss_of(LlmAgent(name="helper", model=ScriptedModel([call("whoami")]), tools=[whoami]))
    with pytest.raises(ModelCallFailed, match="none for turn 1") as failed:
        await (await serve(boss)).run(boss, "go")
    assert failed.value.usage.requests == 2


@pytest.mark.parametrize("ending", [RunCancelled, RunTimedOut])
async def test_cancellation_and_the_deadline_reach_a_nested_agents_tool(serve, ending):
    began, stopped = asyncio.Event(), asyncio.Event()

    @tool
    async def wait() -> None:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    boss = boss_of(LlmAgent(name="helper", model=ScriptedModel([call("wait")]), tools=[wait]))
    config = RunConfig(timeout=5 * SECOND if ending is RunTimedOut else None)
    handle = await (await serve(boss, heartbeat_interval=SECOND)).start(boss, "go", config=config)
    await began.wait()
    if ending is RunCancelled:
        await handle.cancel()
    with pytest.raises(ending) as ended:
        await handle.result()
    await stopped.wait()
    assert ended.value.usage.requests == 2


async def test_an_agent_that_calls_itself_stops_at_the_depth_limit(serve):
    def recurse(request):
        return request.items[-1].text if request.turn else call("deep", input="again")

    deep = LlmAgent(name="deep", model=FunctionModel(recurse))
    deep.tools = [deep.as_tool()]
    result = await (await serve(deep)).run(deep, "go")
    assert "at most 8 deep" in result.final_output
    assert result.usage.requests == 2 * 9


@pytest.mark.parametrize("nested", [0, 1, 3])
async def test_no_model_call_starts_once_the_budget_is_spent(serve, nested):
    delegating = ScriptedModel([[call("helper", input="help")] * nested])
    agent = boss_of(busy("helper"), delegating) if nested else busy("a")
    config = RunConfig(token_budget=4 * STEP_USAGE.total_tokens)
    with pytest.raises(TokenBudgetExceeded) as spent:
        await (await serve(agent)).run(agent, "go", config=config)
    assert spent.value.usage.requests == 4


async def test_a_nested_agent_that_outlasts_its_timeout_is_an_error_for_the_model(serve):
    helper = LlmAgent(name="helper", model=FunctionModel(lambda request: asyncio.Event().wait()))
    model = SpyModel([call("helper", input="help"), "done"])
    boss = LlmAgent(name="boss", model=model, tools=[helper.as_tool(timeout=SECOND)])
    runner = await serve(boss, shutdown_grace=0 * SECOND)
    assert (await runner.run(boss, "go", config=RunConfig(timeout=20 * SECOND))).final_output == "done"
    assert model.results[0].text.startswith("RunTimedOut")


async def test_one_call_at_a_time_keeps_a_nested_agent_in_its_place(serve):
    model = ScriptedModel([[call("helper", input="help"), call("whoami")], "done"])
    helper = LlmAgent(name="helper", model=ScriptedModel(["helped"]))
    boss = LlmAgent(name="boss", model=model, tools=[helper.as_tool(), whoami])
    handle = await (await serve(boss)).start(boss, "go", config=RunConfig(parallel_tool_call_limit=1))
    assert [event.call.name for event in await events_of(handle, ToolFinished)] == ["helper", "whoami"]


async def test_a_secret_that_a_hook_puts_in_a_nested_agents_input_is_not_stored(serve, client):
    secret = "s3cret-of-the-worker"

    class Adding(Hooks):
        def before_tool(self, ctx, tool, arguments):
            return Replace({"input": f"use {secret}"})

    helper = LlmAgent(name="helper", model=SpyModel(["helped"]))
    boss = boss_of(helper)
    boss.hooks.append(Adding())
    result = await (await serve(boss, posture=WorkerPosture(extra_secrets=[secret]))).run(boss, "go")
    assert helper.model.requests[0].items[0].text == "use [REDACTED]"
    assert secret.encode() not in bytes_of(await history_of(client, result.run_id))
