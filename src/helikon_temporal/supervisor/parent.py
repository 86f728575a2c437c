"""Keeping a number of workers alive."""

import asyncio
import signal
from contextlib import suppress

from helikon_temporal.errors import HelikonError
from helikon_temporal.logs import logger
from helikon_temporal.supervisor.messages import Rescue
from helikon_temporal.supervisor.process import Command, WorkerProcess, describe_end

_TRIES_TO_START = 4
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30.0


class SupervisionFailed(HelikonError):
    """No worker gets past start-up, or one did not stop when it was asked to."""


class Supervisor:
    def __init__(self, command: Command, processes: int) -> None:
        self._command, self._wanted = command, processes
        self._workers: set[WorkerProcess] = set()
        self._rescues: list[Rescue] = []
        self._stopping = asyncio.Event()
        self._interrupted = False
        self._failure: str | None = None

    async def run(self) -> None:
        """Until SIGTERM or Ctrl-C, and then until the workers have stopped. Raises `SupervisionFailed`."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        # Starting a process takes a second or more, so a lone worker has a spare that waits to take over.
        places = max(2, self._wanted)
        await asyncio.gather(*(self._keep_one_alive() for _ in range(places)))
        if self._failure:
            raise SupervisionFailed(self._failure)

    async def _keep_one_alive(self) -> None:
        failed_starts, pause = 0, 0.0
        while not self._stopping.is_set():
            worker, status = await self._live_and_die()
            end = f"Worker {worker.pid} {describe_end(status)}"
            if self._stopping.is_set():
                if status and worker.serving:
                    self._failure = self._failure or f"{end} before it had stopped"
            elif worker.proven:
                failed_starts, pause = 0, 0.0
                logger.warning("%s, with %d steps running. Replacing it", end, len(worker.ledger.attempts))
            elif (failed_starts := failed_starts + 1) >= _TRIES_TO_START and not self._any_proven():
                self._failure = f"Giving up: workers failed at start-up {failed_starts} times in a row. {end}"
                self._stop()
            else:
                pause = min(2 * pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
                logger.warning("%s at start-up. Trying again in %g s", end, pause)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), pause)

    async def _live_and_die(self) -> tuple[WorkerProcess, int]:
        worker = await WorkerProcess.start(self._command)
        self._workers.add(worker)
        if self._stopping.is_set():
            worker.stop()
        status = await worker.watch(on_ready=self._assign)
        self._workers.remove(worker)
        self._rescues += worker.rescues.values()
        if worker.ready and worker.serving and (status or not self._stopping.is_set()):
            cause = f"Its worker {worker.ready.identity} {describe_end(status)}"
            self._rescues.append(Rescue(worker.ready.identity, cause, worker.ledger))
        self._assign()
        return worker, status

    def _assign(self) -> None:
        """Fill the places of dead workers, and find someone to hand their work on."""
        ready = [worker for worker in self._workers if worker.ready]
        waiting = [worker for worker in ready if not worker.serving]
        if not self._stopping.is_set():
            for worker in waiting[: self._wanted - (len(ready) - len(waiting))]:
                worker.serve()
        if serving := [worker for worker in ready if worker.serving]:
            least_busy = min(serving, key=lambda worker: len(worker.ledger.attempts))
            while self._rescues:
                least_busy.rescue(self._rescues.pop())

    def _any_proven(self) -> bool:
        """A replacement that cannot start, in an outage of its database say, must not end the others."""
        return any(worker.proven for worker in self._workers)

    def _stop(self) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            for worker in self._workers:
                worker.stop()

    def _interrupt(self) -> None:
        self._stop()
        if self._interrupted:
            for worker in self._workers:
                worker.kill()
        self._interrupted = True
