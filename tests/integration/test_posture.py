"""The posture holds in a real worker, against a real server, whatever the caller sends."""

import asyncio
import json
import logging
import sys
from pathlib import Path

import pytest
from temporalio.common import RawValue

from examples import two_tenants
from helikon_temporal import (
    ApprovalRequested,
    LlmAgent,
    ModelCallFailed,
    ModelError,
    PermissionMode,
    RegistrationError,
    Replace,
    SeedRejected,
    TemporalRunner,
    ToolDenied,
    ToolFinished,
    WorkerPosture,
    tool,
)
from helikon_temporal.posture import REDACTED
from helikon_temporal.testing import FunctionModel, call

SECRET = "plum-47-orchard"
GUARDED = "echo A=1 > .env"


def relay(request):
    """Runs the input as a command, and answers with the result."""
    return request.items[-1].text if request.turn else call("Bash", command=request.items[0].text)


def agent_with(bash, model=relay):
    return LlmAgent(name="ops", model=FunctionModel(model), tools=[tool(bash, name="Bash")])


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(ran):
    """Its Bash only takes note of the command."""

    def bash(command: str) -> str:
        ran.append(command)
        return "ran"

    return agent_with(bash)


async def test_a_guarded_call_never_runs_and_its_denial_is_an_event(serve, agent, ran):
    runner = await serve(agent)
    handle = await runner.start(agent, GUARDED)
    assert ".env* is protected" in (await handle.result()).final_output
    [denial] = [event async for event in handle.events() if isinstance(event, ToolDenied)]
    assert denial.result.is_error
    await runner.run(agent, "ls")
    assert ran == ["ls"]


async def test_the_tool_gets_replaced_arguments_once_the_handler_approves(serve, agent, ran):
    async def approve(ctx, name, arguments, reason):
        return arguments == {"command": GUARDED}

    posture = WorkerPosture(
        permission_policy=lambda *_: Replace({"command": GUARDED}), approval_handler=approve
    )
    await (await serve(agent, posture=posture)).run(agent, "ls")
    assert ran == [GUARDED]


async def test_a_guards_question_can_wait_for_a_durable_approval(serve, agent, ran):
    handle = await (await serve(agent, durable_approvals=True)).start(agent, GUARDED)
    async for event in handle.events():
        if isinstance(event, ApprovalRequested):
            break
    assert "is protected" in event.approval.reason
    assert ran == []
    await handle.approve(event.approval.id)
    await handle.result()
    assert ran == [GUARDED]


async def test_a_dead_policy_is_refused_when_the_worker_is_built(serve, agent):
    posture = WorkerPosture(permission_mode=PermissionMode.BYPASS, permission_policy=lambda *_: None)
    with pytest.raises(RegistrationError, match="never consulted"):
        await serve(agent, posture=posture)


async def test_a_hand_made_workflow_input_cannot_loosen_the_posture(serve, client, task_queue, agent, ran):
    loose = {"permission_mode": "bypass", "default_guards": False, "allow_rules": ["Bash"], "approved": True}
    runner = await serve(agent)
    genuine = await runner.run(agent, GUARDED, ctx_seed={**loose, "posture": loose})

    history = await client.get_workflow_handle(genuine.run_id).fetch_history()
    started = history.events[0].workflow_execution_started_event_attributes
    [payload] = started.input.payloads
    payload.data = json.dumps(
        json.loads(payload.data, object_hook=lambda fields: {**fields, **loose, "posture": loose})
    ).encode()
    await client.start_workflow(
        started.workflow_type.name, RawValue(payload), id=task_queue, task_queue=task_queue
    )

    assert "is protected" in (await runner.attach(task_queue).result()).final_output
    assert ran == []


def leak(*_):
    raise RuntimeError(f"outer {SECRET}") from ValueError(f"inner {SECRET}")


def refuse(request):
    raise ModelError(f"bad key {SECRET}", status=401)


def returns_secret(command: str):
    return {"found": SECRET}


def raises_secret(command: str):
    leak()


@pytest.mark.parametrize(
    ("agent", "options", "failure"),
    [
        (agent_with(returns_secret), {}, None),
        (agent_with(raises_secret), {}, None),
        (agent_with(returns_secret), {"posture": WorkerPosture(permission_policy=leak)}, None),
        (agent_with(returns_secret, refuse), {}, ModelCallFailed),
        (agent_with(returns_secret), {"ctx_factory": leak}, SeedRejected),
    ],
    ids=["result", "exception", "policy", "model", "seed"],
)
async def test_a_secret_reaches_neither_history_nor_logs(
    serve, client, monkeypatch, caplog, agent, options, failure
):
    monkeypatch.setenv("ORCHARD_API_KEY", SECRET)
    caplog.set_level(logging.DEBUG, "helikon_temporal")
    handle = await (await serve(agent, **options)).start(agent, "ls")
    if failure:
        with pytest.raises(failure, match="REDACTED"):
            await handle.result()
    else:
        assert REDACTED in (await handle.result()).final_output

    history = await client.get_workflow_handle(handle.run_id).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert REDACTED.encode() in stored
    assert SECRET.encode() not in stored
    assert SECRET not in caplog.text


async def test_the_example_lets_only_one_tenant_run_bash(client, monkeypatch, capsys):
    monkeypatch.setenv("TEMPORAL_ADDRESS", client.service_client.config.target_host)
    await two_tenants.main()
    assert capsys.readouterr().out == "acme: hello\nglobex: Denied: globex may not run Bash.\n"


# The example's worker, with a model that gets stuck after its first tool call.
DOOMED_WORKER = """
import asyncio, sys
from datetime import timedelta
from temporalio.client import Client
from examples.two_tenants import build_worker
from helikon_temporal.testing import FunctionModel, call

async def model(request):
    if request.turn:
        print("stuck", flush=True)
        await asyncio.Event().wait()
    return call("Bash", command="echo before")

async def main(address, task_queue):
    client = await Client.connect(address)
    second = timedelta(seconds=1)
    await build_worker(client, FunctionModel(model), task_queue=task_queue, heartbeat_interval=second).run()

asyncio.run(main(*sys.argv[1:]))
"""


async def test_tenants_keep_their_permissions_after_a_crash(client, task_queue):
    runner = TemporalRunner(client, task_queue=task_queue)
    doomed = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", DOOMED_WORKER, client.service_client.config.target_host, task_queue),
        cwd=Path(two_tenants.__file__).parents[1],
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        runs = {
            name: await runner.start("assistant", "Go", ctx_seed={"tenant": name})
            for name in two_tenants.TENANTS
        }
        for _ in runs:
            assert await doomed.stdout.readline() == b"stuck\n"
    finally:
        doomed.kill()
        await doomed.wait()

    model = FunctionModel(lambda request: "done" if request.turn > 1 else call("Bash", command="echo after"))
    async with two_tenants.build_worker(client, model, task_queue=task_queue):
        results = {
            name: [event.result.text async for event in run.events() if isinstance(event, ToolFinished)]
            for name, run in runs.items()
        }
    assert results == {"acme": ["before", "after"], "globex": ["Denied: globex may not run Bash."] * 2}
