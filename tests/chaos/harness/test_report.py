"""The report, as a browser shows it."""

import json
import shutil

import pytest
from playwright.async_api import async_playwright
from temporalio.client import WorkflowHistory

from helikon_chaos import Terminate, during
from helikon_chaos.report.folder import ReportFolder
from helikon_temporal.replay import replay_histories
from tests.chaos.shop import shop

pytestmark = pytest.mark.chaos

HOSTILE = '"><img src=x onerror=alert(1)>'


@pytest.fixture
async def page(chaos, tmp_path):
    async with chaos.trial(shop(), Terminate(during("charge"))) as trial:
        await trial.start(run_id=f"{trial.name}{HOSTILE}")
    report = ReportFolder(tmp_path)
    report.add_trial(trial.name, trial.outcome, test=HOSTILE, stack="local", rerun="pytest", violates=None)
    report.add_section("More", "<p id='more'>from elsewhere</p>", {"more": 1})
    return report.finish()


async def test_the_folder_holds_json_logs_and_histories_that_replay(page):
    report = json.loads((page.parent / "report.json").read_text())
    [trial] = report["trials"]
    folder = page.parent / "trials" / trial["name"]
    [history] = (folder / "histories").iterdir()

    verdicts = {row["name"]: row["verdict"] for row in report["guarantees"]}
    assert (verdicts["G1"], verdicts["G6"]) == ("held", "untested")
    assert sorted(log.name for log in (folder / "logs").iterdir()) == ["worker-1.log", "worker-2.log"]
    await replay_histories([WorkflowHistory.from_json("any", history.read_text())])

    (page.parent / "trials" / "mine.txt").touch()
    ReportFolder(page.parent).clear()
    assert [file.name for file in (page.parent / "trials").iterdir()] == ["mine.txt"]


async def test_the_page_shows_a_lane_for_each_worker_and_loads_nothing(page):
    if not (program := next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)):
        pytest.skip("THE REPORT'S PAGE WAS NOT TESTED: neither chromium nor google-chrome is on PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program) as browser,
    ):
        tab, requests = await browser.new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        await tab.goto(page.as_uri())

        assert requests == [page.as_uri()]
        assert await tab.locator("img").count() == 0
        assert HOSTILE in await tab.locator(".trial > summary").inner_text()
        assert "held" in await tab.locator("#guarantees tr", has_text="Resume").inner_text()
        assert await tab.locator(".timeline > div", has_text="worker-").all_inner_texts() == [
            "worker-1",
            "worker-2",
        ]
        assert await tab.locator(".lane .is-fault").count() == 1
        assert await tab.locator("#faults td").first.inner_text() == "Terminate"
        assert await tab.locator("#headline").inner_text() == "Every check held"
        assert await tab.locator("#more").is_visible()
