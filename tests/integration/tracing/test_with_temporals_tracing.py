"""Beside `temporalio.contrib.opentelemetry`, in either order."""

import pytest
from opentelemetry import trace
from temporalio.client import Client
from temporalio.contrib.opentelemetry import OpenTelemetryPlugin, TracingInterceptor, create_tracer_provider
from temporalio.worker import Worker

from helikon_temporal import LlmAgent, RunConfig, tool
from helikon_temporal.testing import ScriptedModel, call
from helikon_temporal.tracing import Tracing
from tests.integration.features.parent_workflow import Fulfil, Order
from tests.integration.tracing.spans import Spans, intercepted


@pytest.fixture
def spans(monkeypatch):
    provider = create_tracer_provider(shutdown_on_exit=False)
    # OpenTelemetry lets a process set its provider only once.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return Spans(provider)


@pytest.fixture(params=["ours first", "theirs first", "their plugin"])
def both(request, client, spans):
    if request.param == "their plugin":
        plugins = [OpenTelemetryPlugin(add_temporal_spans=True)]
        return Client(**{**client.config(), "interceptors": [Tracing()], "plugins": plugins})
    interceptors = [Tracing(), TracingInterceptor()]
    return intercepted(client, *(interceptors if request.param == "ours first" else interceptors[::-1]))


@pytest.fixture
async def runner(serve, both, spans):
    @tool
    def lookup() -> None:
        with spans.span("SELECT"):
            pass

    agent = LlmAgent(name="a", model=ScriptedModel([call("lookup"), "done"]), tools=[lookup])
    return await serve(agent, client=both)


def assert_one_whole_trace(spans):
    assert len({span.context.trace_id for span in spans}) == 1
    assert len(spans.named("RunActivity:call_model")) == 2
    [run], [execution], [query] = map(spans.named, ["invoke_agent a", "execute_tool lookup", "SELECT"])
    assert [span.parent.span_id for span in [*spans.named("chat"), execution]] == [run.context.span_id] * 3
    assert query.parent.span_id == execution.context.span_id


async def test_a_run_without_a_callers_span_is_one_trace(runner, spans):
    await runner.run("a", "go", config=RunConfig(rollover_turns=1))

    assert_one_whole_trace(spans)


async def test_a_run_joins_the_trace_of_the_workflow_that_starts_it(runner, both, spans, task_queue):
    queue = f"{task_queue}-app"
    async with Worker(both, task_queue=queue, workflows=[Fulfil], build_id="app"):
        with spans.span("POST"):
            await both.execute_workflow(Fulfil.run, Order(task_queue), id=task_queue, task_queue=queue)

    assert_one_whole_trace(spans)
