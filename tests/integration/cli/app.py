"""An application for `helikon worker`. It leaves files in the current folder to show what it did."""

import asyncio
import os
from pathlib import Path

from temporalio.client import Client

from helikon_temporal import LlmAgent, TemporalAgentWorker, tool
from helikon_temporal.testing import ScriptedModel, call


@tool
async def work() -> str:
    """Go on until told to finish."""
    with Path("starts").open("a") as starts:
        starts.write("start\n")
    while not Path("finish").exists():
        await asyncio.sleep(0.02)
    return "worked"


agent = LlmAgent(name="shop", model=ScriptedModel([call("work"), "Done"]), tools=[work])


def plain(client):
    return TemporalAgentWorker(client, agents=[agent], task_queue=os.environ["QUEUE"])


async def with_its_own_client():
    return plain(await Client.connect(os.environ["TEMPORAL_ADDRESS"]))


async def with_resources(client):
    try:
        yield plain(client)
    finally:
        Path("closed").touch()


def broken(client):
    return os.environ["NOT_SET_ANYWHERE"]
