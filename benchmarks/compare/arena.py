"""Contestants with their workers running, and one timed sample of each."""

import asyncio
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client

from benchmarks.compare.environments import python_for
from benchmarks.compare.lineup import CONTESTANTS, Contestant, Workload
from benchmarks.contestants import ours
from benchmarks.rig.report import Report
from benchmarks.rig.script import Script, require
from benchmarks.rig.server import history, history_bytes, seconds_between, server
from benchmarks.rig.workers import ENVIRONMENT, Worker, worker_process

_PATIENCE_SECONDS = 90
_WARM_UP = Workload(title="Warm-up", turns=2, width=4)


@dataclass(frozen=True)
class Sample:
    run_id: str
    figures: dict[str, float]


@dataclass(frozen=True)
class Entrant:
    queue: str
    contestant: Contestant
    client: Client
    workers: list[Worker]
    store: Path

    async def sample(self, workload: Workload) -> Sample:
        scripts = [
            Script(turns=workload.turns, width=workload.width, size=workload.size)
            for _ in range(workload.runs)
        ]
        async with asyncio.timeout(_PATIENCE_SECONDS):
            cpu_before, start = await self._cpu_seconds(), time.perf_counter()
            answers = await asyncio.gather(*map(self._run, scripts))
            seconds, cpu = time.perf_counter() - start, await self._cpu_seconds() - cpu_before
        for script, answer in zip(scripts, answers, strict=True):
            script.check(answer)
        figures = {
            "ms": seconds * 1e3,
            "ms a turn": seconds * 1e3 / workload.turns / workload.runs,
            "worker CPU ms a run": cpu * 1e3 / workload.runs,
            "worker MB": max(worker.peak_megabytes() for worker in self.workers),
            "history KB": await history_bytes(self.client, scripts[0].id) / 1e3,
            "store KB": self._empty_the_store() / 1e3 / workload.runs,
        }
        return Sample(scripts[0].id, figures)

    async def warm_up(self) -> None:
        for _ in range(2):
            sample = await self.sample(_WARM_UP)
        if self.contestant.eager_start:
            started = (await history(self.client, sample.run_id))[0]
            require(started.workflow_execution_started_event_attributes.eager_execution_accepted, True)

    async def growth(self, run_id: str, turns: int) -> dict[str, list[float]]:
        """Time and history at the end of each turn, of a run whose turns are a model call and a tool call."""
        events, size, steps = await history(self.client, run_id), 0, []
        for event in events:
            size += event.ByteSize()
            if event.HasField("activity_task_completed_event_attributes"):
                steps.append((seconds_between(events[0], event), size / 1e6))
        require(len(steps), 2 * turns + 1)
        seconds, megabytes = zip(*steps[1::2], strict=True)
        return {"seconds": list(seconds), "megabytes": list(megabytes)}

    async def _run(self, script: Script) -> str:
        if self.contestant.caller_in_worker:
            return await self.workers[0].ask("run", script.id, script.prompt)
        if self.contestant.module == "ours":
            return await ours.run(self.client, self.queue, script.id, script.prompt)
        return await self.client.execute_workflow(
            "Reader", script.prompt, id=script.id, task_queue=self.queue
        )

    async def _cpu_seconds(self) -> float:
        return sum([await worker.cpu_seconds() for worker in self.workers])

    def _empty_the_store(self) -> int:
        size = 0
        for file in self.store.iterdir():
            size += file.stat().st_size
            file.unlink()
        return size


class Arena(AsyncExitStack):
    """Starts servers and workers when they are first needed, and keeps them until it is left."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report = report
        self._servers: dict[bool | None, Client] = {}
        self._entrants: dict[str, Entrant | None] = {}

    async def entrants(self, names: list[str]) -> dict[str, Entrant]:
        new = [name for name in names if name not in self._entrants]
        for eager in {CONTESTANTS[name].eager_activities for name in new} - self._servers.keys():
            self._servers[eager] = await self.enter_async_context(server(eager_activities=eager))
        await asyncio.gather(*map(self._enter, new))
        return {name: entrant for name in names if (entrant := self._entrants[name])}

    async def _enter(self, name: str) -> None:
        self._entrants[name] = None
        with self._report.surviving(f"starting {name}"):
            self._entrants[name] = await self._start(name, CONTESTANTS[name])

    async def _start(self, name: str, contestant: Contestant) -> Entrant:
        client, store = self._servers[contestant.eager_activities], self.enter_context(TemporaryDirectory())
        processes = (
            worker_process(
                f"benchmarks.contestants.{contestant.module}",
                client,
                name,
                python=python_for(contestant),
                eager_start=contestant.eager_start,
                **({"store": store} if contestant.store else {}),
            )
            for _ in range(contestant.workers)
        )
        workers = await asyncio.gather(*map(self.enter_async_context, processes))
        entrant = Entrant(name, contestant, client, workers, Path(store))
        await entrant.warm_up()
        return entrant


async def sample_import(contestant: Contestant) -> dict[str, float]:
    program = (
        "from time import perf_counter, process_time; wall, cpu = perf_counter(), process_time()\n"
        f"{contestant.imports}\n"
        "print(perf_counter() - wall, process_time() - cpu)"
    )
    process = await asyncio.create_subprocess_exec(
        python_for(contestant), "-c", program, stdout=asyncio.subprocess.PIPE, env=ENVIRONMENT
    )
    wall, cpu = map(float, (await process.communicate())[0].split())
    return {"ms": wall * 1e3, "CPU ms": cpu * 1e3}
