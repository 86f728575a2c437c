"""A single-attempt tool is given up for unknown only if a worker received it."""

from helikon_temporal import LlmAgent, TemporalAgentWorker, TemporalRunner, tool
from helikon_temporal.testing import ScriptedModel, call
from tests.integration.undelivered import Undelivered
from tests.support import SECOND, count_events, history_of


async def test_a_call_that_was_lost_on_its_way_runs_once_and_not_again_when_it_turns_up(client, task_queue):
    starts, undelivered = [], Undelivered()
    charge = tool(lambda: starts.append("charge"), name="charge", max_attempts=1)
    agent = LlmAgent(name="a", model=ScriptedModel([call("charge"), "done"]), tools=[charge])

    async with TemporalAgentWorker(
        undelivered.on(client), task_queue=task_queue, agents=[agent], heartbeat_interval=2 * SECOND
    ):
        with undelivered:
            result = await TemporalRunner(client, task_queue=task_queue).run(agent, "go")

    assert count_events(await history_of(client, result.run_id), "ACTIVITY_TASK_TIMED_OUT") == 1
    assert (result.final_output, starts) == ("done", ["charge"])
