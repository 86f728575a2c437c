"""Where tracing sees a model call or a tool call, which is less than the step around it."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from helikon_temporal.agents.items import ToolCall, ToolResult
from helikon_temporal.agents.model import Model, ModelRequest, ModelResponse
from helikon_temporal.durable.activities.work import Work


class Observer:
    """This one observes nothing. An interceptor may set another for an attempt."""

    async def model_call(
        self, work: Work, model: Model, request: ModelRequest, proceed: Callable[[], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        return await proceed()

    async def tool_call(
        self, work: Work, call: ToolCall, proceed: Callable[[], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await proceed()


_NOBODY = Observer()
current_observer: ContextVar[Observer] = ContextVar("helikon_observer", default=_NOBODY)
