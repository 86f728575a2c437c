"""What `handle.events()` yields."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from helikon_temporal.agents.items import AssistantMessage, Item, JsonObject, ToolCall, ToolResult
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import RunError


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingApproval:
    """A call that waits for a decision. `id` is bound to this very call and these arguments."""

    id: str
    agent: str
    tool: str
    call_id: str
    arguments: JsonObject
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    agent: str
    turn: int
    path: tuple[str, ...] = ()
    """The steps that lead to the nested agent that this happened in. Empty for the run's own events."""
    at: datetime | None = None
    """When Temporal recorded it."""
    attempt: int = 1
    """The attempt whose outcome this is."""
    duration: timedelta | None = None
    """How long that attempt took."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStarted(Event):
    input: tuple[Item, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class TextDelta(Event):
    """More of a turn's text, which is now `text_so_far[:offset] + text`."""

    text: str
    offset: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TextDiscarded(Event):
    """The model call started over: forget this turn's text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelResponded(Event):
    """A recorded reply. Its calls are about to run."""

    message: AssistantMessage
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolFinished(Event):
    call: ToolCall
    result: ToolResult


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolDenied(ToolFinished):
    """The call never ran, because the posture, a hook or an approver refused it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequested(Event):
    approval: PendingApproval


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalDecided(Event):
    approval: PendingApproval
    approved: bool
    by: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class HandedOff(Event):
    target: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationCompacted(Event):
    """Both counts are estimates."""

    tokens_before: int
    tokens_after: int
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class RunCompleted(Event):
    text: str
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFailed(Event):
    error: RunError
