"""One scenario under one set of faults: its world, its workers and its runs."""

import asyncio
import inspect
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from helikon_chaos.errors import ChaosError, OutOfPatience, WorkerFailed
from helikon_chaos.faults import Fault
from helikon_chaos.fleet import Fleet, Instrument, Stop
from helikon_chaos.fleet.nursery import Child, Nursery
from helikon_chaos.fleet.process import Site, run_caller
from helikon_chaos.fleet.watch import seed_digest
from helikon_chaos.points import Point
from helikon_chaos.record import Kind, Record
from helikon_chaos.scenario import Scenario
from helikon_chaos.stack import Stack
from helikon_chaos.stack.toxiproxy import Link
from helikon_temporal import RunError, RunHandle, RunResult, TemporalRunner

if TYPE_CHECKING:
    from helikon_chaos.outcome import Outcome

_POLL_SECONDS = 0.02
_STRAGGLER_SECONDS = 10


class Trial:
    """Made by `Lab.trial` or `chaos.trial`."""

    outcome: "Outcome"
    """Set when a `chaos.trial` block ends."""

    def __init__(
        self,
        *,
        folder: Path,
        stack: Stack,
        nursery: Nursery,
        scenario: Scenario,
        faults: Sequence[Fault],
        instruments: Sequence[Instrument],
        supervised: bool,
        proxied: bool,
    ) -> None:
        self.name = folder.name
        self.folder = folder
        self.world = folder / self.name
        self.stack = stack
        self.scenario = scenario
        self.record = Record(folder / "record.jsonl")
        self.endings: dict[str, RunResult | Exception | None] = {}
        """By run id. None while the run goes on."""
        self.client_link: Link | None = None
        self.caller: Child | None = None
        """The process that started the run, when a fault needs one to kill."""
        self._faults = faults
        self._armed: list[tuple[Fault, asyncio.Future[Stop]]] = []
        self._traps: dict[asyncio.Future[Stop], Callable[[Stop], bool]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._injections: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None
        self._deadline: asyncio.Timeout | None = None
        for fault in faults:
            fault.require(stack)
        proxied = proxied or any(fault.needs_proxy for fault in faults)
        self.fleet = Fleet(
            nursery=nursery,
            site=Site(
                address=stack.address,
                namespace=stack.namespace,
                task_queue=self.name,
                world=self.world,
                record=self.record.path,
            ),
            scenario=scenario,
            instruments=instruments,
            toxiproxy=stack.toxiproxy if proxied else None,
            logs=folder / "logs",
            supervised=supervised,
            on_stop=self._on_stop,
            background=self.background,
        )

    async def start(self, *, run_id: str | None = None, **changes: Any) -> RunHandle:
        """Start a run of the scenario, with another `input`, `ctx_seed` or `config` if given."""
        if not self.fleet.serving:
            raise ChaosError("Start a worker before the first run: only a worker knows the agent's name")
        scenario = replace(self.scenario, observe=None, setup=None, **changes)
        run_id = run_id or f"{self.name}-{len(self.endings) + 1}"
        if run_id not in self.endings:
            self.endings[run_id] = None
            self.record.write(Kind.RUN_STARTED, "caller", run=run_id, seed=seed_digest(scenario.ctx_seed))
        agent = self.fleet.serving.agent
        try:
            if any(fault.needs_caller for fault in self._faults):
                await self._start_from_a_process(run_id, agent, scenario)
            else:
                await self.runner.start(
                    agent, scenario.input, run_id=run_id, ctx_seed=scenario.ctx_seed, config=scenario.config
                )
        except RunError as refusal:
            self._end(run_id, refusal, refused=True)
            raise
        self.background(self._await_end(run_id))
        return self.attach(run_id)

    def attach(self, run_id: str) -> RunHandle:
        assert self.fleet.serving
        return self.runner.attach(run_id, output_type=self.fleet.serving.output_type)

    def trap(self, where: Point | Callable[[Stop], bool]) -> asyncio.Future[Stop]:
        """Keep the next worker that gets there waiting, until `stop.resume()`. Earlier traps go first."""
        trap: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()
        self._traps[trap] = (lambda s: where.matches(s.moment, s.step)) if isinstance(where, Point) else where
        return trap

    def arm(self, fault: Fault) -> asyncio.Task[None]:
        """Inject the fault when a worker next reaches its point. The task ends when it has healed."""
        trap = self.trap(fault.at)
        self._armed.append((fault, trap))

        async def inject() -> None:
            await fault.inject(self, await trap)

        self._injections.append(self.background(inject()))
        return self._injections[-1]

    @property
    def unfired(self) -> list[Fault]:
        return [fault for fault, trap in self._armed if trap.cancelled() or not trap.done()]

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for something that nothing announces, such as an entry in the record."""
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def settle(self) -> None:
        """Wait until every run has ended and every fault has healed and superseded attempts have finished."""
        await self.until(lambda: None not in self.endings.values())
        for _, trap in self._armed:
            trap.cancel()
        if self._injections:
            await asyncio.wait(self._injections)
        with suppress(TimeoutError):  # a tool in a thread may never return
            async with asyncio.timeout(_STRAGGLER_SECONDS):
                await self.until(lambda: not self._busy())

    def _busy(self) -> bool:
        open_: Counter[str] = Counter()
        for entry in self.record.read(Kind.TAKEN, Kind.RELEASED, Kind.BEGAN, Kind.ENDED):
            open_[entry.who] += 1 if entry.kind in (Kind.TAKEN, Kind.BEGAN) else -1
        return any(open_[worker.name] for worker in self.fleet.healthy)

    async def observe(self) -> Any:
        return await self._call(self.scenario.observe)

    @asynccontextmanager
    async def running(self, workers: int, patience: timedelta | None) -> AsyncIterator["Trial"]:
        self.world.mkdir(parents=True)
        self.fleet.logs.mkdir()
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(self._close)
            try:
                async with asyncio.timeout(patience.total_seconds() if patience else None) as self._deadline:
                    await self._open(workers)
                    yield self
            except TimeoutError:
                if not self._deadline or not self._deadline.expired():
                    raise
                self._failure = self._failure or OutOfPatience(f"The trial was still going after {patience}")
            finally:
                self._deadline = None
        if self._failure:
            raise self._failure

    async def _open(self, workers: int) -> None:
        await self._call(self.scenario.setup)
        site = self.fleet.site
        self.client = await site.connect(self.scenario)
        """Straight to the server, whatever the network faults."""
        callers_client = self.client
        if self.fleet.toxiproxy:
            self.client_link = await asyncio.to_thread(self.fleet.toxiproxy.link)
            callers_client = await replace(site, address=self.client_link.address).connect(self.scenario)
        self.runner = TemporalRunner(callers_client, task_queue=site.task_queue)
        for fault in self._faults:
            self.arm(fault)
        for _ in range(workers):
            await self.fleet.start()

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)  # faults heal as they are cancelled
        await self.fleet.close()
        if self.caller:
            self.caller.signal(signal.SIGKILL)
            await self.caller.exited
            self.caller.channel.close()
        if self.client_link:
            await asyncio.to_thread(self.client_link.toxiproxy.release, self.client_link)

    async def _start_from_a_process(self, run_id: str, agent: str, scenario: Scenario) -> None:
        log = self.fleet.logs / "caller.log"
        self.caller = await self.fleet.nursery.spawn(
            partial(run_caller, run_id, agent, self.fleet.site, scenario), log
        )
        try:
            await self.caller.channel.receive()
        except EOFError:
            if await self.caller.exited != -signal.SIGKILL:
                raise WorkerFailed(f"The caller did not start the run:\n{log.read_text()}") from None

    async def _await_end(self, run_id: str) -> None:
        if self.caller:
            await asyncio.shield(self.caller.exited)
        try:
            self._end(run_id, await self.attach(run_id).result())
        except Exception as error:
            self._end(run_id, error)

    def _end(self, run_id: str, ending: RunResult | Exception, *, refused: bool = False) -> None:
        error = type(ending).__name__ if isinstance(ending, Exception) else None
        self.record.write(Kind.RUN_ENDED, "caller", run=run_id, error=error, refused=refused)
        self.endings[run_id] = ending

    def _on_stop(self, stop: Stop) -> None:
        self._traps = {trap: wants for trap, wants in self._traps.items() if not trap.done()}
        for trap, wants in self._traps.items():
            if wants(stop):
                trap.set_result(stop)
                return
        stop.resume()

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task that ends with the trial, and whose failure ends the trial."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (failure := task.exception()) and not self._failure:
            self._failure = failure
            if self._deadline and not self._deadline.expired():
                self._deadline.reschedule(0)  # interrupts the test, wherever it waits

    async def _call(self, function: Callable[[Path], Any] | None) -> Any:
        if function is None:
            return None
        value = function(self.world)
        return await value if inspect.isawaitable(value) else value
