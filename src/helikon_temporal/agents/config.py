"""What a caller may choose for one run."""

from dataclasses import dataclass
from datetime import timedelta

_LONGEST = timedelta(days=36_500)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunConfig:
    max_turns: int = 16
    """Model calls before `MaxTurnsExceeded`. Handoffs share them; a nested agent has as many of its own."""
    timeout: timedelta | None = None
    """Time from the start until `RunTimedOut`, waits for workers and approvals included."""
    parallel_tool_call_limit: int | None = None
    token_budget: int | None = None
    """No model call starts once this many tokens are spent, nested agents included."""
    approval_timeout: timedelta | None = None
    """How long a call waits for approval before it is denied."""
    stream: bool = False
    """Whether `handle.events()` yields the model's text while it is being written."""
    rollover_turns: int | None = None
    """Continue as new after this many turns too, and not only when the history calls for it."""

    def __post_init__(self) -> None:
        require_count("max_turns", self.max_turns)
        for name in ("parallel_tool_call_limit", "token_budget", "rollover_turns"):
            if (count := getattr(self, name)) is not None:
                require_count(name, count)
        for name in ("timeout", "approval_timeout"):
            if (duration := getattr(self, name)) is not None:
                require_duration(name, duration)


def require_count(name: str, value: object) -> None:
    if type(value) is not int or not 0 < value < 2**63:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")


def require_duration(name: str, value: object) -> None:
    if not isinstance(value, timedelta) or not timedelta(0) < value <= _LONGEST:
        raise ValueError(f"{name} must be a positive timedelta of at most 100 years, not {value!r}")
