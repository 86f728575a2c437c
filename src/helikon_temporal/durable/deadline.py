"""Ending a run that reaches its timeout while no worker is there to act on the run's own timer."""

from datetime import timedelta

from helikon_temporal.agents.config import RunConfig
from helikon_temporal.errors import RunTimedOut
from helikon_temporal.payloads.entries import Failed
from helikon_temporal.payloads.failures import as_entry

_HEAD_START = timedelta(seconds=10)


def execution_timeout(config: RunConfig) -> timedelta | None:
    """When the server ends the run."""
    return config.timeout + _HEAD_START if config.timeout else None


def ended_by_the_server() -> Failed:
    return as_entry(RunTimedOut("The run reached its timeout while no worker attended to it"))
