"""The chaos harness: run agents on real workers and a real server, harm them, and check what happened.

    scenario   what to run                     points   where a worker can be stopped
    stack      the server and Toxiproxy        faults   what is done there
    fleet      worker processes                record   what happened, safe from SIGKILL
    lab        what trials share               checks   verdicts, from the record and the histories
    trial      one scenario under its faults   report   timelines, JSON and HTML

pytest imports this package at every start, so its names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from helikon_chaos.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__" or name[0].isupper() or name in _FUNCTIONS:
            from helikon_temporal.errors import needs_extra

            with needs_extra("chaos"):
                return getattr(import_module("helikon_chaos.api"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_FUNCTIONS = (
    "after",
    "async_checkpoint",
    "at",
    "before",
    "checkpoint",
    "during",
    "rolling_over",
    "scheduling",
)
