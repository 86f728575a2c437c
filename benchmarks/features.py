"""Each feature at its usual size and at ten times that. A ratio well over 10 grows faster than its input.

CPU time is that of the caller and the worker together, without the server's.
"""

import asyncio
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TypeAlias
from uuid import uuid4

from temporalio.client import Client

from benchmarks.contestants.ours import UNLIMITED
from benchmarks.rig.agents import QUEUE, counter, serving
from benchmarks.rig.options import add_selection, scaled, suite_parser
from benchmarks.rig.report import Report
from benchmarks.rig.script import Script, fetch, require
from benchmarks.rig.server import server
from benchmarks.rig.text import text
from benchmarks.rig.workers import Worker
from helikon_temporal import (
    AssistantMessage,
    InMemorySession,
    Session,
    TemporalAgentWorker,
    TemporalRunner,
    TextDelta,
    ToolFinished,
    UserMessage,
    tool,
)
from helikon_temporal.codecs import Encryption, data_converter, generate_key
from helikon_temporal.sessions.sql import SqlSession

Action: TypeAlias = Callable[[], Awaitable[None]]
"""What is timed. It checks its own result."""

_GROWS_TOO_FAST = 12
_OFFLOADING_QUEUE = "offloading"


@dataclass
class Bench:
    client: Client
    folder: Path
    workers: list[Worker]
    _finished: dict[int, Script] = field(default_factory=dict)

    @property
    def runner(self) -> TemporalRunner:
        return TemporalRunner(self.client, task_queue=QUEUE)

    async def finished_run(self, turns: int) -> Script:
        if turns not in self._finished:
            script = self._finished[turns] = Script(turns=turns)
            await self.runner.run("reader", script.prompt, run_id=script.id, config=UNLIMITED)
        return self._finished[turns]

    async def time(self, action: Action) -> tuple[float, float]:
        """Milliseconds of wall time and of CPU time."""
        cpu, start = await self._cpu_seconds(), time.perf_counter()
        await action()
        return (time.perf_counter() - start) * 1e3, (await self._cpu_seconds() - cpu) * 1e3

    async def _cpu_seconds(self) -> float:
        return time.process_time() + sum([await worker.cpu_seconds() for worker in self.workers])


async def events(bench: Bench, turns: int) -> Action:
    script = await bench.finished_run(turns)

    async def read() -> None:
        handle = bench.runner.attach(script.id)
        require(sum([isinstance(event, ToolFinished) async for event in handle.events()]), turns)

    return read


async def attach(bench: Bench, turns: int) -> Action:
    script = await bench.finished_run(turns)
    script.check(expected := (await bench.runner.attach(script.id).result()).final_output)

    async def read() -> None:
        require((await bench.runner.attach(script.id).result()).final_output, expected)

    return read


async def transcript(bench: Bench, turns: int) -> Action:
    script = await bench.finished_run(turns)

    async def read() -> None:
        require(len(await bench.runner.attach(script.id).transcript()), 2 * turns + 2)

    return read


async def memory_session(bench: Bench, runs: int) -> Action:
    return await _one_more_run(bench, InMemorySession(), runs)


async def sqlite_session(bench: Bench, runs: int) -> Action:
    return await _one_more_run(bench, SqlSession(uuid4().hex, bench.folder / "sessions.db"), runs)


async def _one_more_run(bench: Bench, session: Session, runs: int) -> Action:
    for run in map(str, range(runs)):
        await session.append(run, [UserMessage(text(run, 200)), AssistantMessage(text(f"{run}.", 2_000))])
    items = 2 * runs

    async def converse() -> None:
        nonlocal items
        require((await bench.runner.run("counter", "Go on", session=session)).final_output, str(items + 1))
        items += 2

    return converse


async def codecs(bench: Bench, kilobytes: int) -> Action:
    converter = data_converter(encryption=Encryption({"k1": generate_key()}))
    values = [text("payload", kilobytes * 1_000)]

    async def there_and_back() -> None:
        require(await converter.decode(await converter.encode(values)), values)

    return there_and_back


async def offload(bench: Bench, kilobytes: int) -> Action:
    converter = data_converter(store=bench.folder / "payloads")
    client = Client(**bench.client.config() | {"data_converter": converter})
    runner = TemporalRunner(client, task_queue=_OFFLOADING_QUEUE)
    return _scripted(runner, Script(turns=1, size=kilobytes * 1_000))


async def parallel(bench: Bench, calls: int) -> Action:
    return _scripted(bench.runner, Script(turns=1, width=calls))


def _scripted(runner: TemporalRunner, script: Script) -> Action:
    expected = script.answer()

    async def run() -> None:
        require((await runner.run("reader", script.prompt)).final_output, expected)

    return run


async def nested(bench: Bench, calls: int) -> Action:
    expected = "\n".join(Script(turns=1, id=str(turn)).answer() for turn in range(calls))

    async def run() -> None:
        require((await bench.runner.run("manager", str(calls), config=UNLIMITED)).final_output, expected)

    return run


async def streaming(bench: Bench, words: int) -> Action:
    async def read() -> None:
        handle = await bench.runner.start("writer", f"{words} 0.001", config=replace(UNLIMITED, stream=True))
        deltas = [event.text async for event in handle.events() if isinstance(event, TextDelta)]
        require(len("".join(deltas).split()), words)

    return read


async def start_up(bench: Bench, tools: int) -> Action:
    async def serve_one_run() -> None:
        queue = uuid4().hex
        agent = replace(counter, tools=[tool(name=f"fetch_{number}")(fetch) for number in range(tools)])
        async with TemporalAgentWorker(bench.client, task_queue=queue, agents=[agent]):
            require((await TemporalRunner(bench.client, task_queue=queue).run(agent, "Go")).final_output, "1")

    return serve_one_run


@dataclass(frozen=True)
class Feature:
    prepare: Callable[[Bench, int], Awaitable[Action]]
    usual: int
    description: str


FEATURES = {
    "events": Feature(events, 20, "read a finished run of {} turns"),
    "attach": Feature(attach, 20, "get the result of a run of {} turns"),
    "transcript": Feature(transcript, 20, "of a run of {} turns"),
    "memory-session": Feature(memory_session, 50, "a run after {} others"),
    "sqlite-session": Feature(sqlite_session, 50, "a run after {} others"),
    "codecs": Feature(codecs, 150, "compress and encrypt {} KB, and back"),
    "offload": Feature(offload, 2_000, "a run with a result of {} KB"),
    "nested": Feature(nested, 2, "a run that calls {} agents"),
    "streaming": Feature(streaming, 200, "{} words, 1 ms apart"),
    "parallel": Feature(parallel, 16, "a turn of {} calls"),
    "start-up": Feature(start_up, 10, "start with {} tools, answer, stop"),
}


async def compare_sizes(bench: Bench, name: str, options: Namespace) -> dict[str, object]:
    feature = FEATURES[name]
    usual = scaled(feature.usual, options.scale)
    actions = [await feature.prepare(bench, size) for size in (usual, 10 * usual)]
    await actions[0]()
    rounds = [[await bench.time(action) for action in actions] for _ in range(options.repeats)]
    (ms, cpu), (large_ms, large_cpu) = (
        map(median, zip(*samples, strict=True)) for samples in zip(*rounds, strict=True)
    )
    return {
        "feature": f"{name}: {feature.description.format(usual)}",
        "ms": ms,
        "ms at 10x": large_ms,
        "ratio": large_ms / ms,
        "CPU ms": cpu,
        "CPU at 10x": large_cpu,
        "CPU ratio": large_cpu / cpu,
        "growth": "TOO FAST" if max(large_ms / ms, large_cpu / cpu) > _GROWS_TOO_FAST else None,
    }


async def measure(options: Namespace) -> Report:
    report = Report("features")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        client = await stack.enter_async_context(server())
        processes = serving(client), serving(client, _OFFLOADING_QUEUE, store=str(folder / "payloads"))
        bench = Bench(client, folder, await asyncio.gather(*map(stack.enter_async_context, processes)))
        report.table("Features")
        for name in options.features:
            with report.surviving(name):
                report.row(await compare_sizes(bench, name, options), label_width=50)
    return report


def main() -> None:
    parser = suite_parser(__doc__)
    add_selection(parser, "--features", FEATURES)
    asyncio.run(measure(parser.parse_args())).finish()


if __name__ == "__main__":
    main()
