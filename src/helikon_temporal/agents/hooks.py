"""User code that watches or steers a run."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.decisions import Allow, Deny, Replace
from helikon_temporal.agents.items import JsonObject, ToolResult
from helikon_temporal.agents.model import ModelResponse

T = TypeVar("T")
MaybeAwaitable: TypeAlias = T | Awaitable[T]

Guardrail: TypeAlias = Callable[[RunContext[Any], Any], MaybeAwaitable[Allow | Deny | None]]
"""Gets the input's text, or the final output. `Deny` ends the run with `GuardrailTripped`."""


class Hooks:
    """Override the moments that you need, with `def` or `async def`.

    A hook runs inside the step that it belongs to: again if a crash repeats the step, never once the
    step is recorded. One that raises ends the run with `HookFailed`.
    """

    def on_run_start(self, ctx: RunContext[Any], input: str) -> MaybeAwaitable[None]:
        """Before the input guardrails and the first model call."""
        return None

    def on_run_end(self, ctx: RunContext[Any], output: Any) -> MaybeAwaitable[None]:
        """After the final output has passed its guardrails."""
        return None

    def on_turn_start(self, ctx: RunContext[Any], turn: int) -> MaybeAwaitable[None]:
        """Before each model call. `turn` counts the run's earlier turns."""
        return None

    def on_model_response(self, ctx: RunContext[Any], response: ModelResponse) -> MaybeAwaitable[None]:
        """After each model call, before anything acts on it."""
        return None

    def before_tool(
        self, ctx: RunContext[Any], tool: str, arguments: JsonObject
    ) -> MaybeAwaitable[Allow | Deny | Replace | None]:
        """Before the worker's posture looks at the call, which a hook therefore cannot overrule."""
        return None

    def after_tool(
        self, ctx: RunContext[Any], tool: str, result: ToolResult
    ) -> MaybeAwaitable[ToolResult | Allow | Deny | None]:
        """After the tool ran and before redaction. Return another result, or withhold it with `Deny`."""
        return None

    def on_handoff(self, ctx: RunContext[Any], target: str) -> MaybeAwaitable[None]:
        """When this agent, `ctx.agent`, hands the run to `target`."""
        return None


def overrides(hooks: list[Hooks], moment: str) -> list[Callable[..., Any]]:
    """The methods that do something at `moment`, so that the other moments cost nothing."""
    default = getattr(Hooks, moment)
    methods = (getattr(hook, moment) for hook in hooks)
    return [method for method in methods if getattr(method, "__func__", None) is not default]
