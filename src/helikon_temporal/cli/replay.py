"""`helikon replay`."""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from temporalio.client import WorkflowHistory

from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.failures import CommandError, explain
from helikon_temporal.cli.terminal import one_line, say
from helikon_temporal.durable.visibility import runs_query
from helikon_temporal.errors import ReplayFailed
from helikon_temporal.replay import replay_histories, replay_runs


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="Histories as JSON, or folders of them. Else the server's runs."),
    ] = None,
    ended: Annotated[bool, typer.Option("--all", help="Runs that have ended too.")] = False,
    task_queue: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    query: Annotated[
        str | None, typer.Option(help="A visibility query that the runs must also match.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1)] = None,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Check that this release can carry on the runs in flight.

    It needs no agent, and runs no model, tool or hook.
    """
    if paths and (ended or task_queue or query or limit):
        raise CommandError(
            "--all, --task-queue, --query and --limit choose among the server's runs, not files"
        )
    connection = Connection(address, namespace, profile, client)
    wanted = runs_query(task_queue=task_queue, status=None if ended else "Running")
    wanted += f" AND ({query})" if query else ""
    try:
        if paths:
            count = asyncio.run(_replay_files(_files(paths), connection))
        else:
            count = connection.use(lambda connected: replay_runs(connected, wanted, limit=limit))
    except ReplayFailed as error:
        summary, *failures = str(error).splitlines()
        for failure in failures:
            say(one_line(failure))
        raise CommandError(summary.removesuffix(":")) from error
    say(f"Histories replayed: {count}" if count else "No run matches, so there was nothing to replay")


async def _replay_files(files: Sequence[Path], connection: Connection) -> int:
    converter, namespace = await connection.decoding()
    return await replay_histories(map(read_history, files), data_converter=converter, namespace=namespace)


def _files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not (found := sorted(path.rglob("*.json")) if path.is_dir() else [path]):
            raise CommandError(f"{path} holds no .json file")
        files += found
    return files


def read_history(file: Path) -> WorkflowHistory:
    try:
        events = WorkflowHistory.from_json(file.stem, json.loads(file.read_bytes())).events
        started = events[0].workflow_execution_started_event_attributes
    except Exception as error:
        raise CommandError(f"{file} is not a workflow history in JSON: {explain(error)}") from error
    # A codec's context holds the id, so the file's name will do only where the history lacks it.
    return WorkflowHistory(started.workflow_id or file.stem, events)
