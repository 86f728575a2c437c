"""Where the explorer looks, and what it refuses to conclude."""

import asyncio
import hashlib
import linecache
import shutil
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from helikon_chaos import ChaosError, NotDeterministic
from helikon_chaos.explore.explorer import Explorer
from helikon_chaos.explore.settings import Settings
from helikon_temporal import RunContext, tool
from helikon_temporal.testing import call
from tests.chaos.explorer import gallery
from tests.chaos.explorer.specimens import Files, agent_of, files, on_files, scenario_of

pytestmark = pytest.mark.chaos

APPENDS = scenario_of(gallery.appends, Files())
BROKEN = tool(lambda: 1 / 0, name="pay", description="Pay.")
KILLS = {"faults": ["kill"]}


def append(file, text):
    with file.open("a", buffering=1) as opened:
        opened.write(text)


def lines_of(points):
    return [(linecache.getline(*p.line).strip(), p.point.visit) if p.line else p.point.place for p in points]


async def test_points_are_in_helpers_tasks_and_threads_but_not_libraries_and_loops_are_sampled(chaos):
    def agent(world):
        def in_a_thread():
            shutil.copy(__file__, world / ".copy")

        async def in_a_task():
            await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(1), in_a_thread)

        @tool
        async def work():
            """Work."""
            await asyncio.create_task(in_a_task())
            for _ in range(1000):
                (world / "done").write_text("yes")

        return agent_of(work)

    report = await chaos.explore(on_files(agent), **KILLS)

    loop, body = "for _ in range(1000):", '(world / "done").write_text("yes")'
    assert lines_of(report.points) == [
        *("before", "after", "before"),
        ("await asyncio.create_task(in_a_task())", 1),
        ("await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(1), in_a_thread)", 1),
        ('shutil.copy(__file__, world / ".copy")', 1),
        *[(loop, 1), (body, 1), (loop, 2), (body, 2), (body, 1000), (loop, 1001)],
        *("after", "before", "after"),
    ]
    assert list(report.tried.values()) == [True] * len(report.points)
    assert [linecache.getline(*line).strip() for line in report.points[6].callers] == [
        "await asyncio.create_task(in_a_task())"
    ]


async def test_a_bug_in_one_of_many_calls_of_a_helper_is_laid_at_that_call(chaos):
    def agent(world):
        def write(name, mode):
            with (world / name).open(mode) as file:
                file.write("paid")

        @tool
        def work():
            """Work."""
            write("a", "w")
            write("ledger", "a")
            write("c", "w")

        return agent_of(work)

    report = await chaos.explore(on_files(agent), tools=["work"], **KILLS)

    [finding] = report.findings
    [caller] = finding.callers
    assert f'test_exploring.py:{caller.number}: write("ledger", "a")' in finding.source
    assert "killed here (on leaving the block)" in finding.source
    assert [p.point.visit for p in report.points if p.line == finding.line] == [1, 2, 3, 4, 5, 6]


async def test_among_parallel_calls_only_the_buggy_tool_is_accused_and_once(chaos):
    def agent(world):
        @tool
        def charge(order: str):
            """Charge."""
            append(world / "ledger", order)

        @tool(max_attempts=1)
        async def ship():
            """Ship."""
            (world / "parcel").write_text("sent")

        calls = [call("charge", order="a"), call("ship"), call("charge", order="b")]
        return agent_of(charge, ship, script=[calls, "done"])

    report = await chaos.explore(on_files(agent), tools=["charge", "ship"], **KILLS)

    [finding] = report.findings
    assert finding.tool == "charge"
    assert linecache.getline(*finding.line).strip().startswith("with file.open(")  # closing writes it
    assert {s.crashes[0].point.step for s in finding.schedules} == {"turn-0-call-0", "turn-0-call-2"}


@pytest.mark.chaos_gate
async def test_parallel_calls_that_wait_for_each_other_run_together(chaos):
    def agent(world):
        @tool
        def meet(me: str, other: str):
            """Meet."""
            (world / me).write_text("here")
            subprocess.run(["sh", "-c", f"until [ -s {other} ]; do sleep 0.02; done"], cwd=world)

        return agent_of(
            meet, script=[[call("meet", me="a", other="b"), call("meet", me="b", other="a")], "done"]
        )

    report = await chaos.explore(on_files(agent), tools=["meet"])

    assert not report.findings, report
    assert len(report.tried) == 16


async def test_work_that_lives_only_in_the_workers_memory_is_one_finding(chaos):
    def agent(world):
        basket = []
        add = tool(lambda: basket.append("book"), name="add", description="Add.")
        buy = tool(lambda: (world / "order").write_text(str(basket)), name="buy", description="Buy.")
        return agent_of(add, buy)

    [finding] = (await chaos.explore(on_files(agent), **KILLS)).findings

    assert (finding.expected, finding.observed) == ({"order": "['book']"}, {"order": "[]"})
    assert "kill@turn-1:before" in map(str, finding.schedules)


@pytest.mark.chaos_gate
async def test_a_retry_that_never_returns_is_a_finding(chaos):
    def agent(world):
        @tool
        def work():
            """Work."""
            time.sleep(3600 * (world / "lock").exists())
            (world / "lock").write_text("held")

        return agent_of(work)

    report = await chaos.explore(on_files(agent), tools=["work"], patience=timedelta(seconds=2), **KILLS)

    [finding] = report.findings
    assert "never ended: work did not return" in str(finding)


async def test_a_bug_that_needs_two_faults_is_found_from_a_seed_and_shrunk(chaos):
    def agent(world):
        @tool
        def charge(ctx: RunContext):
            """The third attempt goes to another provider."""
            (world / ("backup" if ctx.attempt >= 3 else "usual")).write_text("paid")

        return agent_of(charge)

    options = {"tools": ["charge"], "random_schedules": 3, "max_faults": 4, "seed": 1, **KILLS}
    [finding] = (await chaos.explore(on_files(agent), **options)).findings

    assert len(finding.schedule) == 2
    assert "backup" in finding.observed
    assert "following 1 other fault" in finding.summary


async def test_what_failed_is_tried_first_next_time_and_a_budget_says_what_was_left(chaos):
    scenario = scenario_of(gallery.marks_before_doing, Files())
    [finding] = (await chaos.explore(scenario, tools=["marks_before_doing"], **KILLS)).findings

    def slowly_at_the_first_failure(world):
        if not (seen := files(world)) and not slept:
            slept.append(time.sleep(max(0, end_of_budget - time.monotonic())))
        return seen

    # The budget has to outlast the fault-free runs, however slow the machine is.
    budget, slept = 3 * (await chaos.replay(scenario, finding.schedule)).seconds, []
    end_of_budget = time.monotonic() + budget + 0.1
    slow = replace(scenario, observe=slowly_at_the_first_failure)
    report = await chaos.explore(slow, concurrency=1, budget=timedelta(seconds=budget))

    assert list(report.tried) == [finding.schedule]
    assert len(report.untried) == 2 * len(report.points) - 1
    assert f"Not tried: {len(report.untried)} schedules" in str(report)


async def test_effects_that_cannot_be_kept_apart_are_explored_one_at_a_time(chaos, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    scenario = on_files(
        lambda _: agent_of(tool(lambda: append(shared / "ledger", "x"), name="pay", description="Pay.")),
        setup=lambda _: (shared / "ledger").write_text(""),
        observe=lambda _: services_own.update(files(shared)) or services_own,
    )
    progress, services_own = [], {}
    settings = Settings(concurrency=1, tools=["pay"], **KILLS)
    report = await Explorer(chaos.lab, scenario, settings, on_progress=progress.append).explore()

    assert [(f.expected, f.observed) for f in report.findings] == [({"ledger": "x"}, {"ledger": "xx"})]
    assert [(each.done, each.planned) for each in progress] == [(n + 1, 6) for n in range(6)]


async def test_an_observation_that_varies_by_itself_is_shown_and_not_blamed_on_a_tool(chaos):
    scenario = replace(APPENDS, observe=lambda world: files(world) | {"id": uuid.uuid4().hex})
    with pytest.raises(
        NotDeterministic, match=r"(?s)`observe` is not deterministic.*\n-   'id'.*\n\+   'id'"
    ):
        await chaos.explore(scenario)


@pytest.mark.parametrize(
    ("scenario", "options", "complaint"),
    [
        (replace(APPENDS, observe=None), {}, "needs `observe`"),
        (replace(APPENDS, observe=lambda world: 1 / 0), {}, "`observe` raised ZeroDivisionError"),
        (replace(APPENDS, observe=lambda world: [object()]), {}, "does not equal a copy of itself"),
        (on_files(lambda _: agent_of(BROKEN)), {"tools": ["pay"], **KILLS}, "checked.*pay raised ZeroDiv"),
        (on_files(lambda _: agent_of()), {}, "nothing to explore"),
        (on_files(lambda _: agent_of(script=[call("absent")])), {}, "the run failed with ModelCallFailed"),
        (APPENDS, {"tools": ["apends"]}, "never called 'apends', only appends"),
        (APPENDS, {"budget": timedelta(milliseconds=1)}, "ran out before any schedule"),
    ],
)
async def test_an_exploration_never_passes_by_default(chaos, scenario, options, complaint):
    with pytest.raises(ChaosError, match=complaint):
        await chaos.explore(scenario, **options)


async def test_a_call_that_never_ran_and_an_observation_that_sees_nothing_are_pointed_out(chaos):
    look, script = tool(lambda: None, name="look", description="Look."), [[call("look"), call("pya")], "done"]
    scenario = on_files(lambda _: agent_of(look, script=script), observe=lambda world: {"rows": []})
    with pytest.warns(UserWarning, match=r"(?s)Not tried: pya in turn-0-call-1.*Does it see what"):
        await chaos.explore(scenario, tools=["look"], **KILLS)


async def test_a_schedule_whose_fault_does_not_fire_is_an_error_that_offers_others(chaos):
    with pytest.raises(ChaosError, match=r"(?s)gallery.py:1 never fired.*kill@turn-0-call-0:after"):
        await chaos.replay(APPENDS, "kill@turn-0-call-0:gallery.py:1")


async def test_a_retry_that_is_only_slow_does_not_thaw_the_frozen_worker(chaos):
    def agent(world):
        @tool
        def pay(ctx: RunContext):
            """Pay."""
            hashlib.pbkdf2_hmac("sha256", b"", b"", 1 if ctx.attempt == 1 else 10_000_000)  # some seconds
            if not (world / "ledger").exists():
                append(world / "ledger", "paid ")

        return agent_of(pay)

    line = agent.__code__.co_firstlineno + 6
    schedule = f"freeze@turn-0-call-0:test_exploring.py:{line}"
    # Past its patience, the explorer thaws even for a retry that is still at work.
    report = await chaos.replay(on_files(agent), schedule, patience=timedelta(minutes=2))

    assert [finding.observed for finding in report.findings] == [{"ledger": "paid paid "}]
