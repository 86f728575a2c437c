"""A task queue for each release."""

from helikon_temporal import TemporalAgentWorker, TemporalRunner, replay_runs
from tests.integration.upgrades.releases import LARGE_INPUT, finish, release, start_and_pause, until_count


async def test_a_run_stays_on_its_queue_which_then_drains(client, task_queue):
    def side(color):
        queue = f"{task_queue}-{color}"
        worker = TemporalAgentWorker(client, task_queue=queue, agents=[release(color)])
        return worker, TemporalRunner(client, task_queue=queue)

    (blue_worker, blue), (green_worker, green) = side("blue"), side("green")
    running_on_blue = f"TaskQueue = '{blue.task_queue}' AND ExecutionStatus = 'Running'"
    async with green_worker:
        async with blue_worker:
            await start_and_pause(blue, LARGE_INPUT, run_id=task_queue)
            await until_count(client, running_on_blue, 1)
            assert await replay_runs(client, running_on_blue) == 1
            new = await start_and_pause(green)

            # A caller that has switched repeats its request, and gets the run that blue has begun.
            repeated = await green.start("outer", LARGE_INPUT, run_id=task_queue)
            assert await finish(repeated) == "blue(blue blue blue(blue))"

            await until_count(client, running_on_blue, 0)
        assert await finish(new) == "green(green green green(green))"
        assert (await green.attach(task_queue).result()).final_output == "blue(blue blue blue(blue))"
