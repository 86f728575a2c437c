"""What a run was asked, what it is scheduled by, and how far it has come."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from helikon_temporal.agents.config import RunConfig
from helikon_temporal.agents.items import Item
from helikon_temporal.agents.usage import NO_USAGE, Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """All that a caller chooses, apart from the conversation. Nothing in it bears on the posture."""

    agent: str
    seed: Any = None
    config: RunConfig = field(default_factory=RunConfig)
    fingerprint: str = ""
    """Of the agent, input and seed: tells a repeated start from a conflicting one."""
    earlier_items: int = 0
    """How many items of the opening conversation come from the session."""
    root_run_id: str | None = None
    depth: int = 0
    answer_limit: int | None = None
    """The room that a nested agent's answer has in its parent's history."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """How long an attempt of a step may take, and how lost attempts are repeated."""

    timeout: timedelta = timedelta(minutes=5)
    # Each of a frozen worker's five open polls can swallow an attempt.
    max_attempts: int = 12
    initial_interval: timedelta = timedelta(milliseconds=100)
    backoff_coefficient: float = 2.0
    maximum_interval: timedelta = timedelta(seconds=30)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The first worker's settings. They are recorded, so that a replay never reads a live worker's."""

    model: Policy = Policy()
    tool: Policy = Policy()
    heartbeat_interval: timedelta | None = None
    offloads: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    """The large half of a run's state. Workflows never keep it."""

    instructions: str = ""
    items: tuple[Item, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """The small half of a run's state, between two turns."""

    agent: str
    digest: str
    """Chained over all that was recorded so far."""
    settings: Settings | None = None
    turn: int = 0
    turns_by_agent: dict[str, int] = field(default_factory=dict)
    usage: Usage = NO_USAGE
    size: int = 0
    tokens: int = 0
    compact_at: int | None = None
    tokens_after_compaction: int = 0
    compacted: bool = False
    """Whether the coming turn has had its compaction."""
    input_unchecked: bool = False
    repaired: bool = False
    deadline: datetime | None = None
