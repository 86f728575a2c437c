"""`helikon worker`."""

import signal
from pathlib import Path

import pytest

from helikon_temporal import LlmAgent, TemporalRunner, ToolFinished
from helikon_temporal.testing import ScriptedModel
from tests.commands import assert_refused
from tests.support import events_of, until

APP = Path(__file__).with_name("app.py")


@pytest.fixture
def runner(client, task_queue):
    return TemporalRunner(client, task_queue=task_queue)


@pytest.mark.parametrize(
    ("target", "options", "ctrl_c"),
    [
        ("agent", [], False),
        ("with_its_own_client", [], True),
        ("with_resources", ["--processes", 1], False),
        ("plain", ["--processes", 2], True),
    ],
)
async def test_a_stopped_worker_finishes_its_tool_takes_no_more_and_exits_with_0(
    helikon, runner, serve, tmp_path, target, options, ctrl_c
):
    worker = helikon("worker", f"{APP}:{target}", "--task-queue", runner.task_queue, *options)
    serving = options[-1] if options else 1
    await worker.prints("Serving", serving)
    handle = await runner.start("shop", "Go")
    await until((tmp_path / "starts").exists)

    worker.press_ctrl_c() if ctrl_c else worker.process.terminate()
    await worker.prints("Stopping", serving)
    (tmp_path / "finish").touch()
    assert (await worker).status == 0, worker.err
    await serve(LlmAgent(name="shop", model=ScriptedModel(["never", "Another worker answered"])))

    assert (await handle.result()).final_output == "Another worker answered"
    assert [event.result.text for event in await events_of(handle, ToolFinished)] == ["worked"]
    assert (tmp_path / "starts").read_text() == "start\n"
    assert (tmp_path / "closed").exists() == (target == "with_resources")


async def test_a_second_ctrl_c_does_not_wait(helikon, runner, tmp_path):
    worker = helikon("worker", f"{APP}:plain")
    handle = await runner.start("shop", "Go")
    await until((tmp_path / "starts").exists)
    worker.press_ctrl_c()
    await worker.prints("Stopping")
    worker.press_ctrl_c()

    assert (await worker).status == -signal.SIGINT
    await runner.client.get_workflow_handle(handle.run_id).terminate()


async def test_a_worker_that_cannot_start_says_why(helikon):
    mistakes = {
        "app.py:": helikon("worker", f"{APP}:broken"),
        "must give an agent": helikon("worker", "os:sep"),
        "--task-queue cannot apply": helikon("worker", f"{APP}:plain", "--task-queue", "other"),
        "makes its own connection": helikon("worker", f"{APP}:with_its_own_client", "--namespace", "other"),
        "nowhere": helikon("worker", f"{APP}:plain", "--namespace", "nowhere"),
    }
    for cause, command in mistakes.items():
        assert_refused(await command, cause)
