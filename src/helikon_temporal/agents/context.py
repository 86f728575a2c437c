"""What user code knows about the run that it serves."""

import threading
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Ctx = TypeVar("Ctx", covariant=True)


@dataclass(frozen=True, kw_only=True)
class RunContext(Generic[Ctx]):
    """Given to tools, hooks, guardrails, policies and computed instructions. Build one to unit-test them."""

    user_ctx: Ctx
    """What the worker's `ctx_factory` made of the run's seed."""
    run_id: str = ""
    """The id that the caller knows. Nested agents share it."""
    agent: str = ""
    idempotency_key: str = ""
    """The same in every attempt of one tool call, and in no other call. Empty outside tool calls."""
    attempt: int = 1
    cancel_event: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set together with `cancelled`. A `def` tool can wait on it instead of sleeping."""

    @property
    def cancelled(self) -> bool:
        """Whether nobody wants this attempt's result any more."""
        return self.cancel_event.is_set()
