"""A support agent whose refunds wait for a person: `helikon worker agent:support`."""

import asyncio
import re

from helikon_temporal import AssistantMessage, LlmAgent, ModelRequest, ModelResponse, RunContext, tool
from helikon_temporal.testing import call


@tool(needs_approval=True)
async def refund(ctx: RunContext[None], order: int, cents: int, reason: str) -> str:
    """Give a customer their money back."""
    # A payment provider would get `ctx.idempotency_key`, so that a repeated attempt pays only once.
    return f"Refunded {cents / 100:.2f} for order {order} (reference {ctx.idempotency_key[:8]})."


class StandIn:
    """Needs no provider. Any real model can take its place."""

    async def respond(self, request: ModelRequest) -> ModelResponse:
        heard = request.items[-1].text
        if request.turn == 0:
            asking = call("refund", order=42, cents=2500, reason=heard)
            reply = AssistantMessage("I am sorry to hear that. I will ask for a refund.", calls=(asking,))
        else:
            reply = AssistantMessage(f"Here is what I was told. {heard}")
        if request.stream:
            for word in re.split(r"(?<= )", reply.text):
                request.stream.write(word)
                await asyncio.sleep(0.05)
        return ModelResponse(reply)


support = LlmAgent(name="support", model=StandIn(), instructions="Help with orders.", tools=[refund])
