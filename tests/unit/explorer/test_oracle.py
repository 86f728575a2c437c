"""What is kept of an observation, and which endings are failures."""

import sqlite3
from contextlib import closing

import pytest

from helikon_chaos.explore.execution import Execution
from helikon_chaos.explore.observation import snapshot
from helikon_chaos.explore.oracle import Oracle
from helikon_chaos.explore.schedule import Schedule, Sighting
from helikon_temporal import AttemptsExhausted


def test_a_snapshot_is_plain_data_that_later_changes_do_not_reach():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        rows, paid = db.execute("SELECT 1, 'a'").fetchall(), {"a": [5]}
        kept = snapshot(
            {"rows": rows, "cursor": db.execute("SELECT 2"), "views": [paid.keys(), paid.items()]}
        )
    lazy = snapshot(paid.values()), snapshot(map(str, paid))

    rows.clear()
    paid["a"].append(5)
    paid["b"] = []

    assert kept == {"rows": [(1, "a")], "cursor": [(2,)], "views": [{"a"}, {"a": [5]}]}
    assert lazy == ([[5]], ["a"])


@pytest.mark.parametrize(("tool", "faults", "fails"), [("pay", 1, True), ("pay", 2, False), (None, 1, False)])
async def test_running_out_of_attempts_fails_unless_the_faults_can_explain_it(tool, faults, fails):
    schedule = Schedule.parse(",".join(["kill@turn-0-call-0:before"] * faults))
    fired = {n: Sighting(crash.point, tool, None, None) for n, crash in enumerate(schedule.crashes)}
    execution = Execution(schedule=schedule, fired=fired, error=AttemptsExhausted("All attempts were lost"))

    failure = await Oracle(None, Execution(schedule=Schedule()), 1).judge(execution)

    assert bool(failure) == fails
