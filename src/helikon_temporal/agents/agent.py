"""Agents, and the two ways in which one reaches another."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, Unpack

from helikon_temporal.agents.compaction import DropOldResults, Summarize
from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.hooks import Guardrail, Hooks, MaybeAwaitable
from helikon_temporal.agents.items import JsonObject
from helikon_temporal.agents.model import Model, ToolSpec
from helikon_temporal.agents.signature import InvalidArguments
from helikon_temporal.agents.tools import Tool, ToolEffect, ToolOptions, Toolset

Instructions: TypeAlias = str | Callable[[RunContext[Any]], MaybeAwaitable[str]]


@dataclass(kw_only=True, eq=False)
class LlmAgent:
    """A model with instructions and tools. A worker checks it when the worker is built."""

    name: str
    model: Model
    instructions: Instructions = ""
    """Text, or a function of the context that is called once a run."""
    description: str = ""
    """Tells another agent's model when to call, or hand off to, this one."""
    tools: Sequence[Tool | Toolset] = ()
    output_type: Any = None
    """Any type that pydantic can validate from JSON."""
    hooks: list[Hooks] = field(default_factory=list)
    input_guardrails: list[Guardrail] = field(default_factory=list)
    output_guardrails: list[Guardrail] = field(default_factory=list)
    handoffs: list["LlmAgent"] = field(default_factory=list, repr=False)
    """Append to this list to close a cycle of agents."""
    compaction: DropOldResults | Summarize | None = None

    def as_tool(self, **options: Unpack[ToolOptions]) -> "AgentTool":
        """A tool that runs this agent on its `input`, durably step by step, and returns the answer."""
        options.setdefault("name", _tool_name(self.name))
        # The nested agent's own tools are judged one by one, so asking it is harmless in itself.
        options.setdefault("effect", ToolEffect.READ_ONLY)
        return AgentTool(agent=self, **options)

    def handoff_tools(self) -> list["HandoffTool"]:
        return [
            HandoffTool(
                name=_tool_name(f"transfer_to_{agent.name}"), effect=ToolEffect.READ_ONLY, agent=agent
            )
            for agent in self.handoffs
        ]

    def reachable(self) -> Iterator["LlmAgent"]:
        """This agent and all that it can call or hand off to, each once."""
        seen, waiting = {self}, [self]
        while waiting:
            agent = waiting.pop()
            yield agent
            nested = (tool.agent for tool in agent.tools if isinstance(tool, AgentTool))
            for other in (*agent.handoffs, *nested):
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentTool(Tool):
    """The runtime carries out this call itself; what `bind` gives is the nested agent's input."""

    agent: LlmAgent

    @property
    def spec(self) -> ToolSpec:
        parameters = {
            "type": "object",
            "properties": {
                "input": {"type": "string", "description": "The task, with all it needs to know."}
            },
            "required": ["input"],
            "additionalProperties": False,
        }
        description = self.description or self.agent.description or f"Ask the {self.agent.name} agent."
        return ToolSpec(self.name, description, parameters)

    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], str]:
        if not isinstance(arguments.get("input"), str):
            raise InvalidArguments("input: a string is required")
        return partial(str, arguments["input"])


@dataclass(frozen=True, kw_only=True, eq=False)
class HandoffTool(Tool):
    """The runtime carries out this call itself; what `bind` gives is the result that the model reads."""

    agent: LlmAgent

    @property
    def spec(self) -> ToolSpec:
        description = f"Hand the conversation to the {self.agent.name} agent. {self.agent.description}"
        return ToolSpec(self.name, description.strip(), {"type": "object", "properties": {}})

    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], str]:
        return partial(str, f"Transferred to {self.agent.name}.")


def _tool_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)
