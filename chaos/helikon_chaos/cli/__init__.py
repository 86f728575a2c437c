"""`helikon chaos` and `helikon demo`. They import the harness only once they run, so `--help` is quick."""

import asyncio
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.failures import CommandError
from helikon_temporal.errors import needs_extra

if TYPE_CHECKING:
    from helikon_chaos.cli.session import Session

app = typer.Typer(
    no_args_is_help=True, help="Find and reproduce idempotency bugs. Tools really run, many times."
)


class Fault(StrEnum):
    kill = "kill"
    freeze = "freeze"


Target = Annotated[str, typer.Argument(metavar="MODULE:SCENARIO", help="A helikon_chaos.Scenario.")]
Stack = Annotated[
    str, typer.Option(help="Where to explore: auto, docker, local, or a test server's HOST:PORT.")
]
ReportTo = Annotated[
    Path | None, typer.Option("--report", metavar="DIR", file_okay=False, help="Write HTML and JSON there.")
]
Faults = Annotated[list[Fault] | None, typer.Option("--fault", help="Only this fault.")]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, help="Schedules side by side. 1 if their side effects cannot be kept apart."),
]
Budget = Annotated[
    float | None, typer.Option(metavar="SECONDS", min=0.001, help="Begin no schedule after this.")
]
Patience = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0.001, help="How long a tool call may take after a fault."),
]
LiveModel = Annotated[
    bool, typer.Option("--live-model", help="Ask the model in every schedule, not just once.")
]
Keep = Annotated[bool, typer.Option("--keep", help="Keep the server and its UI up afterwards, until Ctrl-C.")]


@app.command()
def explore(
    target: Target,
    fault: Faults = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Crash only this tool's calls.")
    ] = None,
    random_schedules: Annotated[int, typer.Option(min=0, help="Also try this many of several faults.")] = 0,
    max_faults: Annotated[int, typer.Option(min=2, help="In a random schedule.")] = 3,
    seed: Annotated[int, typer.Option(help="Of the random schedules.")] = 0,
    budget: Budget = None,
    concurrency: Concurrency = None,
    patience: Patience = None,
    live_model: LiveModel = False,
    stack: Stack = "auto",
    report: ReportTo = None,
) -> None:
    """Crash a scenario at every point, and compare its side effects. The status is 1 with findings."""
    session = _session(target, stack, report)
    session.configure(faults=fault, tools=tool, random_schedules=random_schedules, max_faults=max_faults)
    session.configure(
        seed=seed, budget=budget, concurrency=concurrency, patience=patience, replay_model=not live_model
    )
    session.run()


@app.command()
def replay(
    target: Target,
    schedule: Annotated[str, typer.Argument(help="As a finding gives it.")],
    keep: Keep = False,
    concurrency: Concurrency = None,
    patience: Patience = None,
    live_model: LiveModel = False,
    stack: Stack = "auto",
    report: ReportTo = None,
) -> None:
    """Run one schedule. The status is 1 if it still fails."""
    session = _session(target, stack, report)
    session.configure(concurrency=concurrency, patience=patience, replay_model=not live_model)
    session.run(schedule, keep=keep)


@app.command()
def reproduce(
    target: Target,
    run: Annotated[
        str, typer.Argument(metavar="RUN_ID|FILE", help="A run, or its history exported as JSON.")
    ],
    all_steps: Annotated[bool, typer.Option("--all-steps", help="Not only those that were retried.")] = False,
    schedule: Annotated[str | None, typer.Option(help="Run just this one.")] = None,
    keep: Keep = False,
    budget: Budget = None,
    concurrency: Concurrency = None,
    patience: Patience = None,
    stack: Stack = "auto",
    report: ReportTo = None,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Explore the steps that a real run retried, with its input and model turns. Its server is only read."""
    session = _session(target, stack, report)
    session.configure(budget=budget, concurrency=concurrency, patience=patience)
    session.stage(run, Connection(address, namespace, profile, client), all_steps=all_steps or bool(schedule))
    session.run(schedule, keep=keep)


def demo(
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A real model, by OpenAI's chat API.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="Where that model is served.")] = None,
) -> None:
    """Watch a run survive a killed worker, and the explorer find a double refund. It needs no API key."""
    if base_url and not model:
        raise CommandError("--base-url needs --model")
    with needs_extra("chaos"):
        from helikon_chaos.demo.tour import tour
    asyncio.run(tour(model, base_url))


def _session(target: str, stack: str, report: Path | None) -> "Session":
    with needs_extra("chaos"):
        from helikon_chaos.cli.session import Session
    return Session(target, stack, report)
