"""The worker processes of one trial, seen from the harness."""

import asyncio
import itertools
import os
import signal
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from helikon_chaos.errors import WorkerFailed
from helikon_chaos.fleet.nursery import Child, Nursery
from helikon_chaos.fleet.probe import Instrument, Probe, Reached, Ready, Resume, WorkflowBug
from helikon_chaos.fleet.process import Site, run_worker
from helikon_chaos.points import Step
from helikon_chaos.record import Kind, Record
from helikon_chaos.scenario import Scenario
from helikon_chaos.stack.toxiproxy import Link, Toxiproxy


@dataclass(eq=False)
class Worker:
    name: str
    process: Child = field(repr=False)
    log: Path = field(repr=False)
    link: Link | None = field(repr=False)
    """Its own way through Toxiproxy, in trials that have one."""
    impaired: bool = False
    """Whether a fault keeps it from taking work."""
    replaced_on_exit: bool = True

    @property
    def alive(self) -> bool:
        return not self.process.exited.done()

    async def exit_status(self) -> int:
        return await asyncio.shield(self.process.exited)

    async def kill(self) -> None:
        self.impaired = True
        self.process.signal(signal.SIGKILL)
        await self.exit_status()

    def terminate(self) -> None:
        """SIGTERM, to the worker alone and not to what its tools started."""
        self.impaired = True
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGTERM)

    def freeze(self) -> None:
        self.impaired = True
        self.process.signal(signal.SIGSTOP)
        # The signal waits for one thread to be scheduled, and meanwhile the others would run on.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.process.pid)
            while process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                time.sleep(0.001)

    def thaw(self) -> None:
        self.process.signal(signal.SIGCONT)
        self.impaired = False

    def tell(self, order: Callable[[Probe], None]) -> None:
        """Call `order` in the worker, on the thread that also delivers `Stop.resume`, in order."""
        self.process.channel.send(order)


@dataclass(eq=False)
class Stop:
    """A worker that waits at a point."""

    worker: Worker
    moment: str
    step: Step
    task_token: bytes = field(repr=False)
    detail: Any
    """Whatever was given to `Probe.stop`."""
    _resume: Resume | None = field(repr=False)

    def resume(self) -> None:
        """Let it go on. A frozen worker does so when it thaws."""
        if self._resume:
            self.worker.process.channel.send(self._resume)
            self._resume = None


@dataclass(kw_only=True)
class Fleet:
    nursery: Nursery
    site: Site
    scenario: Scenario
    """What the next worker will serve. Change it to deploy another version."""
    instruments: Sequence[Instrument]
    toxiproxy: Toxiproxy | None
    logs: Path
    supervised: bool
    """Whether a worker that exits is replaced, as an orchestrator would."""
    on_stop: Callable[[Stop], None]
    background: Callable[[Coroutine[Any, Any, None]], object]
    """Runs a task whose failure ends the trial."""

    def __post_init__(self) -> None:
        self.workers: list[Worker] = []
        """All that ever started, the dead included."""
        self.serving: Ready | None = None
        self._record = Record(self.site.record)
        self._names = (f"worker-{number}" for number in itertools.count(1))

    @property
    def healthy(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.alive and not worker.impaired]

    async def start(self) -> Worker:
        """Start one more worker, and return once it is connected."""
        name = next(self._names)
        link = await asyncio.to_thread(self.toxiproxy.link) if self.toxiproxy else None
        site = replace(self.site, address=link.address) if link else self.site
        # These two stay in the harness, so they may hold what cannot be pickled.
        scenario = replace(self.scenario, observe=None, setup=None)
        log = self.logs / f"{name}.log"
        process = await self.nursery.spawn(partial(run_worker, name, site, scenario, self.instruments), log)
        worker = Worker(name, process, log, link)
        self.workers.append(worker)
        try:
            self.serving = ready = await process.channel.receive()
        except EOFError:
            await worker.exit_status()
            raise WorkerFailed(f"{name} did not start:\n{log.read_text(errors='replace')}") from None
        self.nursery.preload(ready.libraries)
        self._record.write(Kind.WORKER_UP, name, pid=process.pid)
        self.background(self._attend(worker))
        return worker

    async def relieve(self, worker: Worker) -> None:
        """See that another worker can do this one's work."""
        worker.impaired = True
        if self.supervised and not self.healthy:
            worker.replaced_on_exit = False
            await self.start()

    async def close(self) -> None:
        for worker in self.workers:
            worker.process.signal(signal.SIGKILL)
        for worker in self.workers:
            await worker.exit_status()
            await self._release(worker)

    async def _attend(self, worker: Worker) -> None:
        with suppress(EOFError):
            while True:
                match await worker.process.channel.receive():
                    case Reached(number, moment, attempt, detail):
                        self.on_stop(
                            Stop(worker, moment, attempt.step, attempt.task_token, detail, Resume(number))
                        )
                    case WorkflowBug(traceback):
                        raise WorkerFailed(f"Workflow code raised in {worker.name}:\n{traceback}")
        self._record.write(Kind.WORKER_DOWN, worker.name, status=await worker.exit_status())
        await self._release(worker)
        if self.supervised and worker.replaced_on_exit:
            await self.start()

    async def _release(self, worker: Worker) -> None:
        worker.process.channel.close()
        link, worker.link = worker.link, None
        if link:
            await asyncio.to_thread(link.toxiproxy.release, link)
