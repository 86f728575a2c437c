"""A worker refuses a bad agent or setting when it is built, and records the good ones as they are."""

import socket
from datetime import timedelta

import pytest
from temporalio.common import RetryPolicy

from helikon_temporal import LlmAgent, RegistrationError, Summarize, TemporalAgentWorker, tool
from helikon_temporal.testing import ScriptedModel, call
from tests.support import SECOND, history_of


def ping() -> str:
    return "pong"


def connect(to: socket.socket) -> None: ...


def forward(order: "Undefined") -> None: ...  # noqa: F821


def anything(**arguments) -> None: ...


def pages():
    yield 1


def agent(**options):
    return LlmAgent(**{"name": "a", "model": ScriptedModel([call("ping"), "done"]), **options})


@pytest.mark.parametrize(
    ("agents", "cause"),
    [
        ([], "at least one agent"),
        (agent(), "must be a list"),
        ([agent(), agent()], "two different agents are named 'a'"),
        ([agent(handoffs=[agent()])], "two different agents are named 'a'"),
        ([agent(name=" ")], "name must be text"),
        ([agent(model="gpt")], "model must be an object"),
        ([agent(tools=[ping])], "put @tool on a function"),
        ([agent(tools=[tool(ping), tool(ping)])], "two are named 'ping'"),
        ([agent(tools=[tool(ping, name="two words")])], "pass name="),
        ([agent(tools=[tool(ping, max_attempts=0)])], "tool 'ping': max_attempts"),
        ([agent(tools=[tool(ping, timeout=5)])], "timeout must be a positive timedelta"),
        ([agent(tools=[tool(connect)])], "tool 'connect': its signature has no JSON schema"),
        ([agent(tools=[tool(forward)])], "Undefined"),
        ([agent(tools=[tool(anything)])], "every argument needs a name"),
        ([agent(tools=[tool(pages)])], "generator"),
        ([agent(tools=[agent(name="b", tools=[ping]).as_tool()])], "Agent 'b'"),
        ([agent(output_type=socket.socket)], "output_type"),
        ([agent(hooks=[ping])], "Hooks subclass"),
        ([agent(input_guardrails=["polite"])], "input_guardrails must be functions"),
        ([agent(compaction=Summarize(max_tokens=0))], "max_tokens"),
        ([agent(compaction=Summarize(max_tokens=9, model="gpt"))], "compaction.model must be an object"),
    ],
)
def test_a_bad_agent_is_refused_with_its_cause(client, agents, cause):
    with pytest.raises(RegistrationError, match=cause):
        TemporalAgentWorker(client, agents=agents)


@pytest.mark.parametrize(
    "setting",
    [
        {"task_queue": ""},
        {"ctx_factory": "acme"},
        {"posture": {}},
        {"heartbeat_interval": 5},
        {"model_timeout": -SECOND},
        {"tool_retry_policy": 3},
        {"tool_retry_policy": RetryPolicy(backoff_coefficient=0.5)},
        {"model_retry_policy": RetryPolicy(initial_interval=2 * SECOND, maximum_interval=SECOND)},
        {"max_concurrent_steps": 0},
        {"max_result_bytes": 10**7},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(client, setting):
    with pytest.raises(RegistrationError, match=next(iter(setting))):
        TemporalAgentWorker(client, agents=[agent()], **setting)


async def scheduled_tool(serve, client, **options):
    result = await (await serve(agent(tools=[tool(ping)]), **options)).run("a", "go")
    steps = [
        e.activity_task_scheduled_event_attributes for e in (await history_of(client, result.run_id)).events
    ]
    return next(step for step in steps if step.activity_type.name == "invoke_tool")


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({}, 10), ({"heartbeat_interval": SECOND / 10}, 2), ({"heartbeat_interval": None}, 0)],
    ids=["default", "floor", "off"],
)
async def test_the_heartbeat_timeout_is_twice_the_interval(serve, client, options, seconds):
    assert (await scheduled_tool(serve, client, **options)).heartbeat_timeout.seconds == seconds


async def test_a_retry_policy_keeps_temporals_meaning(serve, client):
    slow = RetryPolicy(initial_interval=timedelta(minutes=1), maximum_attempts=3)
    policy = (await scheduled_tool(serve, client, tool_retry_policy=slow)).retry_policy
    assert (policy.initial_interval.seconds, policy.maximum_interval.seconds) == (60, 6_000)
    assert policy.maximum_attempts == 3
