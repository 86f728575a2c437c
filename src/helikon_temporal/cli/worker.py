"""`helikon worker`."""

import asyncio
import logging
import signal
import sys
from typing import Annotated, Any

import typer

from helikon_temporal.cli.application import require_namespace, worker_of
from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.loading import load
from helikon_temporal.cli.terminal import log_to_stderr, one_line
from helikon_temporal.durable.names import DEFAULT_TASK_QUEUE
from helikon_temporal.logs import add_run_id
from helikon_temporal.supervisor.lifeline import Lifeline
from helikon_temporal.supervisor.parent import Supervisor
from helikon_temporal.worker import TemporalAgentWorker

logger = logging.getLogger("helikon_temporal.cli")
logger.addFilter(add_run_id)
logger.setLevel(logging.INFO)

_LOG_FORMAT = "%(asctime)s [%(process)d] %(levelname)s %(message)s"


def worker(
    target: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:ATTR",
            help="An agent, a list of them, or a function of the client that gives a TemporalAgentWorker.",
        ),
    ],
    processes: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="Supervise this many, and hand a dead one's work on at once."),
    ] = None,
    task_queue: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"For bare agents. Else {DEFAULT_TASK_QUEUE}.")
    ] = None,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
    lifeline: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Serve agents until SIGTERM or Ctrl-C.

    Running steps then get the worker's shutdown grace to finish. A second Ctrl-C does not wait for them.
    """
    if processes and lifeline is None:
        _supervise(processes)
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _leave)
    line = None if lifeline is None else Lifeline(lifeline)
    asyncio.run(
        _work(target, load(target), Connection(address, namespace, profile, client), task_queue, line)
    )


def _supervise(processes: int) -> None:
    def command(descriptor: int) -> list[str]:
        name, *arguments = sys.argv[1:]
        return [sys.executable, "-P", "-m", "helikon_temporal", name, f"--lifeline={descriptor}", *arguments]

    log_to_stderr(_LOG_FORMAT)
    asyncio.run(Supervisor(command, processes).run())


async def _work(
    reference: str, target: Any, connection: Connection, task_queue: str | None, line: Lifeline | None
) -> None:
    async with worker_of(reference, target, connection, task_queue) as built:
        await require_namespace(built.client)
        log_to_stderr(_LOG_FORMAT)
        if line:
            await line.report_for_duty(built)
        await _serve(built)


async def _serve(built: TemporalAgentWorker) -> None:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    # Not `loop.add_signal_handler`, whose handler would wait while a tool blocks the loop.
    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL if number == signal.SIGINT else _ignore)
        built.stop()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopping.set)

    async with built:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        logger.info("Serving the task queue '%s' as %s", one_line(built.task_queue), built.identity)
        await stopping.wait()
        logger.info("Stopping. Running steps have %g s to finish", built.shutdown_grace.total_seconds())


def _leave(*_: object) -> None:
    """A worker that does not serve yet has nothing to finish."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _ignore)
    sys.exit(0)


def _ignore(*_: object) -> None:
    """Unlike `SIG_IGN`, this is not inherited by the programs that tools start."""
