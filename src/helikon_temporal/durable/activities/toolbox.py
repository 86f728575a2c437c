"""An agent's tools as they are now: its own, and those that its toolsets list."""

from collections.abc import Mapping
from datetime import timedelta

from temporalio.exceptions import ApplicationError

from helikon_temporal.agents.tools import Tool
from helikon_temporal.durable.activities.work import Work
from helikon_temporal.errors import RunError, describe

_ATTEMPTS_TO_LIST, _PAUSE = 5, timedelta(seconds=2)
_MOST_NAMES_OFFERED = 30


class ToolsUnavailable(Exception):
    """A toolset could not list its tools."""


async def all_tools(work: Work) -> Mapping[str, Tool]:
    registered = work.services.registry.tools_of(work.agent)
    if not registered.toolsets:
        return registered.tools
    tools = dict(registered.tools)
    for toolset in registered.toolsets:
        try:
            listed = await work.call(toolset.list_tools)
        except Exception as error:
            work.log_error("A toolset could not list its tools", error)
            raise ToolsUnavailable(f"A toolset could not list its tools: {describe(error)}") from None
        for tool in listed:
            if tools.setdefault(tool.name, tool) is not tool:
                raise RunError(f"The agent {work.agent.name!r} has two tools named {tool.name!r}")
    return tools


async def tools_for_model(work: Work) -> Mapping[str, Tool]:
    """Gives a toolset's server some seconds to come back, since the model must not see half its tools."""
    try:
        return await all_tools(work)
    except ToolsUnavailable as error:
        if work.ctx.attempt >= _ATTEMPTS_TO_LIST or work.step.single_attempt:
            raise RunError(str(error)) from None
        raise ApplicationError(
            "A toolset could not list its tools", type="ToolsUnavailable", next_retry_delay=_PAUSE
        ) from None


def no_such_tool(name: str, tools: Mapping[str, Tool]) -> str:
    offer = f" The tools are: {', '.join(tools)}." if 0 < len(tools) <= _MOST_NAMES_OFFERED else ""
    return f"Unknown tool {name[:100]!r}.{offer}"
