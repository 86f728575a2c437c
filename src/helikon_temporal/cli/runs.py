"""`helikon runs list`, `show` and `cancel`."""

import json
from enum import StrEnum
from typing import Annotated

import typer
from temporalio.client import Client, WorkflowExecution

from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.terminal import duration, note, one_line, say
from helikon_temporal.cli.transcript import print_run
from helikon_temporal.durable.visibility import runs_query
from helikon_temporal.runner import TemporalRunner

RunId = Annotated[str, typer.Argument(help="The run's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Full = Annotated[bool, typer.Option("--full", help="Do not shorten tools' arguments and results.")]

app = typer.Typer(no_args_is_help=True, help="List, show and cancel runs.")


class Status(StrEnum):
    """Temporal's own, so a run that reached its `RunConfig.timeout` has failed."""

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    TERMINATED = "terminated"
    TIMED_OUT = "timed_out"


@app.command("list")
def list_runs(
    status: Annotated[Status | None, typer.Option(case_sensitive=False)] = None,
    task_queue: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """List runs: those in flight, then the latest to end."""
    query = runs_query(task_queue=task_queue, status=status.title().replace("_", "") if status else None)

    async def find(connected: Client) -> list[WorkflowExecution]:
        current = f"{query} AND ExecutionStatus != 'ContinuedAsNew'"
        return [run async for run in connected.list_workflows(current, limit=limit)]

    found = Connection(address, namespace, profile, client).use(find)
    if as_json:
        for run in found:
            say(_as_json(run))
    elif found:
        _print_table([("RUN", "STATUS", "STARTED", "TOOK", "TASK QUEUE"), *map(_row, found)])
    else:
        note("No runs.")


@app.command()
def show(
    run_id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
    as_json: AsJson = False,
    full: Full = False,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Print a run's transcript, with attempts, durations and tokens."""
    connection = Connection(address, namespace, profile, client)
    connection.use(
        lambda connected: print_run(connection, connected, run_id, follow=follow, as_json=as_json, full=full)
    )


@app.command()
def cancel(
    run_id: RunId,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Ask a run to stop. Its running tools are told."""

    async def ask(connected: Client) -> None:
        await TemporalRunner(connected).attach(run_id).cancel()
        status = _status(await connected.get_workflow_handle(run_id).describe())
        say(f"{one_line(run_id)} is {'being canceled' if status == Status.RUNNING else status}")

    Connection(address, namespace, profile, client).use(ask)


def _status(run: WorkflowExecution) -> str:
    return run.status.name.lower() if run.status else "unknown"


def _as_json(run: WorkflowExecution) -> str:
    return json.dumps(
        {
            "run_id": run.id,
            "status": _status(run),
            "started": run.start_time.isoformat(),
            "ended": run.close_time and run.close_time.isoformat(),
            "task_queue": run.task_queue,
            "parent": run.parent_id,
        }
    )


def _row(run: WorkflowExecution) -> tuple[str, ...]:
    started = f"{run.start_time.astimezone():%Y-%m-%d %H:%M:%S}"
    took = duration(run.close_time - run.start_time) if run.close_time else ""
    return one_line(run.id), _status(run), started, took, one_line(run.task_queue)


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
