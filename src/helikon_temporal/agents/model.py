"""The seam between the runtime and a model provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from helikon_temporal.agents.items import AssistantMessage, Item, JsonObject
from helikon_temporal.agents.usage import NO_USAGE, Usage


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `parameters` is a JSON Schema of an object."""

    name: str
    description: str
    parameters: JsonObject


class TextStream(Protocol):
    """Where a model sends its text while it is still writing."""

    def write(self, text: str) -> None:
        """Add the next piece."""

    def discard(self) -> None:
        """Take back everything written so far, before starting over."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """One model call. `turn` counts this agent's earlier model calls in the run, from 0."""

    instructions: str = ""
    items: Sequence[Item] = ()
    tools: Sequence[ToolSpec] = ()
    turn: int = 0
    output_schema: JsonObject | None = None
    stream: TextStream | None = None


@dataclass(frozen=True, slots=True)
class ModelResponse:
    """A model's reply. `cut_off` says that a token limit ended it, so that none of it is acted on."""

    message: AssistantMessage
    usage: Usage = NO_USAGE
    cut_off: bool = False


@runtime_checkable
class Model(Protocol):
    async def respond(self, request: ModelRequest) -> ModelResponse:
        """Make one call to the provider, or raise `ModelError`."""
