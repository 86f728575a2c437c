"""What `helikon demo` does and prints."""

import asyncio
import textwrap
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import typer

from helikon_chaos.demo import refund
from helikon_chaos.errors import ChaosError
from helikon_chaos.explore.explorer import Explorer
from helikon_chaos.explore.settings import Settings
from helikon_chaos.explore.terminal import show
from helikon_chaos.faults import Kill
from helikon_chaos.lab import Lab
from helikon_chaos.points import Point, during
from helikon_chaos.record import Entry, Kind
from helikon_chaos.scenario import Scenario
from helikon_chaos.trial import Trial
from helikon_temporal import LlmAgent, Model, ModelCallFailed, RunResult
from helikon_temporal.cli.failures import explain
from helikon_temporal.cli.terminal import one_line, say
from helikon_temporal.dev_server import dev_server
from helikon_temporal.durable import names

_PATIENCE = timedelta(minutes=10)


async def tour(model: str | None, base_url: str | None) -> None:
    scenario, moment = refund.scenario, during("email_customer")
    if model:
        _real_model(model, base_url)  # a missing key or extra is better met here than in a worker
        # Nothing says which tools a real model will call.
        scenario, moment = (
            replace(scenario, agent=partial(_agent_on, model, base_url)),
            during(names.INVOKE_TOOL),
        )
    _heading(f'1. Two workers serve an agent. It is asked to "{scenario.input}", and one is killed.')
    async with dev_server() as client:
        with Lab(client.service_client.config.target_host) as lab:
            await _survive_a_kill(lab, scenario, moment)
            scripted = " (with a scripted model)" * bool(model)
            say()
            _heading(
                f"2. What if it dies elsewhere? Kill and freeze it at each line of issue_refund{scripted}."
            )
            await _find_the_bug(lab)


async def _survive_a_kill(lab: Lab, scenario: Scenario, moment: Point) -> None:
    async with lab.trial(scenario, Kill(moment), workers=2, supervised=False, patience=_PATIENCE) as trial:
        run_id = (await trial.start()).run_id
        await _narrate(trial, run_id)
        if isinstance(ending := trial.endings[run_id], ModelCallFailed):
            raise ending
        if trial.unfired:
            raise ChaosError("The model called no tool, so there was none to kill a worker in")
        runs = Counter(_name(entry) for entry in trial.record.read(Kind.BEGAN))
        assert ending is not None
        answer = ending.final_output if isinstance(ending, RunResult) else f"none. {explain(ending)}"
        say(f"\n   Answer:   {one_line(answer)}")
        say(
            f"   Ran:      {', '.join(f'{name} {times}x' for name, times in runs.items() if name != 'model')}"
        )
        say(f"   Effects:  {', '.join(await trial.observe()) or 'none'}")


async def _narrate(trial: Trial, run_id: str) -> None:
    [start] = trial.record.read(Kind.RUN_STARTED)
    pids = {worker.name: worker.process.pid for worker in trial.fleet.workers}
    told, ended = 0, False
    while not ended:
        await asyncio.sleep(0.02)
        ended = trial.endings[run_id] is not None
        for entry in trial.record.since(told):
            told += 1
            lead = f"   {entry.at - start.at:4.1f} s  {entry.who}  "
            if entry.kind == Kind.FAULT:
                typer.secho(f"{lead}kill -9 {pids[entry.who]}, in the middle of that tool", fg="red")
            elif entry.kind == Kind.BEGAN and entry.step and entry.step.attempt > 1:
                typer.secho(
                    f"{lead}{_name(entry)} again: resumed here, under the same idempotency key", fg="green"
                )
            elif entry.kind == Kind.BEGAN:
                say(lead + _name(entry))


async def _find_the_bug(lab: Lab) -> None:
    report = await Explorer(lab, refund.scenario, Settings(tools=["issue_refund"])).explore()
    if not report.findings:
        raise ChaosError(f"The explorer missed the bug.\n{report}")
    for finding in report.findings:
        show(textwrap.indent(str(finding), "   "))
    say(f"\n   {report.summary}. The fix: shop.pay_back(order, key=ctx.idempotency_key)")
    say(f"   To see it again: helikon chaos replay {refund.__name__}:scenario {report.findings[0].schedule}")


def _name(call: Entry) -> str:
    return (call.step and call.step.tool) or "model"


def _heading(text: str) -> None:
    typer.secho(f"{text}\n", bold=True)


def _real_model(name: str, base_url: str | None) -> Model:
    from helikon_temporal.models.openai import OpenAIChatModel

    return OpenAIChatModel(name, base_url=base_url, settings={"max_completion_tokens": 1024})


def _agent_on(model: str, base_url: str | None, world: Path) -> LlmAgent:
    return refund.make_agent(world, _real_model(model, base_url))
