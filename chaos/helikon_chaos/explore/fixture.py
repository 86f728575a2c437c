"""`chaos.explore` and `chaos.replay`: the explorer, with pytest's options, terminal and report."""

import warnings
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from helikon_chaos.explore import page
from helikon_chaos.explore.explorer import Explorer
from helikon_chaos.explore.memory import Memory
from helikon_chaos.explore.progress import now_and_then
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import Schedule
from helikon_chaos.explore.settings import Settings
from helikon_chaos.scenario import Scenario

if TYPE_CHECKING:
    from helikon_chaos.fixture import Chaos

__tracebackhide__ = True


async def explore(chaos: "Chaos", scenario: Scenario, **options: Any) -> Report:
    if schedule := chaos.request.config.getoption("chaos_replay"):
        return await replay(chaos, scenario, schedule, **options)
    return _published(chaos, await _explorer(chaos, scenario, options).explore())


async def replay(chaos: "Chaos", scenario: Scenario, schedule: Schedule | str, **options: Any) -> Report:
    report = await _explorer(chaos, scenario, options).replay(schedule)
    if chaos.lab.stack.ui_url:
        _write(chaos.request.config, f"{schedule}: {page.link_to_run(chaos.lab.stack, report)}")
    return _published(chaos, report)


def _explorer(chaos: "Chaos", scenario: Scenario, options: dict[str, Any]) -> Explorer:
    config, test = chaos.request.config, chaos.request.node.nodeid
    if not isinstance(scenario, Scenario):
        raise TypeError(f"What is explored is a Scenario, not {type(scenario).__name__}")
    return Explorer(
        chaos.lab,
        scenario,
        Settings(**{"seed": chaos.seed, **options}),
        memory=Memory(config.rootpath, test, scenario),
        on_progress=now_and_then(partial(_write, config)),
        replay_command=f"{chaos.rerun} --chaos-replay=",
    )


def _published(chaos: "Chaos", report: Report) -> Report:
    if chaos.report:
        page.add_to(chaos.report, chaos.request.node.nodeid, report)
    if report.findings:  # pytest would cut an assertion's message short
        chaos.request.node.add_report_section("call", "findings", str(report))
    elif report.caveats:  # a passing test shows nothing else
        warnings.warn(str(report), stacklevel=4)
    return report


def _write(config: pytest.Config, line: str) -> None:
    plugins = config.pluginmanager
    terminal, capture = plugins.get_plugin("terminalreporter"), plugins.get_plugin("capturemanager")
    if terminal:
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            terminal.write(f"\n{line} ", flush=True)
