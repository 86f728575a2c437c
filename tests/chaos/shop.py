"""The agent that most scenarios use, and the ledger in which its side effects show."""

import asyncio
import time
from datetime import timedelta

from helikon_chaos import Scenario
from helikon_temporal import LlmAgent, ToolResult, tool
from helikon_temporal.testing import FunctionModel, call

HEARTBEAT_TIMEOUT = 2
"""In seconds, at the harness's interval of one."""
SECOND = timedelta(seconds=1)


def write(world, line):
    with (world / "ledger").open("a") as file:
        file.write(f"{line}\n")


def ledger(world):
    return (world / "ledger").read_text().splitlines() if (world / "ledger").exists() else []


async def appears(file):
    while not file.exists():
        await asyncio.sleep(0.02)


def blocks_until(condition):
    while not condition():
        time.sleep(0.02)


def usual_tools(world):
    @tool
    def lookup(order: int = 42) -> str:
        """Find an order."""
        write(world, "lookup")
        return f"order {order}"

    @tool
    async def charge(ctx, cents: int = 100) -> str:
        """Charge the card."""
        write(world, "charge")
        return f"charged in attempt {ctx.attempt}"

    @tool(max_attempts=1)
    def wire(cents: int = 100) -> str:
        """Send money through a bank that takes no idempotency key."""
        write(world, "wire")
        return "wired"

    return [lookup, charge, wire]


def results(request):
    return [item for item in request.items if isinstance(item, ToolResult)]


def reporting(*steps):
    """A model that takes these steps, and then answers with what the tools told it."""

    def respond(request):
        if request.turn < len(steps):
            return steps[request.turn]
        return " | ".join("error: " * result.is_error + result.text[:300] for result in results(request))

    return FunctionModel(respond)


def shop(*steps, tools=usual_tools, model=None, agent=None, **scenario):
    """By default: look the order up (turn-0), charge it (turn-1), and answer (turn-2)."""
    model = model or reporting(*steps or (call("lookup"), call("charge")))
    return Scenario(
        agent=lambda world: LlmAgent(name="shop", model=model, tools=tools(world), **agent or {}),
        **{"input": "Charge order 42", "observe": ledger} | scenario,
    )


def only(function, **options):
    """For `tools`: one tool, made from a function of the world."""
    return lambda world: [tool(function(world), **options)]
