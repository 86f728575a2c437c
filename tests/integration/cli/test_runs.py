"""Starting, showing, deciding and cancelling runs from the command line."""

import asyncio
import json
import re
import shlex

import pytest

from helikon_temporal import LlmAgent, RunCancelled, RunConfig, TemporalRunner, ToolFinished, tool
from helikon_temporal.testing import FunctionModel, ScriptedModel, call
from tests.commands import assert_refused
from tests.support import SECOND, events_of, until

ESCAPES = "\x1b]52;c;aGk=\x07\x9b2J\r\u202e"


@tool
async def lookup(order: int) -> str:
    """Find an order."""
    return f"order {order} has shipped " + "x" * 600


@tool(needs_approval=True)
async def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


@tool
async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()


def agent(*steps, name="shop", tools=(lookup, refund, hang)):
    return LlmAgent(name=name, model=ScriptedModel(steps), tools=tools)


def records(command):
    return [json.loads(line) for line in command.out.splitlines()]


async def test_run_prints_the_transcript_with_attempts_durations_and_tokens(helikon, serve, task_queue):
    await serve(agent(call("lookup", order=7), "It has\nshipped."))
    ran = await helikon("run", "shop", "Where is it?", "--task-queue", task_queue, "--run-id", task_queue)
    shown, whole = await asyncio.gather(
        helikon("runs", "show", task_queue), helikon("runs", "show", task_queue, "--full")
    )

    assert (ran.status, ran.err) == (0, "")
    assert shown.out == ran.out
    assert re.sub(r"[\d.]+ m?s\b|call_\w+", "*", ran.out).splitlines()[1:] == [
        "user to shop",
        "    Where is it?",
        "shop, turn 0  [attempt 1, *, 10 tokens in, 5 out]",
        '  calls lookup (*) {"order": 7}',
        "tool lookup (*): ok  [attempt 1, *]",
        f"    order 7 has shipped {'x' * 480}... (620 characters; --full shows all)",
        "shop, turn 1  [attempt 1, *, 10 tokens in, 5 out]",
        "    It has",
        "    shipped.",
        "completed  [*, model calls: 2, 20 tokens in, 10 out]",
    ]
    assert "x" * 600 in whole.out


async def test_run_gives_the_seed_and_standard_input_to_the_agent_and_prints_json(helikon, serve, task_queue):
    seeds = []
    await serve(
        LlmAgent(name="echo", model=FunctionModel(lambda request: request.items[0].text)),
        ctx_factory=seeds.append,
    )
    typed = "\ufeffZoë\r\nagain\r\n".encode()
    ran = await helikon(
        "run", "echo", "-", "--seed", '{"a": 1}', "--json", "--task-queue", task_queue, stdin=typed
    )

    assert [record["event"] for record in records(ran)] == ["RunStarted", "ModelResponded", "RunCompleted"]
    assert records(ran)[-1]["text"] == "Zoë\nagain"
    assert isinstance(records(ran)[1]["duration"], float)
    assert seeds[0] == {"a": 1}


async def test_text_is_shown_while_it_is_written_and_only_once(helikon, serve, task_queue):
    go_on = asyncio.Event()

    async def write(request):
        request.stream.write("First words,")
        await go_on.wait()
        return "First words, and the rest."

    await serve(LlmAgent(name="slow", model=FunctionModel(write)))
    running = helikon("run", "slow", "Go", "--stream", "--task-queue", task_queue)
    await running.prints("First words,")
    go_on.set()

    assert (await running).out.count("    First words, and the rest.\n") == 1


async def test_a_failed_run_is_one_line_and_a_status(helikon, serve, task_queue):
    await serve(agent(call("lookup", order=1), "never"))
    ran = await helikon("run", "shop", "Go", "--max-turns", 1, "--json", "--task-queue", task_queue)

    assert_refused(ran, "MaxTurnsExceeded")
    assert records(ran)[-1]["error"]["type"] == "MaxTurnsExceeded"
    assert records(ran)[-1]["error"]["usage"]["requests"] == 1


async def test_no_text_commands_the_terminal_or_passes_for_a_line_of_ours(helikon, serve, task_queue):
    forged = f"{ESCAPES}\ncompleted  [forged]"
    runner = await serve(agent(call(forged, **{forged: forged}), forged))
    run_id = f"{task_queue}{forged}"
    await runner.run("shop", forged, run_id=run_id)
    await until(lambda: listed(runner.client, task_queue))
    commands = await asyncio.gather(
        helikon("runs", "show", run_id),
        helikon("runs", "show", run_id, "--json"),
        helikon("runs", "list", "--task-queue", task_queue),
        helikon("runs", "show", f"no {forged}"),
    )

    for command in commands:
        printed = command.out + command.err
        assert "forged" in printed
        assert printed.replace("\n", "").isprintable()
        assert "\ncompleted  [forged]" not in printed
    assert records(commands[1])[-1]["text"] == forged


async def listed(client, task_queue):
    return [run async for run in client.list_workflows() if run.task_queue == task_queue]


async def test_a_task_queue_stays_a_name_in_queries(helikon, client, task_queue):
    queues = [task_queue, f"{task_queue}' OR TaskQueue = '{task_queue}"]
    handles = [await TemporalRunner(client, task_queue=queue).start("shop", "Go") for queue in queues]
    await until(lambda: listed(client, queues[-1]))
    lists = await asyncio.gather(
        *(helikon("runs", "list", "--json", "--status", "running", "--task-queue", queue) for queue in queues)
    )
    for handle in handles:
        await client.get_workflow_handle(handle.run_id).terminate()

    assert [[run["run_id"] for run in records(found)] for found in lists] == [[h.run_id] for h in handles]
    assert_refused(await helikon("replay", "--task-queue", "a\\"), "cannot search")


async def test_a_run_that_rolled_over_is_listed_once(helikon, serve, task_queue):
    runner = await serve(agent(call("lookup", order=1), call("lookup", order=2), "Done"))
    await runner.run("shop", "Go", config=RunConfig(rollover_turns=1))

    async def all_are_listed_as_closed():
        runs = await listed(runner.client, task_queue)
        return len(runs) > 1 and all(run.close_time for run in runs) and runs[0].status.name == "COMPLETED"

    await until(all_are_listed_as_closed)
    found = await helikon("runs", "list", "--task-queue", task_queue)

    assert [line.split()[1] for line in found.out.splitlines()] == ["STATUS", "completed"]


async def test_the_printed_command_approves_a_nested_agents_call_and_deny_gives_its_reason(
    helikon, serve, task_queue
):
    clerk = agent([call("refund", order=1), call("refund", order=2)], "Handled", name="clerk")
    runner = await serve(agent(call("clerk", input="Refund both"), "Done", tools=[clerk.as_tool()]))
    handle = await runner.start("shop", "Go", run_id=f"-{task_queue} it's")

    async def both_wait():
        return len(await handle.pending_approvals()) == 2

    await until(both_wait)
    shown = await helikon("runs", "show", "--namespace=default", "--", handle.run_id)
    offered = dict(
        re.findall(r'needs approval: {"order": (\d)}.*?to allow it: helikon ([^\n]*)', shown.out, re.S)
    )
    denial = shlex.split(offered["2"])[1:]
    await asyncio.gather(
        helikon(*shlex.split(offered["1"])), helikon("deny", "--reason", "Too late", *denial)
    )

    results = {event.call.arguments: event.result.text for event in await events_of(handle, ToolFinished)}
    assert "still running" in shown.out
    assert offered["1"].startswith("approve --namespace=default ")
    assert results['{"order": 1}'] == "refunded 1"
    assert "Too late" in results['{"order": 2}']
    assert_refused(await helikon("approve", *denial), "already denied")


async def test_ctrl_c_leaves_the_run_going_and_cancel_stops_it(helikon, serve, task_queue):
    runner = await serve(agent([call("lookup", order=1), call("hang")], "never"), heartbeat_interval=SECOND)
    running = helikon("run", "shop", "Go", "--task-queue", task_queue, "--run-id", task_queue)
    await running.prints("tool lookup")
    running.press_ctrl_c()
    handle = runner.attach(task_queue)

    assert (await running).status == 130
    assert f"helikon runs cancel {task_queue}" in running.err
    assert "turn-0-call-1 (invoke_tool) on " in (await helikon("runs", "show", task_queue)).out
    assert (await helikon("runs", "cancel", task_queue)).status == 0
    with pytest.raises(RunCancelled):
        await handle.result()


async def test_detach_prints_only_the_id(helikon, serve, task_queue):
    runner = await serve(agent("Hello"))
    started = await helikon("run", "shop", "Go", "--detach", "--task-queue", task_queue)

    assert (await runner.attach(started.out.strip()).result()).final_output == "Hello"
