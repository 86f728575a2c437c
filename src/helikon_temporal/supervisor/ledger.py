"""What one worker holds, kept where its death cannot take it along."""

from collections import deque
from dataclasses import dataclass, field
from typing import TypeAlias

from temporalio import activity

_RECENT_RUNS = 32


@dataclass(frozen=True, slots=True)
class Began:
    """An attempt, of which no user code has run yet."""

    info: activity.Info


@dataclass(frozen=True, slots=True)
class Ended:
    token: bytes


@dataclass(frozen=True, slots=True)
class Took:
    """The run is in the worker's cache, so Temporal offers its workflow tasks to this worker first."""

    run_id: str
    workflow_id: str


@dataclass(frozen=True, slots=True)
class Released:
    run_id: str


Change: TypeAlias = Began | Ended | Took | Released


@dataclass(slots=True)
class Ledger:
    attempts: dict[bytes, activity.Info] = field(default_factory=dict)
    cached: dict[str, str] = field(default_factory=dict)
    """Workflow ids, by run id."""
    recent: deque[str] = field(default_factory=lambda: deque(maxlen=_RECENT_RUNS))
    """Workflows that the worker was done with, though its last word on them may not have been sent."""

    def apply(self, change: Change) -> None:
        match change:
            case Began():
                self.attempts[change.info.task_token] = change.info
            case Ended():
                self.recent.append(self.attempts.pop(change.token).workflow_id or "")
            case Took():
                self.cached[change.run_id] = change.workflow_id
            case Released() if change.run_id in self.cached:
                self.recent.append(self.cached.pop(change.run_id))

    def __bool__(self) -> bool:
        """Whether the worker has ever been given work."""
        return bool(self.attempts or self.cached or self.recent)
