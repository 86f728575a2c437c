"""Hooks and guardrails."""

import pytest

from helikon_temporal import (
    Allow,
    Deny,
    GuardrailTripped,
    HookFailed,
    Hooks,
    InMemorySession,
    LlmAgent,
    Replace,
    RunCancelled,
    RunConfig,
    TemporalRunner,
    ToolDenied,
    ToolResult,
    ToolRule,
    WorkerPosture,
    replay_histories,
    tool,
)
from helikon_temporal.testing import ScriptedModel, call
from tests.support import SpyModel, bytes_of, count_events, events_of, history_of

MOMENTS = [name for name in vars(Hooks) if not name.startswith("_")]


@tool
async def echo(text: str) -> str:
    return text


def hook(moment, function):
    return type("Hook", (Hooks,), {moment: lambda self, ctx, *args: function(*args)})()


def relay(hooks):
    """Meets every moment once or more."""
    second = LlmAgent(name="b", model=ScriptedModel(["done"]), hooks=hooks)
    model = ScriptedModel([call("echo", text="hi"), call("transfer_to_b")])
    return LlmAgent(name="a", model=model, tools=[echo], handoffs=[second], hooks=hooks)


async def test_hooks_see_every_moment_in_order_and_replay_calls_none(serve, client):
    seen = []
    agent = relay([hook(moment, lambda *args, moment=moment: seen.append(moment)) for moment in MOMENTS])
    result = await (await serve(agent)).run(agent, "go")
    await replay_histories([await history_of(client, result.run_id)])
    turn = ["on_turn_start", "on_model_response"]
    assert seen == [
        *["on_run_start", *turn, "before_tool", "after_tool"],
        *[*turn, "before_tool", "on_handoff"],
        *[*turn, "on_run_end"],
    ]


@pytest.mark.parametrize("moment", MOMENTS)
async def test_a_hook_that_raises_ends_the_run_and_is_not_tried_again(serve, moment):
    calls = []

    def fail(*args):
        calls.append(args)
        raise LookupError("no such thing")

    agent = relay([hook(moment, fail)])
    with pytest.raises(HookFailed, match="LookupError: no such thing"):
        await (await serve(agent)).run(agent, "go")
    assert len(calls) == 1


async def test_hooks_can_deny_and_replace(serve):
    def before(name, arguments):
        return {"deny": Deny("not now"), "swap": Replace({"text": "swapped"})}.get(arguments["text"])

    def after(name, result):
        return {"hide": Deny("private"), "edit": ToolResult("", "edited")}.get(result.text, Allow())

    model = SpyModel([[call("echo", text=text) for text in ("deny", "swap", "hide", "edit", "same")], "done"])
    hooks = [hook("before_tool", before), hook("after_tool", after)]
    agent = LlmAgent(name="a", model=model, tools=[echo], hooks=hooks)
    handle = await (await serve(agent)).start(agent, "go")
    [denied] = await events_of(handle, ToolDenied)
    assert denied.result.text == "Denied: not now"
    assert [result.text for result in model.results[1:]] == [
        "swapped",
        "The tool ran, but its result is withheld: private",
        "edited",
        "same",
    ]
    assert [r.call_id for r in model.results] == [c.id for c in model.requests[-1].items[1].calls]


async def test_a_hook_cannot_overrule_the_posture(serve):
    model = SpyModel([call("echo", text="hi"), "done"])
    agent = LlmAgent(name="a", model=model, tools=[echo], hooks=[hook("before_tool", lambda *_: Allow())])
    await (await serve(agent, posture=WorkerPosture(deny_rules=[ToolRule("echo")]))).run(agent, "go")
    assert model.results[0].text.startswith("Denied")


async def test_redaction_comes_after_the_hooks(serve, client):
    secret = "s3cr3t-from-a-hook"
    model = SpyModel([call("echo", text="hi"), "done"])
    hooks = [hook("after_tool", lambda name, result: ToolResult("", f"{result.text} {secret}"))]
    agent = LlmAgent(name="a", model=model, tools=[echo], hooks=hooks)
    result = await (await serve(agent, posture=WorkerPosture(extra_secrets=[secret]))).run(agent, "go")
    assert model.results[0].text.startswith("hi ")
    assert secret.encode() not in bytes_of(await history_of(client, result.run_id))


async def test_an_agent_without_hooks_has_only_model_and_tool_steps(serve, client):
    agent = LlmAgent(name="a", model=ScriptedModel([call("echo", text="hi"), "done"]), tools=[echo])
    result = await (await serve(agent)).run(agent, "go")
    assert count_events(await history_of(client, result.run_id), "ACTIVITY_TASK_SCHEDULED") == 3


def no_refunds(ctx, text):
    return Deny("no refunds") if "refund" in text else None


async def test_input_that_trips_a_guardrail_reaches_neither_the_model_nor_the_session(serve):
    model, session = SpyModel(["fine"]), InMemorySession()
    runner = await serve(LlmAgent(name="a", model=model, input_guardrails=[no_refunds]))
    with pytest.raises(GuardrailTripped, match="no refunds") as tripped:
        await runner.run("a", "a refund, please", session=session)
    assert (tripped.value.guardrail, tripped.value.stage) == ("no_refunds", "input")
    assert (model.requests, await session.load()) == ([], [])
    assert (await runner.run("a", "hello", session=session)).final_output == "fine"


async def test_a_cancel_does_not_get_input_past_its_guardrails_and_into_the_session(
    serve, client, task_queue
):
    session = InMemorySession()
    handle = await TemporalRunner(client, task_queue=task_queue).start("a", "a refund", session=session)
    await handle.cancel()
    await serve(LlmAgent(name="a", model=ScriptedModel(["fine"]), input_guardrails=[no_refunds]))
    with pytest.raises(RunCancelled):
        await handle.result()
    assert await session.load() == []


async def test_output_that_trips_a_guardrail_is_shown_to_nobody(serve):
    session = InMemorySession()
    runner = await serve(
        LlmAgent(name="a", model=ScriptedModel(["a refund!"]), output_guardrails=[no_refunds])
    )
    handle = await runner.start("a", "hello", session=session, config=RunConfig(stream=True))
    with pytest.raises(GuardrailTripped) as tripped:
        await handle.result()
    assert (tripped.value.stage, tripped.value.usage.requests) == ("output", 1)
    assert "a refund!" not in repr([await events_of(handle), await handle.transcript(), await session.load()])


async def test_an_output_guardrail_gets_the_typed_output(serve):
    seen = []

    async def look(ctx, output):
        seen.append(output)

    agent = LlmAgent(
        name="a", model=ScriptedModel(["[1, 2]"]), output_type=set[int], output_guardrails=[look]
    )
    assert (await (await serve(agent)).run(agent, "go")).final_output == {1, 2}
    assert seen == [{1, 2}]


async def test_a_guardrail_that_answers_with_a_bool_is_not_guessed_at(serve):
    agent = LlmAgent(name="a", model=ScriptedModel(["done"]), input_guardrails=[lambda ctx, text: False])
    with pytest.raises(HookFailed, match="returned bool"):
        await (await serve(agent)).run(agent, "go")
