"""A trace across workers."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from helikon_chaos import Kill, during
from helikon_temporal import LlmAgent, RunConfig, TemporalAgentWorker, TemporalRunner, tool
from helikon_temporal.testing import ScriptedModel, call
from helikon_temporal.tracing import Tracing
from tests.chaos.shop import shop
from tests.support import until


def tracing_to_a_file(world):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = ConsoleSpanExporter(
        out=(world / "spans").open("a"), formatter=lambda span: span.to_json(indent=None) + "\n"
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return {"interceptors": [Tracing(provider)]}


def read_spans(world):
    return [json.loads(line) for line in (world / "spans").read_text().splitlines()]


@pytest.mark.chaos
async def test_a_kill_neither_repeats_a_span_nor_splits_the_trace(chaos):
    scenario = shop(worker=tracing_to_a_file, observe=read_spans, config=RunConfig(rollover_turns=2))
    outcome = await chaos.run(scenario, Kill(during("charge")))

    *calls, run = outcome.observed
    assert [(c["attributes"]["helikon.step.id"], c["attributes"]["helikon.attempt"]) for c in calls] == [
        ("turn-0", 1),
        ("turn-0-call-0", 1),
        ("turn-1", 1),
        ("turn-1-call-0", 2),
        ("turn-2", 1),
    ]
    assert (run["name"], run["parent_id"]) == ("invoke_agent shop", None)
    assert {(c["context"]["trace_id"], c["parent_id"]) for c in calls} == {
        (run["context"]["trace_id"], run["context"]["span_id"])
    }
    assert run["start_time"] < calls[0]["start_time"] < calls[-1]["end_time"] < run["end_time"]
    assert outcome.held("G1", "replay")


@tool(needs_approval=True)
def refund() -> str:
    return "refunded"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (True, True, ["chat", "execute_tool refund", "chat", "invoke_agent a"]),
        (False, True, ["execute_tool refund", "chat", "invoke_agent a"]),
        (True, False, ["chat"]),
    ],
    ids=["kept", "turned on", "turned off"],
)
async def test_a_deploy_under_a_waiting_run(client, traced, spans, task_queue, before, after, expected):
    agent = LlmAgent(name="a", model=ScriptedModel([call("refund"), "done"]), tools=[refund])

    def worker(tracing):
        return TemporalAgentWorker(traced if tracing else client, task_queue=task_queue, agents=[agent])

    async with worker(before):
        handle = await TemporalRunner(client, task_queue=task_queue).start(agent, "go")
        [pending] = await until(handle.pending_approvals)
    async with worker(after):
        await handle.approve(pending.id)
        await handle.result()
    async with worker(after):
        # A query makes a new worker replay the closed run.
        await client.get_workflow_handle(handle.run_id).query("__stack_trace")

    assert [span.name for span in spans] == expected
    assert len({span.context.trace_id for span in spans}) == 1
