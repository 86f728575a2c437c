"""The agents of the `scale` and `features` suites, and the worker that serves them."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.converter import DataConverter

from benchmarks.contestants.ours import follow_script, reader
from benchmarks.rig.host import Connect
from benchmarks.rig.script import Script, answer, fetch
from benchmarks.rig.workers import Worker, worker_process
from helikon_temporal import (
    AssistantMessage,
    DropOldResults,
    LlmAgent,
    ModelRequest,
    ModelResponse,
    TemporalAgentWorker,
    ToolResult,
    tool,
)
from helikon_temporal.codecs import data_converter
from helikon_temporal.testing import FunctionModel, Step, call

QUEUE = "benchmarks"
_model_calls: list[tuple[str, int, float]] = []


def model_calls() -> list[tuple[str, int, float]]:
    """The script's id, the turn and the time of `timed`'s and `compacting`'s calls since the last asking."""
    calls = _model_calls.copy()
    _model_calls.clear()
    return calls


async def _follow_and_note(request: ModelRequest) -> Step:
    _model_calls.append((Script.of(request.items[0].text).id, request.turn, time.time()))
    return follow_script(request)


async def _answer_from_the_last_page(request: ModelRequest) -> Step:
    step = await _follow_and_note(request)
    return answer([request.items[-1].text]) if isinstance(step, str) else step


async def _publish_and_then_answer(request: ModelRequest) -> Step:
    script = Script.of(request.items[0].text)
    if request.turn < script.turns:
        return follow_script(request)
    if request.turn == script.turns:
        return call("publish")
    *pages, published = (item.text for item in request.items if isinstance(item, ToolResult))
    return answer(pages) if published == "Published." else published


@tool(needs_approval=True)
async def publish() -> str:
    """Publish what was read."""
    return "Published."


async def _delegate(request: ModelRequest) -> Step:
    """Hands `reader` a script of its own on each turn."""
    if request.turn < int(request.items[0].text):
        return call("reader", input=Script(turns=1, id=str(request.turn)).prompt)
    return "\n".join(item.text for item in request.items if isinstance(item, ToolResult))


async def _write_the_time(request: ModelRequest) -> Step:
    """The prompt is a number of words and the seconds between them. Each word says when it was written."""
    count, pause = request.items[0].text.split()
    words = []
    for _ in range(int(count)):
        await asyncio.sleep(float(pause))
        words.append(f"{time.time():.4f} ")
        if request.stream:
            request.stream.write(words[-1])
    return ModelResponse(AssistantMessage("".join(words)))


async def _count_items(request: ModelRequest) -> Step:
    return str(len(request.items))


timed = LlmAgent(name="timed", model=FunctionModel(_follow_and_note), tools=[tool(fetch)])
compacting = LlmAgent(
    name="compacting",
    model=FunctionModel(_answer_from_the_last_page),
    tools=[tool(fetch)],
    compaction=DropOldResults(max_tokens=20_000),
)
publisher = LlmAgent(
    name="publisher", model=FunctionModel(_publish_and_then_answer), tools=[tool(fetch), publish]
)
manager = LlmAgent(name="manager", model=FunctionModel(_delegate), tools=[reader.as_tool()])
writer = LlmAgent(name="writer", model=FunctionModel(_write_the_time))
counter = LlmAgent(name="counter", model=FunctionModel(_count_items))


async def worker(
    connect: Connect, queue: str, store: str | None = None, heartbeat_seconds: float | None = None
) -> TemporalAgentWorker:
    client = await connect(data_converter=data_converter(store=store) if store else DataConverter.default)
    settings = {"heartbeat_interval": timedelta(seconds=heartbeat_seconds)} if heartbeat_seconds else {}
    agents = [timed, compacting, publisher, manager, writer, counter]
    return TemporalAgentWorker(client, task_queue=queue, agents=agents, **settings)


def serving(client: Client, queue: str = QUEUE, **options: Any) -> AbstractAsyncContextManager[Worker]:
    """These agents' worker, in a process of its own."""
    return worker_process(__name__, client, queue, **options)
