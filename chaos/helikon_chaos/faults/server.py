"""Faults of the Temporal server. They strike every trial that is running in the lab."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from helikon_chaos.errors import Unsupported
from helikon_chaos.faults.base import Fault, in_full
from helikon_chaos.fleet import Stop
from helikon_chaos.stack import Stack

if TYPE_CHECKING:
    from helikon_chaos.trial import Trial


@dataclass(frozen=True)
class _ServerFault(Fault):
    until: timedelta = field(default=timedelta(seconds=1), kw_only=True)
    disables = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.until, timedelta):
            raise ValueError("No run goes on without the server: give `until` as a timedelta")

    def victim(self, stop: Stop) -> str:
        return "server"

    def require(self, stack: Stack) -> None:
        if not stack.server:
            raise Unsupported(f"SERVER FAULTS WERE NOT TESTED: the harness never harms a {stack.description}")


@dataclass(frozen=True)
class RestartServer(_ServerFault):
    """SIGKILL the server, and start it again on the same database."""

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        self.require(trial.stack)
        assert trial.stack.server
        try:
            await in_full(trial.stack.server.kill)
            yield
        finally:
            await in_full(_restart, trial.stack)


@dataclass(frozen=True)
class PauseServer(_ServerFault):
    """Freeze the server. Connections stay open and get no answer."""

    @asynccontextmanager
    async def applied(self, trial: "Trial", stop: Stop) -> AsyncIterator[None]:
        self.require(trial.stack)
        assert trial.stack.server
        await in_full(trial.stack.wait_until_fully_started)
        try:
            await in_full(trial.stack.server.pause)
            yield
        finally:
            await in_full(trial.stack.server.unpause)


def _restart(stack: Stack) -> None:
    assert stack.server
    stack.server.start()
    stack.wait_until_serving()
