"""G1 excuses a repeat only where history shows that the retry was handed out before the result came."""

import pytest
from temporalio.client import WorkflowHistory

from helikon_chaos.checks.evidence import Evidence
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
def test_a_retry_beside_the_first_attempts_recorded_result(last_attempt, handed_to, excused):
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
