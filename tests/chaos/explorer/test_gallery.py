"""Every bug is found at its line, no correct tool is accused, and every finding reproduces."""

import asyncio
import inspect
import linecache

import pytest

from tests import services
from tests.chaos.explorer import gallery, specimens

pytestmark = pytest.mark.chaos

QUICK = (gallery.claims_and_then_pays, gallery.checks_and_then_inserts, gallery.transfers_in_a_transaction)


def cases(shelf):
    return [
        pytest.param(
            function, id=function.__name__, marks=[] if function in QUICK else pytest.mark.chaos_gate
        )
        for function in shelf
    ]


@pytest.fixture(scope="module")
def postgres():
    with services.postgres() as url:
        yield specimens.Postgres(url)


@pytest.fixture(scope="module")
def http():
    with specimens.http_service() as url:
        yield specimens.Http(url)


@pytest.fixture
def scenario(function, request):
    name = (gallery.BUGGY | gallery.CORRECT)[function]
    backend = {"files": specimens.Files(), "sqlite": specimens.Sqlite()}.get(name)
    return specimens.scenario_of(function, backend or request.getfixturevalue(name))


@pytest.mark.parametrize("function", cases(gallery.BUGGY))
async def test_a_bug_is_found_once_at_its_line_and_reproduces(chaos, function, scenario, pytestconfig):
    report = await chaos.explore(scenario, tools=[function.__name__])

    assert len(report.findings) == 1, report
    [finding] = report.findings
    [marked] = [line.strip() for line in inspect.getsourcelines(function)[0] if "  # " in line]
    assert (finding.tool, finding.fault) == (function.__name__, marked.rpartition("# ")[2])
    assert linecache.getline(*finding.line).strip() == marked, report
    assert marked in str(report)
    assert finding.observed != finding.expected

    times = 10 if pytestconfig.getoption("chaos_gate") else 1
    replays = await asyncio.gather(*(chaos.replay(scenario, str(finding.schedule)) for _ in range(times)))
    assert [[again.observed for again in replay.findings] for replay in replays] == [
        [finding.observed]
    ] * times


@pytest.mark.parametrize("function", cases(gallery.CORRECT))
async def test_a_correct_tool_is_not_accused(chaos, function, scenario):
    report = await chaos.explore(scenario, tools=[function.__name__])

    assert not report.findings, report
    assert not report.caveats
    assert len(report.tried) == 2 * len(report.points) >= 8
