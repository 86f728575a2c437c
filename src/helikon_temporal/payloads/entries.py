"""A run's journal: the workflow's input, its activities' results and its signals."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, TypeAlias

from pydantic import with_config

from helikon_temporal.agents.compaction import Cut
from helikon_temporal.agents.events import PendingApproval
from helikon_temporal.agents.items import BASE64_BYTES, AssistantMessage, JsonObject, ToolResult
from helikon_temporal.agents.usage import NO_USAGE, Usage
from helikon_temporal.payloads.state import Conversation, Policy, Progress, Request, Settings


@dataclass(frozen=True, slots=True, kw_only=True)
class Parcel:
    """A conversation on its way into a workflow run: here, or in parts that other workflows hold."""

    conversation: Conversation | None = None
    holders: tuple[str, ...] = ()
    kind: Literal["parcel"] = "parcel"


@with_config(BASE64_BYTES)
@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """Joined and decompressed (zlib), the parts are a `Parcel` with its conversation."""

    index: int
    data: bytes = field(repr=False)
    kind: Literal["part"] = "part"


@dataclass(frozen=True, slots=True, kw_only=True)
class Opening:
    """The workflow's input. It has `progress` when it continues an earlier workflow run."""

    request: Request
    parcel: Parcel
    progress: Progress | None = None
    kind: Literal["opening"] = "opening"


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefing:
    """An agent, as far as the run has to know it when the agent takes over."""

    agent: str
    instructions: str
    compact_at: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefed:
    briefing: Briefing
    settings: Settings
    checks_input: bool = False
    kind: Literal["briefed"] = "briefed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Passed:
    """The input or the output got through its hooks and guardrails."""

    kind: Literal["passed"] = "passed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Compacted:
    cut: Cut
    size: int
    tokens: int
    usage: Usage = NO_USAGE
    kind: Literal["compacted"] = "compacted"


@dataclass(frozen=True, slots=True, kw_only=True)
class CallPlan:
    """How one call of a turn differs from the usual."""

    refusal: str | None = None
    policy: Policy | None = None
    needs_approval: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Replied:
    message: AssistantMessage
    usage: Usage = NO_USAGE
    nonce: str
    """Random, so that a turn made again after a reset gives its calls other idempotency keys."""
    plans: dict[int, CallPlan] = field(default_factory=dict)
    structured: bool = False
    problems: str | None = None
    """Why the answer does not fit the output type."""
    needs_check: bool = False
    kind: Literal["replied"] = "replied"


@dataclass(frozen=True, slots=True, kw_only=True)
class Returned:
    """A call's outcome, whatever the model is to make of it."""

    index: int
    result: ToolResult
    denied: bool = False
    handoff: Briefing | None = None
    usage: Usage | None = None
    """A nested agent's."""
    kind: Literal["returned"] = "returned"


@dataclass(frozen=True, slots=True, kw_only=True)
class Asked:
    index: int
    approval: PendingApproval
    kind: Literal["asked"] = "asked"


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    id: str
    approved: bool
    by: str = ""
    reason: str = ""
    kind: Literal["decision"] = "decision"


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegated:
    """The call is to a nested agent, and may go ahead."""

    index: int
    agent: str
    input: str
    timeout: timedelta | None = None
    kind: Literal["delegated"] = "delegated"


@dataclass(frozen=True, slots=True, kw_only=True)
class Failed:
    """The run cannot go on. `error` names a subclass of `RunError`."""

    error: str
    message: str
    details: JsonObject = field(default_factory=dict)
    usage: Usage = NO_USAGE
    kind: Literal["failed"] = "failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Declined:
    """The step is to be scheduled anew. Only `lost` means that it may have begun."""

    reason: Literal["busy", "unknown_agent", "newer_format", "lost"]
    message: str
    attempts_lost: int = 0
    kind: Literal["declined"] = "declined"


Entry: TypeAlias = (
    Opening
    | Parcel
    | Part
    | Briefed
    | Passed
    | Compacted
    | Replied
    | Returned
    | Asked
    | Decision
    | Delegated
    | Failed
    | Declined
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """The workflow's result."""

    text: str
    agent: str
    usage: Usage
    structured: bool = False
    kind: Literal["answer"] = "answer"


@dataclass(frozen=True, slots=True, kw_only=True)
class Streamed:
    """The end of a model's text so far, in the details of a heartbeat."""

    take: str
    """Changes whenever the text starts over."""
    offset: int
    text: str
    kind: Literal["streamed"] = "streamed"
