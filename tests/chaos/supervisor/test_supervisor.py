"""`helikon worker --processes`: a death costs no timeout, and weakens no guarantee."""

import json
import os
import re
import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helikon_temporal import AttemptsExhausted, TemporalRunner, ToolFinished, ToolOutcomeUnknown
from tests.chaos.supervisor.app import converter
from tests.commands import Shell
from tests.support import count_events, events_of, history_of, until, with_converter

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(90)]

APP = Path(__file__).with_name("app.py")


class Fleet:
    def __init__(self, shell, folder, runner):
        self.shell, self.folder, self.runner = shell, folder, runner

    def start(self, processes):
        self.supervisor = self.shell(
            "worker", f"{APP}:worker", "--client", f"{APP}:converter", "--processes", processes
        )
        return self.supervisor

    def starts(self, tool):
        file = self.folder / "starts"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [start for start in map(json.loads, lines) if start["tool"] == tool]

    def serving(self):
        return [int(pid) for pid in re.findall(r"\[(\d+)\] INFO Serving", self.supervisor.err)]


@pytest.fixture
def fleet(client, tmp_path, task_queue):
    with closing(Shell(tmp_path, client, QUEUE=task_queue)) as shell:
        yield Fleet(shell, tmp_path, TemporalRunner(with_converter(client, converter), task_queue=task_queue))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def queue_after_the_first_report_by(pid, history):
    reported = False
    for event in history.events:
        reported |= event.activity_task_completed_event_attributes.identity.startswith(f"{pid}@")
        if reported and (queue := event.workflow_task_scheduled_event_attributes.task_queue.name):
            return queue
    return None


async def test_a_spare_carries_on_a_tool_that_died_as_it_began_and_repeats_nothing_else(fleet, client):
    fleet.start(1)
    result = await fleet.runner.run("shop", "note crash_once")

    first, second = fleet.starts("crash_once")
    assert result.final_output == "noted survived"
    assert (second["key"], second["attempt"]) == (first["key"], 2)
    assert len(fleet.starts("note")) == 1
    assert fleet.serving() == [first["pid"], second["pid"]]
    assert [event.attempt for event in await events_of(fleet.runner.attach(result.run_id), ToolFinished)] == [
        1,
        2,
    ]
    history = await history_of(client, result.run_id)
    assert queue_after_the_first_report_by(second["pid"], history) == fleet.runner.task_queue


async def test_attempts_stay_finite_and_a_single_attempt_stays_single(fleet):
    supervisor = fleet.start(2)
    with pytest.raises(AttemptsExhausted, match="signal 9"):
        await fleet.runner.run("shop", "poison")
    with pytest.raises(ToolOutcomeUnknown):
        await fleet.runner.run("shop", "charge")

    assert [start["attempt"] for start in fleet.starts("poison")] == [1, 2]
    assert len(fleet.starts("charge")) == 1
    assert supervisor.status is None


async def test_a_death_inside_a_workflow_task_does_not_wait_for_its_timeout(fleet, client):
    (fleet.folder / "die-in-workflow-task").touch()
    await fleet.start(2).prints("Serving", 2)
    result = await fleet.runner.run("shop", "note")

    history = await history_of(client, result.run_id)
    assert count_events(history, "WORKFLOW_TASK_FAILED") == 1


async def test_the_supervisors_death_leaves_no_orphan_and_loses_no_run(fleet):
    supervisor = fleet.start(1)
    handle = await fleet.runner.start("shop", "wait note")
    await until(lambda: fleet.starts("wait"))
    orphans = psutil.Process(supervisor.process.pid).children()

    supervisor.process.kill()
    await until(lambda: "Running steps have" in supervisor.err)  # An orphan writes this, after the death.
    (fleet.folder / "finish").touch()
    await until(lambda: all(map(is_gone, orphans)))
    fleet.start(1)

    assert len(orphans) == 2
    assert (await handle.result()).final_output == "waited noted"
    assert len(fleet.starts("wait")) == 1


async def test_it_backs_off_and_gives_up_when_no_worker_can_start(fleet):
    (fleet.folder / "cannot-start").touch()
    supervisor = await fleet.start(2)

    assert supervisor.status == 1
    assert "the database is down" in supervisor.err
    assert sorted(set(re.findall(r"Trying again in ([\d.]+) s", supervisor.err))) == ["0.25", "0.5", "1"]
    assert supervisor.err.splitlines()[-1].startswith(
        "helikon: Giving up: workers failed at start-up 4 times"
    )
    with pytest.raises(ProcessLookupError):
        os.killpg(supervisor.process.pid, 0)


async def test_a_replacement_that_cannot_start_does_not_end_the_others(fleet):
    supervisor = fleet.start(2)
    await supervisor.prints("Serving", 2)
    await fleet.runner.run("shop", "note")
    healthy = fleet.starts("note")[0]["pid"]
    (fleet.folder / "cannot-start").touch()
    os.kill(next(pid for pid in fleet.serving() if pid != healthy), signal.SIGKILL)
    await supervisor.prints("Trying again in 2 s")

    assert (await fleet.runner.run("shop", "note")).final_output == "noted"


async def test_a_second_ctrl_c_ends_workers_that_do_not_stop(fleet, client):
    supervisor = fleet.start(1)
    handle = await fleet.runner.start("shop", "wait")
    await until(lambda: fleet.starts("wait"))
    frozen = psutil.Process(fleet.starts("wait")[0]["pid"])
    [spare] = set(psutil.Process(supervisor.process.pid).children()) - {frozen}
    frozen.suspend()

    supervisor.process.send_signal(signal.SIGINT)
    await until(lambda: is_gone(spare))
    supervisor.process.send_signal(signal.SIGINT)

    assert (await supervisor).status == 1
    assert f"Worker {frozen.pid} was ended by signal 9" in supervisor.err.splitlines()[-1]
    assert is_gone(frozen)
    await client.get_workflow_handle(handle.run_id).terminate()
