"""What someone who runs pytest sees."""

import json
import shlex
from pathlib import Path

import pytest

from helikon_temporal.dev_server import find_server_binary

pytestmark = pytest.mark.chaos

PASSES = """
async def test_passes(chaos):
    assert (await chaos.run(shop)).result.final_output == "done"
"""


def no_docker(project):
    return {"DOCKER_HOST": f"unix://{project.folder}/no-engine"}


def test_without_docker_a_server_binary_is_enough_even_under_xdist(project):
    project.write("""
        @pytest.mark.parametrize("copy", range(2))
        async def test_passes(chaos, copy):
            assert (await chaos.run(shop)).result.final_output == "done"
    """)
    output = project.pytest("-n2", "--import-mode=importlib", "--chaos-report=out", **no_docker(project))

    assert "2 passed" in output
    assert f"stack: local process ({find_server_binary()}), because no Docker engine answers" in output
    assert len(json.loads((project.folder / "out" / "report.json").read_text())["trials"]) == 2
    assert project.leftovers() == []


def test_with_no_server_at_all_the_message_says_how_to_supply_one(project):
    project.write(PASSES)
    output = project.pytest(PATH=str(project.folder), TEMPORAL_BIN="", **no_docker(project))

    assert "1 error" in output
    assert "There is no Temporal server to test against. Start Docker, or put" in output
    assert "Traceback" not in output


def test_a_failure_shows_the_timeline_and_a_line_that_reruns_it(project, shared_server):
    project.write(PASSES + 'async def test_fails(chaos):\n    await chaos.run(shop, Kill(during("refund")))')
    output = project.pytest(shared_server)

    assert "1 failed, 1 passed" in output
    assert "Kill during refund never fired" in output
    assert "worker-1  turn-0-call-0 (charge): recorded" in output
    line = output.split("To run it again:\n")[1].splitlines()[0].removeprefix("E")
    program, *arguments = shlex.split(line)
    assert program == "pytest"
    assert "1 failed in" in project.pytest(*arguments)


def test_a_skip_or_an_unknown_is_loud_and_fails_the_gate(project, shared_server):
    project.write("""
        from temporalio.service import RPCError, RPCStatusCode

        async def test_network(chaos):
            await chaos.run(shop, Partition(during("charge")))

        async def test_server(chaos):
            await chaos.run(shop, RestartServer(during("charge")))

        async def test_unreadable(chaos, monkeypatch):
            async def refuse(*_):
                raise RPCError("gone", RPCStatusCode.UNAVAILABLE, b"")

            monkeypatch.setattr("helikon_chaos.outcome.fetch_histories", refuse)
            await chaos.run(shop)

        @pytest.mark.chaos_gate
        def test_long():
            pass
    """)
    missing = {"TOXIPROXY_BIN": str(Path(project.folder, "missing"))}

    everyday = project.pytest(shared_server, **missing)
    assert "1 passed, 2 skipped, 1 deselected" in everyday
    assert "G1 unknown: no history could be read" in everyday
    assert "1 skipped. NETWORK FAULTS WERE NOT TESTED" in everyday
    assert "1 skipped. SERVER FAULTS WERE NOT TESTED" in everyday

    gate = project.pytest(shared_server, "--chaos-gate", **missing)
    assert "3 failed, 1 passed" in gate
    assert "The gate accepts no unknown" in gate
    assert "The gate accepts no skip" in gate
