"""The example's agent. With STALL set, its model begins another reply and never ends it."""

import asyncio
import os
from dataclasses import replace
from datetime import timedelta

from agent import StandIn, support

from helikon_temporal import TemporalAgentWorker


class Stalling(StandIn):
    async def respond(self, request):
        if text := os.environ.get("STALL"):
            request.stream.write(text)
            await asyncio.Event().wait()
        return await super().respond(request)


def worker(client):
    agents = [replace(support, model=Stalling())]
    return TemporalAgentWorker(client, agents=agents, heartbeat_interval=timedelta(seconds=1))
