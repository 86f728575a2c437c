"""This library, on its default settings."""

from temporalio.client import Client

from benchmarks.rig.host import Connect
from benchmarks.rig.script import INSTRUCTIONS, Script, answer, fetch
from helikon_temporal import (
    LlmAgent,
    ModelRequest,
    RunConfig,
    TemporalAgentWorker,
    TemporalRunner,
    ToolResult,
    tool,
)
from helikon_temporal.testing import FunctionModel, Step, call

UNLIMITED = RunConfig(max_turns=1_000_000)


def follow_script(request: ModelRequest) -> Step:
    if calls := Script.of(request.items[0].text).calls(request.turn):
        return [call("fetch", **arguments) for arguments in calls]
    return answer(item.text for item in request.items if isinstance(item, ToolResult))


reader = LlmAgent(
    name="reader", instructions=INSTRUCTIONS, model=FunctionModel(follow_script), tools=[tool(fetch)]
)


async def worker(connect: Connect, queue: str) -> TemporalAgentWorker:
    return TemporalAgentWorker(await connect(), task_queue=queue, agents=[reader])


async def run(client: Client, queue: str, run_id: str, prompt: str) -> str:
    runner = TemporalRunner(client, task_queue=queue)
    return (await runner.run(reader, prompt, run_id=run_id, config=UNLIMITED)).final_output
