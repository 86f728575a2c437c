"""The names that `helikon_chaos` exports. Worker processes load this too, so it avoids pytest."""

from helikon_chaos.checks.verdicts import Verdict
from helikon_chaos.errors import (
    ChaosError,
    ChecksFailed,
    NotDeterministic,
    OutOfPatience,
    StackUnavailable,
    Unsupported,
    WorkerFailed,
)
from helikon_chaos.explore.findings import Finding
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import Schedule
from helikon_chaos.faults import (
    BlackHole,
    Fault,
    Freeze,
    HoldGil,
    Kill,
    KillCaller,
    Latency,
    NarrowBandwidth,
    Partition,
    PauseServer,
    Reset,
    RestartServer,
    Starve,
    Terminate,
    Until,
    Upgrade,
)
from helikon_chaos.fleet import Instrument, Stop, async_checkpoint, checkpoint
from helikon_chaos.lab import Lab
from helikon_chaos.outcome import Outcome
from helikon_chaos.points import Point, after, at, before, during, rolling_over, scheduling
from helikon_chaos.scenario import Scenario
from helikon_chaos.soak import Soak
from helikon_chaos.trial import Trial

__all__ = [
    "BlackHole",
    "ChaosError",
    "ChecksFailed",
    "Fault",
    "Finding",
    "Freeze",
    "HoldGil",
    "Instrument",
    "Kill",
    "KillCaller",
    "Lab",
    "Latency",
    "NarrowBandwidth",
    "NotDeterministic",
    "OutOfPatience",
    "Outcome",
    "Partition",
    "PauseServer",
    "Point",
    "Report",
    "Reset",
    "RestartServer",
    "Scenario",
    "Schedule",
    "Soak",
    "StackUnavailable",
    "Starve",
    "Stop",
    "Terminate",
    "Trial",
    "Unsupported",
    "Until",
    "Upgrade",
    "Verdict",
    "WorkerFailed",
    "after",
    "async_checkpoint",
    "at",
    "before",
    "checkpoint",
    "during",
    "rolling_over",
    "scheduling",
]
