"""The OpenAI Agents SDK, with Temporal's plugin for it."""

import json
from datetime import timedelta
from typing import Any

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage
from openai.types.responses import ResponseFunctionToolCall
from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.testing import ResponseBuilders, TestModelProvider
from temporalio.openai_agents.workflow import activity_as_tool
from temporalio.worker import Worker

from benchmarks.contestants.peers import peer_worker
from benchmarks.rig.host import Connect
from benchmarks.rig.script import INSTRUCTIONS, Script, answer, fetch

TIMEOUT = timedelta(minutes=1)


class ScriptedModel(Model):
    async def get_response(self, system_instructions: Any, input: Any, *_: Any, **__: Any) -> ModelResponse:
        script = Script.of(next(iter(input[0]["content"]))["text"])
        results = [item["output"] for item in input if item.get("type") == "function_call_output"]
        calls = [
            ResponseFunctionToolCall(
                type="function_call", name="fetch", call_id=arguments["page"], arguments=json.dumps(arguments)
            )
            for arguments in script.calls(len(results) // script.width)
        ]
        output = calls or [ResponseBuilders.response_output_message(answer(results))]
        return ModelResponse(output=output, usage=Usage(), response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


fetch_activity = activity.defn(fetch)
agent = Agent(
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[activity_as_tool(fetch_activity, start_to_close_timeout=TIMEOUT)],
)


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, prompt: str) -> str:
        # A plain string reaches the model's activity as an iterator that raises (plugin 1.1, openai 3.77).
        task = [{"role": "user", "content": [{"type": "input_text", "text": prompt}]}]
        result = await Runner.run(agent, task, max_turns=1_000, run_config=RunConfig(tracing_disabled=True))
        return result.final_output


async def worker(connect: Connect, queue: str, store: str | None = None) -> Worker:
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT),
        model_provider=TestModelProvider(ScriptedModel()),
        add_temporal_spans=False,
    )
    return await peer_worker(
        connect, queue, store, client_plugins=[plugin], workflows=[Reader], activities=[fetch_activity]
    )
