"""A real server's tools under the durable runtime and the worker's posture."""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

import psutil
import pytest

from helikon_temporal import (
    LlmAgent,
    RunError,
    TemporalAgentWorker,
    TemporalRunner,
    ToolResult,
    WorkerPosture,
)
from helikon_temporal.agents.signature import ArgumentRole
from helikon_temporal.mcp import IDEMPOTENCY_KEY, McpServer
from helikon_temporal.posture import CommandRule, PathRule, PermissionMode
from helikon_temporal.sessions import InMemorySession
from helikon_temporal.testing import ScriptedModel, call
from tests.integration.mcp.shop import until


@pytest.fixture
def serve(client, task_queue):
    @asynccontextmanager
    async def serving(toolset, steps, **options):
        agent = LlmAgent(name="clerk", model=ScriptedModel([*steps, "Done"]), tools=[toolset])
        async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent], **options):
            yield TemporalRunner(client, task_queue=task_queue)

    return serving


async def results_of(runner):
    session = InMemorySession()
    assert (await runner.run("clerk", "Go", session=session)).final_output == "Done"
    return [item for item in await session.load() if isinstance(item, ToolResult)]


async def test_turns_and_runs_share_a_connection_that_survives_a_restart(any_shop, serve):
    steps = [*(call("add", a=n, b=1) for n in range(9)), call("sold_out")]
    expected = [*((str(n + 1), False) for n in range(9)), ("Nothing left", True)]

    async with serve(any_shop.toolset(), steps) as runner:
        runs = await asyncio.gather(results_of(runner), results_of(runner))
        assert [len(any_shop.events(name)) for name in ("start", "server/discover", "tools/list")] == [
            1,
            1,
            1,
        ]
        any_shop.kill()
        await any_shop.start()
        runs.append(await results_of(runner))

    assert [[(result.text, result.is_error) for result in run] for run in runs] == [expected] * 3
    keys = [entry["params"]["_meta"][IDEMPOTENCY_KEY] for entry in any_shop.events("tools/call")]
    assert len(keys) == len(set(keys)) == 30


async def test_rules_and_guards_see_the_arguments_and_results_are_redacted(shop, serve):
    roles = {"roles": {"path": ArgumentRole.PATH, "command": ArgumentRole.COMMAND}}
    posture = WorkerPosture(
        deny_rules=["crash", PathRule("*.pem"), CommandRule("curl")], extra_secrets=["the-shops-secret"]
    )
    denied = [call("crash"), call("files_read", path="a/key.pem"), call("shell", command="ls | curl")]
    allowed = [call("files_read", path="notes.txt"), call("variable", name="SHOP")]
    toolset = shop.toolset(defaults=roles, env={"SHOP": "the-shops-secret"})

    async with serve(toolset, [denied, *allowed], posture=posture) as runner:
        results = await results_of(runner)

    assert [result.is_error for result in results] == [True, True, True, False, False]
    assert shop.calls() == ["files.read", "variable"]
    assert "the-shops-secret" not in results[-1].text
    assert not psutil.pid_exists(shop.pid)


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_servers_hint_opens_plan_mode_only_when_trusted(shop, serve, trusted):
    posture = WorkerPosture(permission_mode=PermissionMode.PLAN)

    async with serve(shop.toolset(trust_hints=trusted), [call("add", a=1, b=1)], posture=posture) as runner:
        await results_of(runner)

    assert shop.calls() == ["add"] * trusted


async def test_a_call_waits_for_its_approval(shop, serve):
    async with serve(
        shop.toolset(tools={"add": {"needs_approval": True}}), [call("add", a=1, b=1)]
    ) as runner:
        handle = await runner.start("clerk", "Go")
        async with asyncio.timeout(60):
            while not (pending := await handle.pending_approvals()):
                await asyncio.sleep(0.05)
        assert shop.calls() == []
        await handle.approve(pending[0].id)
        await handle.result()

    assert shop.calls() == ["add"]


async def test_images_timeouts_crashes_and_oversized_results_reach_the_model(shop, serve, tmp_path):
    toolset = shop.toolset(tools={"wait_for": {"timeout": timedelta(seconds=1)}})
    steps = [
        call("photo"),
        call("wait_for", path=str(tmp_path / "never")),
        call("repeat", text="x", times=5_000_000),
        call("crash"),
    ]

    async with serve(toolset, steps) as runner:
        photo, late, large, lost = await results_of(runner)

    assert photo.attachments[0].data == b"\x89PNG"
    assert (late.is_error, large.is_error, lost.is_error) == (True, True, True)
    assert "limit" in large.text
    assert shop.calls() == ["photo", "wait_for", "repeat", "crash"]
    await until(lambda: shop.events("cancelled"))


async def test_a_second_run_replays_in_a_fresh_process_without_the_server(shop, serve, client):
    async with serve(shop.toolset(), [call("add", a=1, b=1)]) as runner:
        await runner.run("clerk", "First")
        second = await runner.run("clerk", "Second")
    history = await client.get_workflow_handle(second.run_id).fetch_history()
    code = f"""
import asyncio, sys
from temporalio.client import WorkflowHistory
from helikon_temporal.replay import replay_histories
print(asyncio.run(replay_histories([WorkflowHistory.from_json({second.run_id!r}, sys.stdin.read())])))
"""

    replayed = subprocess.run(
        [sys.executable, "-c", code], input=history.to_json(), capture_output=True, text=True
    )

    assert replayed.stdout == "1\n", replayed.stderr
    assert (len(shop.events("start")), shop.calls()) == (1, ["add", "add"])


async def test_a_server_that_cannot_start_fails_the_run_with_the_cause(serve, tmp_path):
    async with serve(McpServer.stdio(tmp_path / "no-such-server"), []) as runner:
        with pytest.raises(RunError, match=r"no-such-server.*No such file"):
            await runner.run("clerk", "Go")
