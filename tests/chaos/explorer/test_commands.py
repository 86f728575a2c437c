"""`helikon demo`, `helikon chaos` and pytest, as a user types them."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import sys
import urllib.request
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from helikon_chaos import Kill, during
from helikon_chaos.demo import refund
from helikon_temporal.testing import ScriptedModel, call
from tests.integration.models.dialects import Say
from tests.integration.models.provider import KEY, Provider

pytestmark = pytest.mark.chaos

EXAMPLE = Path(__file__).parents[3] / "examples" / "refund" / "refund_agent.py"
USERS_TEST = """
import pytest, refund_agent

@pytest.mark.chaos
async def test_refund(chaos):
    report = await chaos.explore(refund_agent.buggy, faults=["kill"])
    assert not report.findings, report
"""


@pytest.fixture
def start(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)

    async def start(line):
        program, *arguments = shlex.split(line)
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", {"helikon": "helikon_temporal"}.get(program, program), *arguments),
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "200"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
        )

    return start


@pytest.fixture
def shell(start):
    async def run(line, status=0):
        process = await start(line)
        output = (await process.communicate())[0].decode()
        assert process.returncode == status, output
        return output

    return run


@pytest.fixture
def server(chaos):
    return chaos.lab.stack.address


def command_in(output, start):
    return re.search(rf"{start}.*", output)[0]


async def test_the_demo_resumes_a_killed_run_and_ends_by_finding_the_double_refund(shell):
    output = await shell("helikon demo")

    [victim] = re.findall(r"(worker-\d)  kill -9", output)
    [successor] = re.findall(r"(worker-\d)  email_customer again", output)
    assert victim != successor
    assert "look_up_order 1x, issue_refund 1x, email_customer 2x" in output
    assert re.search(r"> \d+ \| +shop.pay_back\(order\)\n.*killed here", output)
    assert "+   '$59.00 paid back for order 42'" in output


@pytest.mark.chaos_gate
async def test_the_demo_can_ask_a_model_at_a_given_address(shell, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with closing(Provider("chat")) as provider:
        provider.script += [Say(calls=(("a", "look_up_order", '{"order_id": 42}'),)), Say("It cost $59.")]
        output = await shell(f"helikon demo --model small --base-url {provider.url}")

    assert [request.body["model"] for request in provider.received] == ["small"] * 2
    assert all(part in output for part in ("It cost $59.", "look_up_order 2x", "killed here"))


async def test_the_examples_bug_is_found_and_the_printed_command_replays_it(shell, server, tmp_path):
    explore = f"helikon chaos explore refund_agent.py:buggy --stack {server} --tool issue_refund --fault kill"
    output = await shell(f"{explore} --report out", status=1)
    assert "issue_refund is not safe from a kill after refund_agent.py:22" in output
    [section] = json.loads((tmp_path / "out" / "report.json").read_text())["sections"]
    lines = section["data"]["lines"]["issue_refund"]
    assert [line for line, verdicts in lines.items() if verdicts["kill"] == "unsafe"] == [
        "refund_agent.py:22"
    ]

    assert "1 finding in 1 schedule" in await shell(command_in(output, "helikon chaos replay"), status=1)


@pytest.mark.chaos_gate
async def test_the_examples_fix_has_no_findings(shell, server):
    output = await shell(f"helikon chaos explore refund_agent:fixed --stack {server}")
    assert "No findings in 22 schedules at 11 crash points" in output


@pytest.mark.chaos_gate
async def test_pytest_shows_the_whole_finding_and_a_command_that_replays_it(shell, server, tmp_path):
    (tmp_path / "test_refund.py").write_text(USERS_TEST)
    output = await shell(f"pytest --chaos-stack={server}", status=1)
    assert "^^^ the worker is killed here" in output

    assert "1 finding in 1 schedule " in await shell(command_in(output, "pytest test_refund"), status=1)


@pytest.mark.chaos_gate
@pytest.mark.parametrize("program", ["helikon", "pytest"])
async def test_a_replay_can_keep_the_run_up_in_temporals_ui(start, tmp_path, program):
    (tmp_path / "test_refund.py").write_text(USERS_TEST.replace("buggy", "fixed"))
    process = await start(
        "helikon chaos replay refund_agent:fixed kill@turn-0:after --keep --stack=local"
        if program == "helikon"
        else "pytest --chaos-replay=kill@turn-0:after --chaos-keep --chaos-stack=local"
    )
    try:
        output = (await process.stdout.readuntil(b"until Ctrl-C")).decode()
        link = re.search(r"http://127.0.0.1:\d+/namespaces/\S+", output)[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        run = json.load(direct.open(link.replace("/namespaces/", "/api/v1/namespaces/")))
        assert run["workflowExecutionInfo"]["status"].endswith("COMPLETED")
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("source", ["id", pytest.param("file", marks=pytest.mark.chaos_gate)])
async def test_a_real_runs_retried_step_is_explored_with_its_own_turns(
    chaos, shell, server, tmp_path, source
):
    # The scenario's own model would make this call in another turn.
    model = ScriptedModel([call("issue_refund", order_id=42), "Done."])
    real = replace(refund.scenario, agent=partial(refund.make_agent, model=model))
    await chaos.run(real, Kill(during("issue_refund")))
    [(run, _)] = chaos.outcomes[0].evidence.endings.items()
    if source == "file":
        [history] = chaos.outcomes[0].evidence.histories.values()
        # As PowerShell redirects it.
        (tmp_path / (run := "run.json")).write_text(history.to_json(), encoding="utf-16", newline="\r\n")

    line = f"helikon chaos reproduce {refund.__name__}:scenario {run} --address {server} --stack {server}"
    output = await shell(line, status=1)

    assert "1 finding in 14 schedules" in output
    assert "--schedule kill@turn-0-call-0:refund.py:" in output
    assert not (tmp_path / ".helikon").exists()
    if source == "file":
        assert "1 finding in 1 schedule " in await shell(
            command_in(output, "helikon chaos reproduce"), status=1
        )


@pytest.mark.chaos_gate
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("explore refund_agent:open_shop", "must be a helikon_chaos.Scenario, not function"),
        ("replay refund_agent:buggy line-22", "'line-22' is not a schedule"),
        ("reproduce refund_agent:buggy absent.json", "There is no file 'absent.json'"),
        ("reproduce refund_agent:buggy refund_agent.py", "is not a workflow history"),
    ],
)
async def test_bad_arguments_get_one_line(shell, arguments, complaint):
    [line] = (await shell(f"helikon chaos {arguments}", status=1)).splitlines()
    assert complaint in line
