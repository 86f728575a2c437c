"""No process, container or folder outlives a test, however the test ends."""

import os
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from helikon_temporal.testing import call
from tests.chaos.shop import blocks_until, only, shop, write

pytestmark = pytest.mark.chaos

HANGS_WITH_A_FROZEN_WORKER = """
async def test_hangs(chaos):
    async with chaos.trial(shop) as trial:
        trap = trial.trap(during("charge"))
        await trial.start()
        (await trap).worker.freeze()
        pathlib.Path("address").write_text(chaos.lab.stack.address)
        pathlib.Path("frozen").touch()
        await asyncio.Event().wait()
"""


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        (signal.SIGKILL, ["--chaos-stack=auto"]),
        (signal.SIGINT, ["--chaos-stack=local"]),
        pytest.param(signal.SIGKILL, ["--chaos-stack=local"], marks=pytest.mark.chaos_gate),
        pytest.param(signal.SIGINT, ["--chaos-stack=auto", "-n1"], marks=pytest.mark.chaos_gate),
    ],
    ids=["SIGKILL", "Ctrl-C", "SIGKILL without Docker", "Ctrl-C under xdist"],
)
def test_nothing_is_left_when_pytest_is_stopped(project, ending, options):
    project.write(HANGS_WITH_A_FROZEN_WORKER)
    process = project.start(*options)
    blocks_until(lambda: (project.folder / "frozen").exists() or process.poll() is not None)
    assert len(project.processes()) >= 4, process.communicate()[0]

    os.killpg(process.pid, ending)  # as a terminal does; the project's pytest leads a session of its own
    process.wait()

    blocks_until(lambda: not project.leftovers())
    host, port = (project.folder / "address").read_text().split(":")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, port))


def test_a_bug_in_workflow_code_fails_the_test_with_its_traceback(project, shared_server):
    project.write("""
        from helikon_temporal.driver import Driver

        class Bug(Instrument):
            def prepare(self, probe):
                Driver.apply = lambda *_: 1 / 0

        class BugInAnInterceptor(Instrument):
            def interceptors(self):
                from temporalio import worker

                class Inbound(worker.WorkflowInboundInterceptor):
                    async def execute_workflow(self, input):
                        return {}["missing"]

                class Buggy(worker.Interceptor):
                    def workflow_interceptor_class(self, input):
                        return Inbound

                return [Buggy()]

        @pytest.mark.parametrize("bug", [Bug(), BugInAnInterceptor()])
        async def test_bug(chaos, bug):
            await chaos.run(shop, instruments=[bug])
    """)
    output = project.pytest(shared_server)

    assert "2 failed" in output
    assert "ZeroDivisionError" in output
    assert "KeyError: 'missing'" in output
    assert "still going" not in output
    assert project.leftovers() == []


async def test_what_a_tool_started_dies_with_its_worker(chaos):
    def spawning(world):
        def spawn() -> str:
            """Leave a process behind."""
            write(world, subprocess.Popen(["sleep", "600"]).pid)
            return "spawned"

        return spawn

    outcome = await chaos.run(shop(call("spawn"), tools=only(spawning)))

    [pid] = map(int, outcome.observed)
    with suppress(psutil.NoSuchProcess):
        blocks_until(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
