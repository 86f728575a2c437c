"""A refund agent with a bug that no ordinary test shows. `examples/refund` has its fix."""

from pathlib import Path

from helikon_chaos.demo.shop import Order, Shop
from helikon_chaos.scenario import Scenario
from helikon_temporal import LlmAgent, Model, RunConfig, RunContext, tool
from helikon_temporal.testing import ScriptedModel, call

SCRIPT = ScriptedModel(
    [
        call("look_up_order", order_id=42),
        call("issue_refund", order_id=42),
        call("email_customer", order_id=42, text="Your refund is on its way."),
        "Order 42 is refunded, and the customer knows.",
    ]
)


def make_agent(world: Path, model: Model = SCRIPT) -> LlmAgent:
    shop = Shop(world)

    @tool
    def look_up_order(order_id: int) -> Order:
        """Find an order."""
        return shop.order(order_id)

    @tool
    def issue_refund(order_id: int) -> str:
        """Pay an order's price back."""
        order = shop.order(order_id)
        if not order.refunded:
            shop.pay_back(order)
            shop.mark_refunded(order)
        return "Refunded."

    @tool
    def email_customer(ctx: RunContext[None], order_id: int, text: str) -> str:
        """Write to the customer who placed an order."""
        shop.send_email(shop.order(order_id).email, text, key=ctx.idempotency_key)
        return "Sent."

    return LlmAgent(
        name="support",
        model=model,
        instructions="Look the order up, refund it, email the customer, and then answer in one sentence.",
        tools=[look_up_order, issue_refund, email_customer],
    )


scenario = Scenario(
    agent=make_agent,
    input="Refund order 42",
    setup=lambda world: Shop(world).open(),
    observe=lambda world: Shop(world).refunds() + Shop(world).emails(),
    config=RunConfig(max_turns=8),
)
