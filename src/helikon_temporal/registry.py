"""A worker's agents, checked once so that no run has to find their faults."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from helikon_temporal.agents.agent import LlmAgent
from helikon_temporal.agents.compaction import DropOldResults, Summarize
from helikon_temporal.agents.config import require_count, require_duration
from helikon_temporal.agents.hooks import Hooks
from helikon_temporal.agents.model import Model
from helikon_temporal.agents.output import output_schema
from helikon_temporal.agents.tools import RetryPolicy, Tool, ToolEffect, Toolset
from helikon_temporal.errors import RegistrationError
from helikon_temporal.payloads.state import Policy

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LONGEST_AGENT_NAME = 200
_MOST_ATTEMPTS = 2**31 - 1
_TEMPORALS_LONGEST_BACKOFF = 100


@dataclass(frozen=True, slots=True)
class AgentTools:
    tools: Mapping[str, Tool]
    toolsets: tuple[Toolset, ...]


class Registry:
    """Raises `RegistrationError`."""

    def __init__(self, agents: Iterable[LlmAgent]) -> None:
        self._agents: dict[str, LlmAgent] = {}
        self._tools: dict[LlmAgent, AgentTools] = {}
        given = _listed("agents", agents, LlmAgent, "an LlmAgent")
        if not given:
            raise RegistrationError("A worker needs at least one agent")
        if len(set(given)) < len(given):
            twice = next(agent for agent in given if given.count(agent) > 1)
            raise RegistrationError(f"Duplicate agent: {twice.name!r} is listed twice")
        for root in given:
            for agent in root.reachable():
                self._add(agent)

    def find(self, name: str) -> LlmAgent | None:
        return self._agents.get(name)

    @property
    def names(self) -> list[str]:
        return sorted(self._agents)

    def tools_of(self, agent: LlmAgent) -> AgentTools:
        return self._tools[agent]

    @property
    def toolsets(self) -> list[Toolset]:
        return list({id(each): each for tools in self._tools.values() for each in tools.toolsets}.values())

    def _add(self, agent: LlmAgent) -> None:
        if agent in self._tools:
            return
        try:
            _check_agent(agent)
            self._tools[agent] = _tools_of(agent)
        except (RegistrationError, ValueError) as error:
            raise RegistrationError(f"Agent {agent.name!r}: {error}") from error.__cause__
        if self._agents.setdefault(agent.name, agent) is not agent:
            raise RegistrationError(f"Duplicate agent: two different agents are named {agent.name!r}")


def require_agent_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > _LONGEST_AGENT_NAME:
        raise ValueError(f"an agent's name must be text of 1 to {_LONGEST_AGENT_NAME} characters")


def policy_of(tool: Tool, usual: Policy) -> Policy | None:
    """The tool's own policy, unless it has nothing to add to the worker's."""
    if tool.timeout is None and tool.retry_policy is None and tool.max_attempts is None:
        return None
    policy = with_overrides(usual, "", tool.timeout, tool.retry_policy)
    return policy if tool.max_attempts is None else replace(policy, max_attempts=tool.max_attempts)


def with_overrides(
    policy: Policy, prefix: str, timeout: timedelta | None, retry: RetryPolicy | None
) -> Policy:
    """Raises `ValueError` for values that the server would refuse, which would leave a run hanging."""
    if timeout is not None:
        require_duration(f"{prefix}timeout", timeout)
        policy = replace(policy, timeout=timeout)
    if retry is None:
        return policy
    name = f"{prefix}retry_policy"
    if not hasattr(retry, "maximum_attempts"):
        raise ValueError(f"{name} must be a temporalio.common.RetryPolicy, not {retry!r}")
    require_duration(f"{name}.initial_interval", retry.initial_interval)
    if not retry.backoff_coefficient >= 1 or not 0 <= retry.maximum_attempts <= _MOST_ATTEMPTS:
        raise ValueError(f"{name} needs a backoff_coefficient of 1 or more and maximum_attempts of 0 or more")
    if retry.maximum_interval is not None and retry.maximum_interval < retry.initial_interval:
        raise ValueError(f"{name}.maximum_interval is shorter than its initial_interval")
    return replace(
        policy,
        max_attempts=retry.maximum_attempts,
        initial_interval=retry.initial_interval,
        backoff_coefficient=float(retry.backoff_coefficient),
        maximum_interval=retry.maximum_interval or _TEMPORALS_LONGEST_BACKOFF * retry.initial_interval,
    )


def _check_agent(agent: LlmAgent) -> None:
    require_agent_name(agent.name)
    _check_model("model", agent.model)
    if not isinstance(agent.instructions, str) and not callable(agent.instructions):
        raise ValueError("instructions must be text or a function of the context")
    _listed("hooks", agent.hooks, Hooks, "an instance of a Hooks subclass")
    _listed("handoffs", agent.handoffs, LlmAgent, "an LlmAgent")
    for name in ("input_guardrails", "output_guardrails"):
        if not all(map(callable, _listed(name, getattr(agent, name), object, ""))):
            raise ValueError(f"{name} must be functions of (ctx, value)")
    if not isinstance(agent.compaction, DropOldResults | Summarize | None):
        raise ValueError("compaction must be DropOldResults or Summarize")
    if agent.compaction:
        require_count("compaction.max_tokens", agent.compaction.max_tokens)
    if isinstance(agent.compaction, Summarize) and agent.compaction.model is not None:
        _check_model("compaction.model", agent.compaction.model)
    try:
        output_schema(agent.output_type)
    except Exception as error:
        raise ValueError(f"output_type {agent.output_type!r} has no JSON schema: {error}") from error


def _check_model(name: str, model: object) -> None:
    if not isinstance(model, Model) or isinstance(model, type):
        raise ValueError(f"{name} must be an object with a `respond` method, not {type(model).__name__}")


def _tools_of(agent: LlmAgent) -> AgentTools:
    given = _listed("tools", agent.tools, Tool | Toolset, "a tool (put @tool on a function)")
    tools: dict[str, Tool] = {}
    for tool in (*(tool for tool in given if isinstance(tool, Tool)), *agent.handoff_tools()):
        if tool.name in tools:
            raise ValueError(f"duplicate tool: two are named {tool.name!r}")
        try:
            _check_tool(tool)
        except ValueError as error:
            raise ValueError(f"tool {tool.name!r}: {error}") from error.__cause__
        tools[tool.name] = tool
    return AgentTools(tools, tuple(toolset for toolset in given if isinstance(toolset, Toolset)))


def _check_tool(tool: Tool) -> None:
    if not isinstance(tool.name, str) or not _TOOL_NAME.fullmatch(tool.name):
        raise ValueError("providers accept only names of 1 to 64 letters, digits, '_' and '-'; pass name=")
    if not isinstance(tool.effect, ToolEffect):
        raise ValueError(f"effect must be a ToolEffect, not {tool.effect!r}")
    if not isinstance(tool.needs_approval, bool) and not callable(tool.needs_approval):
        raise ValueError("needs_approval must be True, False or a function of (ctx, arguments)")
    if tool.max_attempts is not None:
        require_count("max_attempts", tool.max_attempts)
        if tool.max_attempts > _MOST_ATTEMPTS:
            raise ValueError(f"max_attempts must be at most {_MOST_ATTEMPTS:,}")
    policy_of(tool, Policy())
    try:
        _ = tool.spec
    except Exception as error:
        raise ValueError(f"its signature has no JSON schema: {error}") from error


def _listed(name: str, values: Any, kind: Any, wanted: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise RegistrationError(f"{name} must be a list, not {type(values).__name__}")
    listed = list(values)
    for value in listed:
        if not isinstance(value, kind):
            raise RegistrationError(f"{name} holds {value!r}, which is not {wanted}")
    return listed
