"""Models for tests: no network, no state, and so the same answers after a crash."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from helikon_temporal.agents.hooks import MaybeAwaitable
from helikon_temporal.agents.items import AssistantMessage, ToolCall
from helikon_temporal.agents.model import ModelRequest, ModelResponse
from helikon_temporal.agents.results import render
from helikon_temporal.agents.usage import Usage
from helikon_temporal.errors import ModelError

__all__ = ["STEP_USAGE", "FunctionModel", "ScriptedModel", "Step", "call"]

Step: TypeAlias = str | ToolCall | Sequence[ToolCall] | ModelResponse
"""The answer, a call, several calls, or a whole response."""

STEP_USAGE = Usage(input_tokens=10, output_tokens=5, requests=1)
"""What each step costs, unless it is a `ModelResponse` with a usage of its own."""


def call(name: str, /, **args: Any) -> ToolCall:
    """A step that calls a tool."""
    return ToolCall(name, render(args).text)


class FunctionModel:
    """Answers with the step that `fn(request)`, sync or async, returns."""

    def __init__(self, fn: Callable[[ModelRequest], MaybeAwaitable[Step]]) -> None:
        self._fn = fn

    async def respond(self, request: ModelRequest) -> ModelResponse:
        step = self._fn(request)
        if inspect.isawaitable(step):
            step = await step
        if isinstance(step, ModelResponse):
            return step
        if not isinstance(step, str):
            calls = (step,) if isinstance(step, ToolCall) else tuple(step)
            return ModelResponse(AssistantMessage(calls=calls), STEP_USAGE)
        if request.stream:
            for word in re.split(r"(?<= )", step):
                request.stream.write(word)
        return ModelResponse(AssistantMessage(step), STEP_USAGE)


class ScriptedModel(FunctionModel):
    """Answers turn `n` with `steps[n]`."""

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__(self._step)
        self._steps = tuple(steps)

    def _step(self, request: ModelRequest) -> Step:
        if request.turn >= len(self._steps):
            raise ModelError(f"The script has {len(self._steps)} steps, and none for turn {request.turn}")
        return self._steps[request.turn]
