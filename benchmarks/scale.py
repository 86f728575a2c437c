"""Very long runs, very many runs, takeover and streaming, each on a fresh server.

Two cases take minutes, at the speed of one turn after another: `no-compaction` (5,000 turns) and `marathon`
(10,000). They come last.
"""

import asyncio
import re
import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from statistics import fmean, median, quantiles
from typing import TypeVar

from temporalio.client import Client

from benchmarks.contestants.ours import UNLIMITED
from benchmarks.rig.agents import QUEUE, serving
from benchmarks.rig.options import add_selection, scaled, suite_parser
from benchmarks.rig.report import Report, Target, judge
from benchmarks.rig.script import Script, require
from benchmarks.rig.server import history, history_bytes, seconds_between, server
from benchmarks.rig.workers import Worker
from helikon_temporal import ApprovalRequested, RunHandle, TemporalRunner, TextDelta

T = TypeVar("T")

_KILLS = 10
_WINDOW_TURNS = 100
_REQUESTS_AT_ONCE = 20
_STALLED_AFTER_SECONDS = 90


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    target: Target | None = None


async def large_history(client: Client, scale: float) -> AsyncIterator[Figure]:
    script = Script(turns=scaled(200, scale), size=50_000)
    async with serving(client) as worker:
        start = time.perf_counter()
        await _finish(await _start(client, "reader", script), script)
        yield Figure(f"seconds for {script.turns} turns of 50 KB", time.perf_counter() - start)
        yield Figure("worker MB", worker.peak_megabytes())
    recorded = await history_bytes(client, script.id)
    yield Figure("history MB", recorded / 1e6)
    yield Figure("history / content", recorded / (script.turns * script.size), Target("at most", 1.2))


async def takeover(client: Client, scale: float) -> AsyncIterator[Figure]:
    script = Script(turns=scaled(200, scale), size=50_000)
    async with serving(client):
        handle = await _start(client, "publisher", script)
        approval = await _first_approval(handle)
    await handle.approve(approval)
    async with serving(client) as worker:
        await _finish(handle, script)
        memory = worker.peak_megabytes()
    events = await history(client, script.id)
    got_task = next(
        event
        for event in events
        if event.workflow_task_started_event_attributes.identity.startswith(f"{worker.pid}@")
    )
    yield Figure(
        f"seconds from first task to the answer, {script.turns * script.size / 1e6:g} MB",
        seconds_between(got_task, events[-1]),
        Target("at most", 3),
    )
    yield Figure("worker MB", memory)


async def streaming(client: Client, scale: float) -> AsyncIterator[Figure]:
    runner, prompt = TemporalRunner(client, task_queue=QUEUE), f"{scaled(250, scale)} 0.02"
    delays, text = [], ""
    async with serving(client):
        plain = await runner.run("writer", prompt)
        handle = await runner.start("writer", prompt, config=replace(UNLIMITED, stream=True))
        async for event in handle.events():
            if isinstance(event, TextDelta):
                now, seen, text = time.time(), len(text), text[: event.offset] + event.text
                delays += [(now - float(written)) * 1e3 for written in re.findall(r"\S+", text[seen:])]
        require(text, (await handle.result()).final_output)
    yield Figure(f"median ms to the reader, {len(delays)} words at 50 a second", median(delays))
    yield Figure("95th percentile ms", quantiles(delays, n=20, method="inclusive")[-1])
    yield Figure("slowest word, ms", max(delays), Target("at most", 300))
    sizes = [await history_bytes(client, run.run_id) for run in (handle, plain)]
    yield Figure("history with streaming / without", sizes[0] / sizes[1])


async def in_flight(client: Client, scale: float) -> AsyncIterator[Figure]:
    scripts = [Script(turns=3, size=10_000) for _ in range(scaled(1_000, scale))]
    # Started first, or the early runs would be over before the late ones began.
    handles = await _each(lambda script: _start(client, "timed", script), scripts)
    async with serving(client) as worker:
        start = time.perf_counter()
        await _each(_finish, handles, scripts)
        yield Figure(f"seconds for {len(scripts):,} runs of 3 turns of 10 KB", time.perf_counter() - start)
        steps = ({0: 1, 3: -1}.get(turn, 0) for _, turn, _ in await worker.ask("model_calls"))
        yield Figure("most runs between first and last model call", max(accumulate(steps)))
        yield Figure("worker MB", worker.peak_megabytes(), Target("at most", 500))


async def approvals(client: Client, scale: float) -> AsyncIterator[Figure]:
    scripts = [Script(turns=0) for _ in range(scaled(1_000, scale))]
    async with serving(client) as worker:
        handles = await _each(lambda script: _start(client, "publisher", script), scripts)
        waiting = await _each(_first_approval, handles)
        runs = await _each(lambda script: client.get_workflow_handle(script.id).describe(), scripts)
        pending = sum(len(run.raw_description.pending_activities) for run in runs)
        yield Figure(f"activities of {len(runs):,} waiting runs", pending, Target("at most", 0))
        yield Figure("worker MB", worker.peak_megabytes())
    async with serving(client):
        start = time.perf_counter()
        await _each(RunHandle.approve, handles, waiting)
        await _each(_finish, handles, scripts)
        yield Figure("seconds to approve and finish all on a new worker", time.perf_counter() - start)


async def no_compaction(client: Client, scale: float) -> AsyncIterator[Figure]:
    script, times = Script(turns=scaled(5_000, scale), size=200), {}
    async with serving(client) as worker:
        handle = await _start(client, "timed", script)
        await _watch(worker, times, until_turn=script.turns)
        await _finish(handle, script)
        yield Figure(f"seconds for {script.turns:,} turns of 200 bytes", times[script.turns] - times[0])
        yield Figure("worker MB", worker.peak_megabytes())
    for figure in _turn_costs(times):
        yield figure


async def marathon(client: Client, scale: float) -> AsyncIterator[Figure]:
    script, times, memory = Script(turns=scaled(10_000, scale)), {}, 0.0
    handle = await _start(client, "compacting", script)
    # Halfway between round numbers, away from the turns that are compared.
    kills = [round(script.turns * (number + 0.5) / _KILLS) for number in range(_KILLS)]
    for turn in [*kills, script.turns]:
        # The shortest heartbeat interval only saves waiting after each kill.
        async with serving(client, heartbeat_seconds=1) as worker:
            await _watch(worker, times, until_turn=turn)
            if turn == script.turns:
                script.check((await handle.result()).final_output, from_turn=turn - 1)
            memory = max(memory, worker.peak_megabytes())
    yield Figure(f"seconds for {script.turns:,} turns and {_KILLS} kills", times[script.turns] - times[0])
    yield Figure("worker MB", memory, Target("at most", 250))
    for figure in _turn_costs(times, Target("at most", 1.2)):
        yield figure


CASES = {
    "large-history": large_history,
    "takeover": takeover,
    "streaming": streaming,
    "in-flight": in_flight,
    "approvals": approvals,
    "no-compaction": no_compaction,
    "marathon": marathon,
}


async def _start(client: Client, agent: str, script: Script) -> RunHandle:
    runner = TemporalRunner(client, task_queue=QUEUE)
    return await runner.start(agent, script.prompt, run_id=script.id, config=UNLIMITED)


async def _finish(handle: RunHandle, script: Script) -> None:
    script.check((await handle.result()).final_output)


async def _first_approval(handle: RunHandle) -> str:
    async with aclosing(handle.events()) as events:
        return await anext(
            event.approval.id async for event in events if isinstance(event, ApprovalRequested)
        )


async def _each(action: Callable[..., Awaitable[T]], *arguments: Iterable[object]) -> list[T]:
    room = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def act(*own: object) -> T:
        async with room:
            return await action(*own)

    return await asyncio.gather(*map(act, *arguments))


async def _watch(worker: Worker, times: dict[int, float], *, until_turn: int) -> None:
    """Note when each turn's model call began, without putting a reader's load on the server."""
    async with asyncio.timeout(_STALLED_AFTER_SECONDS) as stalled:
        while max(times, default=-1) < until_turn:
            await asyncio.sleep(0.2)
            for _, turn, at in await worker.ask("model_calls"):
                times[turn] = at
                stalled.reschedule(asyncio.get_running_loop().time() + _STALLED_AFTER_SECONDS)
                if turn and turn % 500 == 0:
                    print(f"  turn {turn:,} after {at - times[0]:.0f} s", file=sys.stderr, flush=True)


def _turn_costs(times: dict[int, float], target: Target | None = None) -> list[Figure]:
    """Medians of the turns around the hundredth, and of the last ones."""
    costs = [(later - earlier) * 1e3 for earlier, later in pairwise(times.values())]
    window = min(_WINDOW_TURNS, len(costs) // 2)
    early, late = median(costs[window // 2 :][:window]), median(costs[-window:])
    return [
        Figure("mean ms a turn, all pauses included", fmean(costs)),
        Figure(f"ms a turn around turn {window}", early),
        Figure(f"ms a turn in the last {window}", late),
        Figure("late turn / early turn", late / early, target),
    ]


async def measure(options: Namespace) -> Report:
    report = Report("scale")
    report.table("Scale" if options.scale == 1 else f"Scale (scaled by {options.scale:g})")
    for case in options.cases:
        with report.surviving(case):
            async with server() as client:
                async for figure in CASES[case](client, options.scale):
                    cells = {"figure": f"{case}: {figure.name}", "value": figure.value}
                    report.row(cells | judge(figure.value, figure.target), label_width=66)
    return report


def main() -> None:
    parser = suite_parser(__doc__, repeats=False)
    add_selection(parser, "--cases", CASES)
    asyncio.run(measure(parser.parse_args())).finish()


if __name__ == "__main__":
    main()
