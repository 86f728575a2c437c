"""The checkers, on orders of events that only a soak meets."""

import pytest
from temporalio.client import WorkflowHistory

from helikon_chaos.checks.evidence import Evidence
from helikon_chaos.checks.operations import liveness
from helikon_chaos.checks.repeats import resume
from helikon_chaos.checks.verdicts import violated
from helikon_chaos.points import Step
from helikon_chaos.record import Entry, Kind
from helikon_temporal.durable import names

STEP = "turn-0-call-0"


def ran(worker, attempt):
    step = Step(workflow="run", execution="execution", id=STEP, activity=names.INVOKE_TOOL, attempt=attempt)
    return [
        Entry(kind, attempt, worker, step) for kind in (Kind.TAKEN, Kind.BEGAN, Kind.ENDED, Kind.RELEASED)
    ]


def event(kind, **attributes):
    return {"eventType": f"ActivityTask{kind}", f"activityTask{kind}EventAttributes": attributes}


@pytest.mark.parametrize(
    ("last_attempt", "handed_to", "excused"), [(2, "second", True), (1, "first", False), (2, "third", False)]
)
def test_a_repeat_is_excused_only_if_it_was_handed_out_before_the_result(last_attempt, handed_to, excused):
    events = [
        event("Scheduled", activityId=STEP),
        event("Started", attempt=last_attempt, identity=handed_to),
        event("Completed", identity="first"),
    ]
    evidence = Evidence(
        entries=[*ran("first", 1), *ran("second", 2)],
        endings={},
        histories={"execution": WorkflowHistory.from_json("run", {"events": events})},
    )

    repeat = violated(f"{evidence.attempts[0]} was recorded, and ran again on second")
    assert list(resume(evidence)) == ([] if excused else [repeat])


@pytest.mark.parametrize(("ended", "excused"), [("run", True), ("another", False)])
def test_nobody_need_take_over_a_stale_attempt_of_a_run_that_has_ended(ended, excused):
    stale = Step(workflow="run", execution="execution", id=STEP, activity=names.INVOKE_TOOL)
    entries = [
        Entry(Kind.RUN_ENDED, 1, "caller", data={"run": ended}),
        Entry(Kind.FAULT, 2, "first", stale, {"name": "Kill", "awaits_takeover": True}),
    ]

    orphaned = violated(f"after Kill of first, nobody took over {STEP}")
    assert list(liveness(Evidence(entries=entries, endings={}, histories={}))) == (
        [] if excused else [orphaned]
    )
