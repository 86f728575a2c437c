"""Temporal's development server, started for you."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.testing import WorkflowEnvironment

from helikon_temporal.errors import ServerUnavailable

_HOW_TO_SUPPLY_ONE = (
    "Put Temporal's `temporal` program on PATH or name it in TEMPORAL_BIN. It is `temporalio-cli` on "
    "conda-forge and `temporal` on Homebrew; see https://docs.temporal.io/cli for other ways."
)


def server_flags() -> list[str]:
    """Without these the server dispatches a run's tasks 20 times a second, and a turn takes 200 ms."""
    return ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"]


def find_server_binary() -> str | None:
    """The program that `TEMPORAL_BIN` names, or else `temporal` on PATH."""
    named = os.environ.get("TEMPORAL_BIN")
    found = shutil.which(os.path.expanduser(named) if named else "temporal")  # noqa: PTH111
    if named and not found:
        raise ServerUnavailable(f"TEMPORAL_BIN is {named!r}, which is not a program. {_HOW_TO_SUPPLY_ONE}")
    return found


@asynccontextmanager
async def dev_server(
    *,
    port: int | None = None,
    db_file: str | Path | None = None,
    ui: bool = False,
    ui_port: int | None = None,
    data_converter: DataConverter = DataConverter.default,
) -> AsyncIterator[Client]:
    """A server on loopback, and a client for it. With no program at hand, the SDK downloads one.

    Without `db_file` it forgets everything when it stops. The UI is on `ui_port`, or else `port + 1000`.
    """
    binary = find_server_binary()
    os.environ.setdefault("TEMPORAL_VERSION_CHECK_DISABLED", "1")
    try:
        environment = await WorkflowEnvironment.start_local(
            port=port,
            ui=ui,
            ui_port=ui_port,
            data_converter=data_converter,
            dev_server_existing_path=binary,
            dev_server_database_filename=str(db_file) if db_file else None,
            dev_server_log_level="never",
            dev_server_extra_args=[*server_flags(), "--output", "none"],
            dev_server_startup_timeout=timedelta(seconds=60),
        )
    except RuntimeError as error:
        if binary:
            raise ServerUnavailable(f"{binary} did not start: {error}") from error
        raise ServerUnavailable(f"No Temporal server could be downloaded. {_HOW_TO_SUPPLY_ONE}") from error
    async with environment:
        yield environment.client
