"""What a trace holds, and what it never does."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.trace import NoOpTracerProvider, SpanKind, StatusCode

from helikon_temporal import (
    LlmAgent,
    ModelCallFailed,
    ModelError,
    RetryingModel,
    RunCancelled,
    RunConfig,
    RunError,
    WorkerPosture,
    tool,
)
from helikon_temporal.durable import names
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from helikon_temporal.tracing import Tracing
from tests.integration.tracing.spans import Spans, intercepted
from tests.support import bytes_of, history_of, until

SECRET = "hunter2-planted-secret"


class Named(ScriptedModel):
    provider, model = "acme", "m-1"


@tool
def echo(text: str = "") -> str:
    return text


@tool
def fail(text: str) -> str:
    raise ValueError(text)


def agent(*steps, name="a", tools=(echo, fail)):
    return LlmAgent(name=name, model=ScriptedModel(steps), tools=tools)


async def test_callers_agents_and_tools_share_one_trace(serve, traced, spans):
    @tool
    def blocking() -> None:
        with spans.span("SELECT"):
            pass

    @tool
    async def waiting() -> None:
        with spans.span("GET"):
            pass

    def instructions(ctx):
        with spans.span("prompt"):
            return ""

    inner = agent(call("waiting"), "found", name="inner", tools=[waiting])
    model = ScriptedModel([call("blocking"), call("inner", input="look"), "done"])
    outer = LlmAgent(name="outer", model=model, instructions=instructions, tools=[blocking, inner.as_tool()])
    runner = await serve(outer, client=traced)
    with spans.span("POST"):
        await runner.run(outer, "go")

    assert [path.removeprefix("POST > invoke_agent outer") for path in spans.paths()] == [
        "POST",
        "",
        " > prompt",
        " > chat",
        " > execute_tool blocking",
        " > execute_tool blocking > SELECT",
        " > chat",
        " > invoke_agent inner",
        " > invoke_agent inner > chat",
        " > invoke_agent inner > execute_tool waiting",
        " > invoke_agent inner > execute_tool waiting > GET",
        " > invoke_agent inner > chat",
        " > chat",
    ]


async def test_attributes_follow_the_conventions(serve, traced, spans, task_queue):
    model = RetryingModel(Named([call("echo"), "done"]))
    runner = await serve(LlmAgent(name="a", model=model, tools=[echo]), client=traced)
    handle = await runner.start("a", "go", run_id=task_queue)
    await handle.result()

    chat, execution, _, run = spans
    common = {"gen_ai.agent.name": "a", "helikon.run.id": task_queue}
    assert (chat.name, chat.kind, execution.kind) == ("chat m-1", SpanKind.CLIENT, SpanKind.INTERNAL)
    assert dict(chat.attributes) == common | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "acme",
        "gen_ai.request.model": "m-1",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "helikon.step.id": "turn-0",
        "helikon.attempt": 1,
    }
    assert dict(execution.attributes) == common | {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": (await handle.transcript())[1].calls[0].id,
        "helikon.step.id": "turn-0-call-0",
        "helikon.attempt": 1,
    }
    assert dict(run.attributes) == common | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 20,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.usage.cache_read.input_tokens": 0,
    }


async def run_with_private_text(serve, client):
    def respond(request):
        if request.turn:
            raise ModelError(f"private refusal {SECRET}", status=400)
        return [call("echo", text=f"private result {SECRET}"), call("fail", text=f"private error {SECRET}")]

    talker = LlmAgent(
        name="a", model=FunctionModel(respond), instructions=f"private rules {SECRET}", tools=[echo, fail]
    )
    runner = await serve(talker, client=client, posture=WorkerPosture(extra_secrets=[SECRET]))
    with pytest.raises(ModelCallFailed):
        await runner.run("a", f"private input {SECRET}")


async def test_failures_show_by_type_and_no_content_shows(serve, traced, spans):
    await run_with_private_text(serve, traced)

    failed = {s.name: s.attributes["error.type"] for s in spans if s.status.status_code is StatusCode.ERROR}
    assert failed == {"execute_tool fail": "tool_error", "chat": "400", "invoke_agent a": "ModelCallFailed"}
    assert spans.named("invoke_agent a")[0].attributes["gen_ai.usage.input_tokens"] == 10
    assert "private" not in spans.text()


async def test_content_shows_on_request_without_its_secrets(serve, client, spans):
    await run_with_private_text(serve, intercepted(client, Tracing(spans.provider, content=True)))

    assert SECRET not in spans.text()
    for what in ("rules", "input", "result", "error", "refusal"):
        assert f"private {what} [REDACTED]" in spans.text()
    first, second = (span.attributes for span in spans.named("chat"))
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "private input [REDACTED]"}]}
    ]
    [reply] = json.loads(first["gen_ai.output.messages"])
    assert (reply["role"], reply["finish_reason"]) == ("assistant", "tool_call")
    assert reply["parts"][0]["arguments"] == {"text": "private result [REDACTED]"}
    assert [message["role"] for message in json.loads(second["gen_ai.input.messages"])] == ["tool", "tool"]


async def test_only_a_call_that_ran_has_a_span(serve, traced, spans):
    gated = tool(echo.function, needs_approval=True)
    runner = await serve(agent([call("echo"), call("echo")], "done", tools=[gated]), client=traced)
    handle = await runner.start("a", "go")

    async def both():
        return pending if len(pending := await handle.pending_approvals()) == 2 else None

    first, second = await until(both)
    await handle.approve(first.id)
    await handle.deny(second.id)
    await handle.result()

    assert [span.attributes["gen_ai.tool.call.id"] for span in spans.named("execute_tool echo")] == [
        first.call_id
    ]


async def test_a_cancelled_run_ends_its_span(serve, traced, spans):
    gated = tool(echo.function, needs_approval=True)
    handle = await (await serve(agent(call("echo"), tools=[gated]), client=traced)).start("a", "go")
    await until(handle.pending_approvals)
    await handle.cancel()
    with pytest.raises(RunCancelled):
        await handle.result()

    assert [span.attributes["error.type"] for span in spans.named("invoke_agent a")] == ["RunCancelled"]


async def test_rollovers_leave_one_span_over_the_whole_run(serve, traced, spans):
    runner = await serve(agent(call("echo"), call("echo"), "done"), client=traced)
    await runner.run("a", "go", config=RunConfig(rollover_turns=1))

    steps = ["chat", "execute_tool echo", "chat", "execute_tool echo", "chat"]
    assert spans.paths() == ["invoke_agent a", *(f"invoke_agent a > {step}" for step in steps)]


async def test_the_callers_sampling_decision_holds(serve, client):
    spans = Spans(TracerProvider(ParentBased(ALWAYS_OFF), shutdown_on_exit=False))
    sampled = Spans(TracerProvider(shutdown_on_exit=False))
    runner = await serve(agent("done"), client=intercepted(client, Tracing(spans.provider)))

    await runner.run("a", "go")
    assert not [*spans]
    with sampled.span("POST"):
        await runner.run("a", "go")
    assert [span.name for span in spans] == ["chat", "invoke_agent a"]


async def test_without_a_provider_nothing_is_added_to_history(serve, client):
    runner = await serve(agent("done"), client=intercepted(client, Tracing(NoOpTracerProvider())))
    result = await runner.run("a", "go")

    assert b"helikon-trace" not in bytes_of(await history_of(client, result.run_id))


async def test_an_input_that_is_not_ours_still_fails_its_run(serve, traced, task_queue):
    runner = await serve(agent("done"), client=traced)
    await traced.start_workflow(names.WORKFLOW, "stray", id=task_queue, task_queue=task_queue)

    with pytest.raises(RunError):
        await asyncio.wait_for(runner.attach(task_queue).result(), 30)


def test_the_runtime_does_without_opentelemetry_and_tracing_names_its_extra():
    program = """
import sys
sys.modules["opentelemetry"] = None
import helikon_temporal.worker, helikon_temporal.runner
import helikon_temporal.tracing
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.rstrip().endswith("pip install 'helikon-temporal[otel]'")
