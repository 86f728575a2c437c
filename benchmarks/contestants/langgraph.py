"""LangGraph, with Temporal's plugin for it. Messages are plain dicts, and a tool gets only its own call."""

import operator
from datetime import timedelta
from typing import Annotated, Any

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
from temporalio import workflow
from temporalio.langgraph import LangGraphPlugin, graph
from temporalio.worker import Worker
from typing_extensions import TypedDict

from benchmarks.contestants.peers import peer_worker
from benchmarks.rig.host import Connect
from benchmarks.rig.script import INSTRUCTIONS, Script, answer, fetch

IN_AN_ACTIVITY = {"execute_in": "activity", "start_to_close_timeout": timedelta(minutes=1)}


class State(TypedDict):
    messages: Annotated[list[dict[str, Any]], operator.add]


async def call_model(state: State) -> State:
    script = Script.of(state["messages"][1]["content"])
    results = [message["content"] for message in state["messages"] if message["role"] == "tool"]
    calls = script.calls(len(results) // script.width)
    return {"messages": [{"role": "assistant", "content": "" if calls else answer(results), "calls": calls}]}


async def call_tool(arguments: dict[str, Any]) -> State:
    return {"messages": [{"role": "tool", "content": await fetch(**arguments)}]}


async def route(state: State) -> list[Send] | str:
    return [Send("tool", arguments) for arguments in state["messages"][-1]["calls"]] or END


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, prompt: str) -> str:
        messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": prompt}]
        state = await graph("reader").compile().ainvoke({"messages": messages}, {"recursion_limit": 1_000})
        return state["messages"][-1]["content"]


async def worker(connect: Connect, queue: str, store: str | None = None) -> Worker:
    reader = StateGraph(State)
    reader.add_node("model", call_model, metadata=dict(IN_AN_ACTIVITY))
    reader.add_node("tool", call_tool, metadata=dict(IN_AN_ACTIVITY))
    reader.add_edge(START, "model")
    reader.add_conditional_edges("model", route)
    reader.add_edge("tool", "model")
    plugin = LangGraphPlugin(graphs={"reader": reader})
    return await peer_worker(connect, queue, store, plugins=[plugin], workflows=[Reader])
