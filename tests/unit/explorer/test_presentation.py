"""Diffs, and the HTML page."""

import json
import shutil

import pytest
from playwright.async_api import async_playwright

from helikon_chaos.explore import page
from helikon_chaos.explore.diff import difference
from helikon_chaos.explore.execution import Execution
from helikon_chaos.explore.findings import Finding
from helikon_chaos.explore.oracle import Failure
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import CrashPoint, FaultKind, Line, Schedule, Sighting
from helikon_chaos.report.folder import ReportFolder

HOSTILE = "<img src=x onerror=alert(1)>"


def changes(*arguments, **options):
    return [line for line in difference(*arguments, **options).splitlines()[1:] if line[0] != " "]


def test_one_extra_row_among_many_is_one_line():
    rows = [(n, "paid") for n in range(50_000)]
    assert changes({"rows": rows}, {"rows": [*rows, rows[-1]]}) == ["+     (49999, 'paid')"]


def test_a_long_line_is_shown_where_it_differs():
    old, new = changes("x" * 5000 + "once" + "y" * 5000, "x" * 5000 + "twice" + "y" * 5000)
    assert ("xoncey" in old, "xtwicey" in new, len(new) < 300) == (True, True, True)


def test_a_diff_commands_no_terminal_and_shows_no_secret():
    class Raw:
        def __repr__(self):
            return "\x1b[2J"

    secret = "first-line\nsecond\\line"
    shown = difference([], [Raw(), secret, (secret,)], secrets=[secret])
    assert "\\x1b[2J" in shown
    assert not any(piece in shown for piece in ("\x1b", "first-line", "second"))


def test_a_value_that_holds_itself_can_be_shown():
    (circle := []).append(circle)
    assert "Recursion" in difference([], circle)


@pytest.fixture
def index(tmp_path):
    (source := tmp_path / "tools.py").write_text(
        f"def pay():\n    look()\n    charge('{HOSTILE}')\n    mark()\n"
    )
    look, charge, mark = (Line(str(source), number) for number in (2, 3, 4))
    points = [
        Sighting(CrashPoint("turn-0-call-0", str(line or "after")), "pay", line, previous)
        for previous, line in ((look, charge), (charge, mark), (mark, None))
    ]
    safe, unsafe, untried = (Schedule.at(FaultKind.KILL, sighting.point) for sighting in points)
    failure = Failure(Execution(schedule=unsafe, observed=[HOSTILE], fired={0: points[1]}), [])
    findings = [Finding.of(failure, [failure], ())]
    report = Report(findings=findings, points=points, tried={safe: True, unsafe: False}, untried=[untried])
    page.add_to(folder := ReportFolder(tmp_path / "report"), HOSTILE, report)
    return folder.finish()


def test_the_json_has_the_findings_and_what_was_not_tried(index):
    [section] = json.loads((index.parent / "report.json").read_text())["sections"]
    assert [finding["schedule"] for finding in section["data"]["findings"]] == [
        "kill@turn-0-call-0:tools.py:4"
    ]
    assert section["data"]["untried"] == ["kill@turn-0-call-0:after"]


def test_a_line_that_calls_an_unsafe_helper_is_unsafe(tmp_path):
    (source := tmp_path / "tools.py").write_text("helper()\ncharge()\n")
    caller, charge = (Line(str(source), number) for number in (1, 2))
    entering = Sighting(CrashPoint("turn-0-call-0", str(charge)), "pay", charge, caller)
    leaving = Sighting(CrashPoint("turn-0-call-0", "after"), "pay", None, charge, (caller,))
    tried = {Schedule.at(FaultKind.KILL, each.point): each is entering for each in (entering, leaving)}
    report = Report(findings=[], points=[entering, leaving], tried=tried)
    page.add_to(folder := ReportFolder(tmp_path / "report"), "pay", report)
    [section] = json.loads((folder.finish().parent / "report.json").read_text())["sections"]
    assert list(section["data"]["lines"]["pay"].values()) == [{"kill": "unsafe"}] * 2


@pytest.mark.chaos
async def test_the_page_marks_each_line_and_keeps_text_as_text(index):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("THE EXPLORER'S PAGE WAS NOT TESTED: neither chromium nor google-chrome is on PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        tab = await browser.new_page()
        await tab.goto(index.as_uri())

        assert await tab.locator("img").count() == 0
        for verdict, code in (("safe", "look()"), ("unsafe", f"charge('{HOSTILE}')"), ("untried", "mark()")):
            assert code in await tab.locator(f".source .line-{verdict}").inner_text()
