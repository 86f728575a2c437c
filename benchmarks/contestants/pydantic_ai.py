"""Pydantic AI, with its `TemporalDurability` capability."""

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage
from temporalio import workflow
from temporalio.worker import Worker

from benchmarks.contestants.peers import peer_worker
from benchmarks.rig.host import Connect
from benchmarks.rig.script import INSTRUCTIONS, Script, answer, fetch


async def follow_script(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    script = Script.of(messages[0].parts[0].content)
    results = [part.content for item in messages for part in item.parts if part.part_kind == "tool-return"]
    calls = [ToolCallPart("fetch", arguments) for arguments in script.calls(len(results) // script.width)]
    # Given no usage, `FunctionModel` would spend time on estimating it.
    usage = RequestUsage(input_tokens=10, output_tokens=5)
    return ModelResponse(parts=calls or [TextPart(answer(results))], usage=usage)


agent = Agent(
    FunctionModel(follow_script),
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[fetch],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Reader(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=None))).output


async def worker(connect: Connect, queue: str, store: str | None = None) -> Worker:
    return await peer_worker(connect, queue, store, client_plugins=[PydanticAIPlugin()], workflows=[Reader])
