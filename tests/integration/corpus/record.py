"""Adds the histories that the corpus lacks: `python -m tests.integration.corpus.record`.

A history that is there is never recorded again. It stands for the runs that users have stored.
"""

import asyncio
import gzip
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from temporalio.client import Client

from helikon_temporal import (
    ApprovalRequested,
    Attachment,
    Deny,
    DropOldResults,
    Hooks,
    InMemorySession,
    LlmAgent,
    RunConfig,
    RunContext,
    RunError,
    Summarize,
    TemporalAgentWorker,
    TemporalRunner,
    ToolFinished,
    UserMessage,
    payloads,
    tool,
)
from helikon_temporal.dev_server import dev_server
from helikon_temporal.testing import ScriptedModel, call
from tests.integration.undelivered import Undelivered
from tests.support import SECOND, all_histories

FOLDER = Path(__file__).parent / f"version_{payloads.VERSION}"


@tool
async def echo(text: str, times: int = 1) -> str:
    return text * times


@tool(max_attempts=1, timeout=SECOND / 10)
async def stall_once() -> None:
    await asyncio.Event().wait()


@tool
async def stall() -> None:
    await asyncio.Event().wait()


@tool
async def fail() -> None:
    raise ValueError("no")


@tool
async def photo() -> Attachment:
    return Attachment(media_type="image/png", data=bytes(range(256)))


@tool(needs_approval=True)
async def pay(ctx: RunContext, cents: int) -> str:
    return "paid"


class Watching(Hooks):
    def on_run_start(self, ctx, input): ...

    def on_run_end(self, ctx, output): ...

    def before_tool(self, ctx, tool, arguments):
        return Deny("no") if tool == "fail" else None


def agent(*steps, name="a", tools=(), **options):
    tools = [echo, stall_once, stall, fail, photo, pay, *tools]
    return LlmAgent(name=name, model=ScriptedModel(steps), instructions=f"Be {name}.", tools=tools, **options)


async def slow_instructions(ctx):
    """So slow that the SDK ends the first workflow task early, and replay sees two tasks as one."""
    await asyncio.sleep(9)
    return "Be late."


ECHO, LONG = call("echo", text="hi"), call("echo", text="long ", times=200)
SUMMARIZE = Summarize(max_tokens=600, model=ScriptedModel(["summary"]))
RUNS = {
    "tools": (agent([ECHO, call("fail"), call("photo"), call("missing")], "done"), {"ctx_seed": {"id": 1}}),
    "parallel-limit": (agent([ECHO] * 3, "done"), {"config": RunConfig(parallel_tool_call_limit=2)}),
    "repair": (agent("no list", "[1]", output_type=list[int]), {}),
    "session": (agent("done"), {"session": InMemorySession([UserMessage("earlier")])}),
    "parts": (agent("done"), {"session": InMemorySession([UserMessage("earlier " * 200_000)])}),
    "hooks": (agent(call("fail"), "done", hooks=[Watching()]), {}),
    "guardrail": (agent("done", output_guardrails=[lambda ctx, output: Deny("no")]), {}),
    "handoff": (agent(call("transfer_to_b"), handoffs=[agent("done", name="b")]), {}),
    "nested": (
        agent([call("b", input="help")] * 2, "done", tools=[agent(ECHO, "helped", name="b").as_tool()]),
        {"config": RunConfig(token_budget=1_000, stream=True)},
    ),
    "approvals": (
        agent([call("pay", cents=cents) for cents in (1, 2, 3)], "done"),
        {"config": RunConfig(approval_timeout=3 * SECOND)},
    ),
    "rollover": (
        agent(ECHO, ECHO, ECHO, "done"),
        {"config": RunConfig(rollover_turns=2, timeout=60 * SECOND)},
    ),
    "drop-results": (agent(*[LONG] * 4, "done", compaction=DropOldResults(max_tokens=600)), {}),
    "summarize": (agent(*[LONG] * 4, "done", compaction=SUMMARIZE), {}),
    "model-error": (agent(ECHO), {}),
    "max-turns": (agent(ECHO), {"config": RunConfig(max_turns=1)}),
    "outcome-unknown": (agent(call("stall_once")), {}),
    "undelivered": (agent(call("stall_once")), {}),
    "timeout": (agent(call("stall")), {"config": RunConfig(timeout=SECOND)}),
    "cancel": (agent([call("stall"), ECHO]), {}),
    "slow-instructions": (replace(agent("done"), instructions=slow_instructions), {}),
    "unknown-agent": (agent(name="other"), {}),
}


async def attend(handle):
    async for event in handle.events():
        if isinstance(event, ApprovalRequested) and (cents := event.approval.arguments["cents"]) < 3:
            await (handle.approve if cents == 1 else handle.deny)(event.approval.id)
        elif isinstance(event, ToolFinished) and handle.run_id == "cancel":
            await handle.cancel()


async def record(client, name):
    served, options = RUNS[name]
    undelivered = Undelivered()
    serving = undelivered.on(client) if name == "undelivered" else client
    async with TemporalAgentWorker(serving, task_queue=name, agents=[served], heartbeat_interval=SECOND):
        handle = await TemporalRunner(client, task_queue=name).start("a", "go", run_id=name, **options)
        await attend(handle)
        with undelivered, suppress(RunError):
            await handle.result()
    histories = await all_histories(client, name)
    stored = {
        "histories": [json.loads(history.to_json(), object_hook=without_paths) for history in histories],
        "transcript": [item.text for item in await handle.transcript()],
    }
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))


def without_paths(node):
    return {key: value for key, value in node.items() if key != "stackTrace"}


async def main():
    async with dev_server() as server:
        client = await Client.connect(server.service_client.config.target_host, identity="recorder")
        missing = [name for name in RUNS if not (FOLDER / f"{name}.json.gz").exists()]
        await asyncio.gather(*(record(client, name) for name in missing))


if __name__ == "__main__":
    asyncio.run(main())
