"""`helikon run`."""

import json
import sys
from datetime import timedelta
from typing import Annotated, Any

import typer
from temporalio.client import Client

from helikon_temporal.agents.config import RunConfig
from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.failures import CommandError
from helikon_temporal.cli.runs import AsJson, Full
from helikon_temporal.cli.terminal import note, one_line, say
from helikon_temporal.cli.transcript import print_run
from helikon_temporal.durable.names import DEFAULT_TASK_QUEUE
from helikon_temporal.runner import TemporalRunner
from helikon_temporal.sessions import Session


def run(
    agent: Annotated[str, typer.Argument(help="The name of an agent that a worker serves.")],
    input: Annotated[str, typer.Argument(help="The message, or - to read it from standard input.")],
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The same again gives the same run.")
    ] = None,
    seed: Annotated[str | None, typer.Option(metavar="JSON", help="For the worker's ctx_factory.")] = None,
    session_id: Annotated[
        str | None, typer.Option("--session", metavar="ID", help="Continue this stored conversation.")
    ] = None,
    session_db: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|URL", envvar="HELIKON_SESSION_DB", help="Where it is. Else helikon-sessions.db."
        ),
    ] = None,
    max_turns: Annotated[int, typer.Option(min=1)] = 16,
    timeout: Annotated[float | None, typer.Option(min=0.001, max=1e9, metavar="SECONDS")] = None,
    stream: Annotated[
        bool | None, typer.Option(help="Show text while it is written. Else only on a terminal.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and do not wait.")] = False,
    as_json: AsJson = False,
    full: Full = False,
    task_queue: Annotated[str, typer.Option(metavar="NAME")] = DEFAULT_TASK_QUEUE,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Start a run and follow it to its end."""
    text, ctx_seed = _standard_input() if input == "-" else input, _parse_seed(seed)
    if detach and session_id is not None:
        raise CommandError("--session cannot go with --detach, since nobody would append the run")
    session = None if session_id is None else _stored_session(session_id, session_db)
    config = RunConfig(
        max_turns=max_turns,
        timeout=timedelta(seconds=timeout) if timeout else None,
        stream=sys.stdout.isatty() and not detach if stream is None else stream,
    )
    connection = Connection(address, namespace, profile, client)
    started: list[str] = []

    async def start_and_follow(connected: Client) -> None:
        runner = TemporalRunner(connected, task_queue=task_queue)
        handle = await runner.start(
            agent, text, run_id=run_id, ctx_seed=ctx_seed, config=config, session=session
        )
        started.append(handle.run_id)
        if detach:
            say(json.dumps({"run_id": handle.run_id}) if as_json else one_line(handle.run_id))
            return
        error = await print_run(connection, connected, handle.run_id, follow=True, as_json=as_json, full=full)
        if session is not None:
            await handle.result()  # appends the run, however it ended
        if error:
            raise error

    try:
        connection.use(start_and_follow)
    except KeyboardInterrupt:
        for name in started:
            note(f"\nThe run goes on. To stop it: {connection.command('runs cancel', name)}")
        raise


def _stored_session(session_id: str, database: str | None) -> Session:
    from helikon_temporal.sessions.sql import SqlSession  # needs an extra

    return SqlSession(session_id) if database is None else SqlSession(session_id, database)


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
    except UnicodeDecodeError as error:
        raise CommandError(f"Standard input must be UTF-8 text: {error}") from None


def _parse_seed(seed: str | None) -> Any:
    try:
        return None if seed is None else json.loads(seed)
    except ValueError as error:
        raise CommandError(f"""--seed must be JSON, such as '{{"tenant": "acme"}}': {error}""") from None
