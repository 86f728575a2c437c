"""A worker that dies on cue, behind a codec. Each start of a tool is a line of the file `starts`."""

import asyncio
import json
import os
import signal
from datetime import timedelta
from pathlib import Path

from temporalio.common import RetryPolicy

from helikon_temporal import LlmAgent, RunContext, TemporalAgentWorker, ToolResult, tool
from helikon_temporal.codecs import Encryption, data_converter
from helikon_temporal.testing import FunctionModel, call

converter = data_converter(encryption=Encryption({"test": b"k" * 32}))


def record(ctx, name):
    start = {"tool": name, "key": ctx.idempotency_key, "attempt": ctx.attempt, "pid": os.getpid()}
    with Path("starts").open("a") as starts:
        starts.write(json.dumps(start) + "\n")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def cue(name):
    """True for one process, once the test has made the file."""
    try:
        Path(name).unlink()
    except FileNotFoundError:
        return False
    return True


@tool
def note(ctx: RunContext) -> str:
    """Succeed."""
    record(ctx, "note")
    return "noted"


@tool
def crash_once(ctx: RunContext) -> str:
    """Die at once, the first time."""
    record(ctx, "crash_once")
    return die() if ctx.attempt == 1 else "survived"


@tool
def poison(ctx: RunContext) -> str:
    """Die every time."""
    record(ctx, "poison")
    return die()


@tool(max_attempts=1)
def charge(ctx: RunContext) -> str:
    """Die, and never be repeated."""
    record(ctx, "charge")
    return die()


@tool
async def wait(ctx: RunContext) -> str:
    """Go on until told to finish."""
    record(ctx, "wait")
    while not Path("finish").exists():
        await asyncio.sleep(0.02)
    return "waited"


def follow_the_input(request):
    """The input names the tools to call, one a turn."""
    wanted = request.items[0].text.split()
    done = [item.text for item in request.items if isinstance(item, ToolResult)]
    return call(wanted[len(done)]) if len(done) < len(wanted) else " ".join(done)


def check_seed(_):
    """A run's first check is part of its first workflow task."""
    if cue("die-in-workflow-task"):
        die()


agent = LlmAgent(
    name="shop", model=FunctionModel(follow_the_input), tools=[note, crash_once, poison, charge, wait]
)


def worker(client):
    if Path("cannot-start").exists():
        raise ConnectionError("the database is down")
    return TemporalAgentWorker(
        client,
        agents=[agent],
        task_queue=os.environ["QUEUE"],
        ctx_factory=check_seed,
        # No recovery that a test sees can be due to heartbeats.
        heartbeat_interval=timedelta(hours=1),
        shutdown_grace=timedelta(hours=1),
        tool_retry_policy=RetryPolicy(maximum_attempts=2),
    )
