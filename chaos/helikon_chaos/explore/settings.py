"""The options of `explore`, `replay` and `reproduce`."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta

from helikon_chaos.explore.schedule import FaultKind
from helikon_temporal import PendingApproval
from helikon_temporal.agents.config import require_count, require_duration

_MOST_AT_ONCE = 16


def _approve_all(approval: PendingApproval) -> bool:
    return True


def _two_a_core() -> int:
    return min(_MOST_AT_ONCE, 2 * (os.cpu_count() or 1))


@dataclass(frozen=True, kw_only=True)
class Settings:
    faults: Collection[str] = tuple(FaultKind)
    tools: Collection[str] | None = None
    """Crash only calls of these tools."""
    concurrency: int = field(default_factory=_two_a_core)
    """How many schedules run side by side. 1 is for side effects that cannot be kept apart by world."""
    budget: timedelta | None = None
    """After this, no more schedules are begun. The report lists those that were not tried."""
    random_schedules: int = 0
    """How many schedules of several faults to try, after those of one."""
    max_faults: int = 3
    seed: int = 0
    approve: Callable[[PendingApproval], bool] = _approve_all
    """Decides the calls that wait for approval."""
    patience: timedelta | None = None
    """How long a tool call may take after a fault. By default 10 s, plus five times the slowest without."""
    replay_model: bool = True
    """False asks the model in every schedule, so that it can react to what a retry returns."""

    def __post_init__(self) -> None:
        if isinstance(self.faults, str) or not self.faults or not set(self.faults) <= set(FaultKind):
            raise ValueError(f"faults must be a list of 'kill', 'freeze' or both, not {self.faults!r}")
        if isinstance(self.tools, str):
            raise ValueError(f"tools must be a list of names, not the string {self.tools!r}")
        require_count("concurrency", self.concurrency)
        if self.random_schedules != 0:
            require_count("random_schedules", self.random_schedules)
        if not isinstance(self.max_faults, int) or self.max_faults < 2:
            raise ValueError(f"max_faults must be 2 or more, not {self.max_faults!r}")
        for name in ("budget", "patience"):
            if (duration := getattr(self, name)) is not None:
                require_duration(name, duration)
        if not callable(self.approve):
            raise ValueError(f"approve must be a function of the pending approval, not {self.approve!r}")

    @property
    def fault_kinds(self) -> list[FaultKind]:
        return [kind for kind in FaultKind if kind in self.faults]
