"""What a workflow asks of a worker. None of it carries the conversation."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Discriminator

from helikon_temporal.agents.items import ToolCall, ToolResult
from helikon_temporal.agents.usage import Usage
from helikon_temporal.payloads.state import Policy


@dataclass(frozen=True, slots=True, kw_only=True)
class TakePart:
    """Copy one part of the opening conversation from the workflow that holds it."""

    index: int
    holder: str
    kind: Literal["take_part"] = "take_part"


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    """Check the seed, render the instructions and record the settings."""

    kind: Literal["brief"] = "brief"


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckInput:
    earlier_items: int
    kind: Literal["check_input"] = "check_input"


@dataclass(frozen=True, slots=True, kw_only=True)
class Compact:
    kind: Literal["compact"] = "compact"


@dataclass(frozen=True, slots=True, kw_only=True)
class CallModel:
    agent_turn: int
    stream: bool
    kind: Literal["call_model"] = "call_model"


@dataclass(frozen=True, slots=True, kw_only=True)
class InvokeTool:
    index: int
    call: ToolCall
    key: str
    policy: Policy | None = None
    """The tool's own, where it differs from the worker's."""
    only_ask: bool = False
    """The tool cannot start in this step, so a lost attempt is safe to repeat whatever its policy."""
    approved: str | None = None
    """The id of the approval that was given for this call."""
    kind: Literal["invoke_tool"] = "invoke_tool"


@dataclass(frozen=True, slots=True, kw_only=True)
class FinishTool:
    """Treat a nested agent's answer like any tool's result: hooks, then redaction."""

    index: int
    tool: str
    key: str
    result: ToolResult
    usage: Usage
    kind: Literal["finish_tool"] = "finish_tool"


@dataclass(frozen=True, slots=True, kw_only=True)
class ExpireApproval:
    index: int
    id: str
    after: timedelta
    kind: Literal["expire_approval"] = "expire_approval"


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckOutput:
    text: str
    kind: Literal["check_output"] = "check_output"


@dataclass(frozen=True, slots=True, kw_only=True)
class RollOver:
    """Pack the conversation for the workflow run that continues this one."""

    kind: Literal["roll_over"] = "roll_over"


Task: TypeAlias = (
    TakePart
    | Brief
    | CheckInput
    | Compact
    | CallModel
    | InvokeTool
    | FinishTool
    | ExpireApproval
    | CheckOutput
    | RollOver
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """An activity's input: a task, and the run that it is for."""

    task: Annotated[Task, Discriminator("kind")]
    agent: str
    seed: Any = None
    root_run_id: str | None = None
    depth: int = 0
    turn: int
    digest: str
    """Names the conversation that the step is to see."""
    event_id: int
    """How far the history went when the conversation was that."""
    timeout: timedelta
    single_attempt: bool = False
    allowance: int | None = None
    """The room left in the history for this step's result."""
    earlier_attempts: int = 0
    """Lost before a worker declined the step and it was scheduled anew."""
    kind: Literal["step"] = "step"
