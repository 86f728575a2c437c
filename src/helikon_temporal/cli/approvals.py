"""`helikon approve` and `helikon deny`."""

from typing import Annotated

import typer
from temporalio.client import Client

from helikon_temporal.cli.connection import Address, Connection, Namespace, OwnClient, Profile
from helikon_temporal.cli.runs import RunId
from helikon_temporal.cli.terminal import one_line, say
from helikon_temporal.handle import RunHandle
from helikon_temporal.runner import TemporalRunner

ApprovalId = Annotated[str, typer.Argument(help="As `helikon runs show` prints it beside the call.")]
By = Annotated[
    str | None,
    typer.Option(metavar="NAME", envvar=["USER", "USERNAME"], help="Who decides, for the record."),
]


def approve(
    run_id: RunId,
    approval_id: ApprovalId,
    by: By = None,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Let a call that waits for approval go ahead."""
    Connection(address, namespace, profile, client).use(
        lambda connected: _attach(connected, run_id).approve(approval_id, by=by)
    )
    say(f"Approved {one_line(approval_id)}")


def deny(
    run_id: RunId,
    approval_id: ApprovalId,
    reason: Annotated[str, typer.Option(help="What the model is told.")] = "",
    by: By = None,
    address: Address = None,
    namespace: Namespace = None,
    profile: Profile = None,
    client: OwnClient = None,
) -> None:
    """Refuse a call that waits for approval."""
    Connection(address, namespace, profile, client).use(
        lambda connected: _attach(connected, run_id).deny(approval_id, reason, by=by)
    )
    say(f"Denied {one_line(approval_id)}")


def _attach(client: Client, run_id: str) -> RunHandle:
    return TemporalRunner(client).attach(run_id)
