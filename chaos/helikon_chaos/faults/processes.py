"""Faults of a worker's or a caller's process."""

import ctypes
import fcntl
import signal
import uuid
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from helikon_chaos.errors import ChaosError
from helikon_chaos.faults.base import Fault, Until
from helikon_chaos.fleet import Probe, Stop, Worker
from helikon_chaos.scenario import Scenario

if TYPE_CHECKING:
    from helikon_chaos.trial import Trial

_BLOCKED = "blocked"


@dataclass(frozen=True)
class Kill(Fault):
    """SIGKILL."""

    disables = True

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        await stop.worker.kill()
        yield


@dataclass(frozen=True)
class Terminate(Fault):
    """SIGTERM, as in a deploy. It is over when the worker has exited."""

    until: Until | timedelta = field(default=timedelta(0), kw_only=True)

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        stop.worker.terminate()
        yield
        await trial.fleet.relieve(stop.worker)
        await stop.worker.exit_status()


@dataclass(frozen=True)
class Upgrade(Fault):
    """A rolling deploy: one by one, each worker gets a successor that serves `to`, and then SIGTERM."""

    to: Scenario = field(kw_only=True)
    until: Until | timedelta = field(default=timedelta(0), kw_only=True)

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        trial.fleet.scenario = self.to
        others = [worker for worker in trial.fleet.healthy if worker is not stop.worker]
        await self._replace(trial, stop.worker)
        yield
        for outgoing, worker in pairwise([stop.worker, *others]):
            await outgoing.exit_status()
            await self._replace(trial, worker)

    @staticmethod
    async def _replace(trial: "Trial", worker: Worker) -> None:
        await trial.fleet.start()
        worker.replaced_on_exit = False
        worker.terminate()


@dataclass(frozen=True)
class Freeze(Fault):
    """SIGSTOP, and later SIGCONT: the old attempt then goes on, beside or after the new one."""

    disables = True

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        stop.worker.freeze()
        try:
            yield
        finally:
            stop.worker.thaw()


class _Blocking(Fault):
    """The worker blocks on a file lock that the harness holds, so that it can be let go from outside."""

    disables = True

    @staticmethod
    @abstractmethod
    def block(lock: Path, probe: Probe) -> None: ...

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        lock = trial.folder / f"{uuid.uuid4().hex}.lock"
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            stop.worker.tell(partial(self.block, lock))
            await trial.until(
                lambda: (
                    not stop.worker.alive
                    or any(e.data["on"] == lock.name for e in trial.record.read(_BLOCKED))
                )
            )
            yield


@dataclass(frozen=True)
class Starve(_Blocking):
    """Block the event loop that sends the worker's heartbeats. Tools and models go on running."""

    @staticmethod
    def block(lock: Path, probe: Probe) -> None:
        def wait() -> None:
            with lock.open() as file:
                probe.note(_BLOCKED, on=lock.name)
                fcntl.flock(file, fcntl.LOCK_SH)

        if not probe.heartbeat_loop:
            raise ChaosError("A worker can be starved only once it has run a step")
        probe.heartbeat_loop.call_soon_threadsafe(wait)


@dataclass(frozen=True)
class HoldGil(_Blocking):
    """Keep the GIL in a C call, as a careless extension does. No Python code runs in the worker."""

    @staticmethod
    def block(lock: Path, probe: Probe) -> None:
        with lock.open() as file:
            probe.note(_BLOCKED, on=lock.name)
            ctypes.PyDLL(None).flock(file.fileno(), fcntl.LOCK_SH)


@dataclass(frozen=True)
class KillCaller(Fault):
    """The run is started from a process of its own, which gets SIGKILL. Another then attaches by run id."""

    until: Until | timedelta = field(default=timedelta(0), kw_only=True)
    needs_caller = True

    def victim(self, stop: Stop) -> str:
        return "caller"

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        await trial.until(lambda: trial.caller)
        assert trial.caller
        trial.caller.signal(signal.SIGKILL)
        await trial.until(trial.caller.exited.done)
        yield
