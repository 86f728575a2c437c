"""A refund tool with a bug that no ordinary test shows, and its fix.

`Shop` stands in for your database and your payment provider.
"""

from pathlib import Path

from helikon_chaos import Scenario
from helikon_chaos.demo.shop import Shop
from helikon_temporal import LlmAgent, RunContext, Tool, tool
from helikon_temporal.testing import ScriptedModel, call


def buggy_agent(world: Path) -> LlmAgent:
    shop = Shop(world)

    @tool
    def issue_refund(order_id: int) -> str:
        """Pay an order's price back."""
        order = shop.order(order_id)
        if not order.refunded:
            shop.pay_back(order)
            shop.mark_refunded(order)
        return "Refunded."

    return support_agent(issue_refund)


def fixed_agent(world: Path) -> LlmAgent:
    shop = Shop(world)

    @tool
    def issue_refund(ctx: RunContext[None], order_id: int) -> str:
        """Pay an order's price back."""
        order = shop.order(order_id)
        if not order.refunded:
            shop.pay_back(order, key=ctx.idempotency_key)
            shop.mark_refunded(order)
        return "Refunded."

    return support_agent(issue_refund)


def support_agent(issue_refund: Tool) -> LlmAgent:
    model = ScriptedModel([call("issue_refund", order_id=42), "Order 42 is refunded."])
    return LlmAgent(name="support", model=model, tools=[issue_refund])


def open_shop(world: Path) -> None:
    Shop(world).open()


def money_moved(world: Path) -> dict[str, object]:
    return {"refunds": Shop(world).refunds(), "marked": Shop(world).order(42).refunded}


buggy = Scenario(agent=buggy_agent, input="Refund order 42", setup=open_shop, observe=money_moved)
fixed = Scenario(agent=fixed_agent, input="Refund order 42", setup=open_shop, observe=money_moved)
