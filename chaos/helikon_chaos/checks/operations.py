"""G7 to G10, and progress: that runs keep going, whatever happens to the workers and the data."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from helikon_chaos.checks.evidence import Call, Evidence
from helikon_chaos.checks.history import complaint
from helikon_chaos.checks.verdicts import Observation, held, violated
from helikon_chaos.record import Entry, Kind, takeover
from helikon_temporal import errors

_LARGE = 512 * 1024
"""Where Temporal starts to warn."""
_ABOUT_SIZE = re.compile(
    r"TMPRL1103|too ?large|larger than|size exceeds|exceeds (size )?limit", re.IGNORECASE
)


def progress(evidence: Evidence) -> Iterator[Observation]:
    for run, ending in evidence.endings.items():
        if ending is None:
            yield violated(f"{run} never ended")
        elif isinstance(ending, Exception) and not _is_typed(ending):
            yield violated(f"the caller of {run} got {errors.describe(ending)}")
    if evidence.endings:
        yield held(f"{len(evidence.endings)} of {len(evidence.endings)} runs ended")


def _is_typed(error: Exception) -> bool:
    """A bare `RunError` is how the workflow reports a bug of its own."""
    return isinstance(error, errors.RunError) and type(error) is not errors.RunError


def liveness(evidence: Evidence) -> Iterator[Observation]:
    for position, fault in enumerate(evidence.entries):
        if fault.kind == Kind.FAULT and fault.data["awaits_takeover"]:
            what = f"{fault.data['name']} of {fault.who}"
            if relief := takeover(fault, islice(evidence.entries, position, None)):
                yield held(f"{relief.at - fault.at:.1f} s after {what}, the run went on without it")
            elif not _run_has_ended(evidence, fault):  # A worker that was cut off may hold a stale attempt.
                yield violated(f"after {what}, nobody took over {fault.step}")
    for call in evidence.calls:
        yield from _kept_its_work(evidence, call)


def _run_has_ended(evidence: Evidence, fault: Entry) -> bool:
    assert fault.step
    return any(fault.step.belongs_to(end.data["run"]) for end in evidence.of(Kind.RUN_ENDED))


def _kept_its_work(evidence: Evidence, call: Call) -> Iterator[Observation]:
    activity, end = call.attempt.activity, (call.ended or evidence.entries[-1]).at
    if not activity or not 0 < activity.heartbeat_seconds < end - call.began.at:
        return
    if call.attempt.recorded:
        yield held(f"{call.step} kept its worker for {end - call.began.at:.0f} s, past the heartbeat timeout")
    elif activity.attempt > call.step.attempt or activity.missed_heartbeat:
        trouble = evidence.of(Kind.FAULT, Kind.WORKER_DOWN, Kind.STALLED)
        if not any(entry.who in (call.worker, "server") for entry in trouble):
            yield violated(f"{call.attempt} was taken from a healthy worker")


def size(evidence: Evidence) -> Iterator[Observation]:
    for history in evidence.histories.values():
        for text in filter(_ABOUT_SIZE.search, map(complaint, history.events)):
            yield violated(f"Temporal refused data of {history.workflow_id}: {text[:200]}")
    for call in evidence.calls:
        if call.ended and (length := call.ended.data["size"]) > _LARGE:
            if evidence.endings.get(call.step.workflow, "nested") is None:
                yield violated(f"{call.attempt} gave {length:,} bytes, and the run never ended")
            elif call.attempt.recorded:
                yield held(f"{call.step} gave {length:,} bytes, and its step was recorded")
    for run, ending in evidence.endings.items():
        if isinstance(ending, errors.PayloadTooLarge):
            if ending.size > ending.limit > 0:
                yield held(f"{ending.size:,} bytes were refused, over the limit of {ending.limit:,}")
            else:
                yield violated(f"{run} ended with a PayloadTooLarge that names no size and limit")


def posture(evidence: Evidence) -> Iterator[Observation]:
    if not evidence.secrets:
        return
    places = {name: text.encode(errors="replace") for name, text in evidence.texts.items()}
    for execution, history in evidence.histories.items():
        stored = b"".join(event.SerializeToString() for event in history.events)
        places[f"the history of {history.workflow_id} ({execution})"] = stored
    for number, secret in enumerate(evidence.secrets, 1):
        spellings = {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
        for place, content in places.items():
            if any(spelling.encode() in content for spelling in spellings):
                yield violated(f"secret {number} is in {place}")
    yield held(f"{len(evidence.secrets)} secrets are in none of {len(places)} histories, logs and results")


def upgrade(evidence: Evidence) -> Iterator[Observation]:
    for deploy in evidence.of(Kind.FAULT):
        if deploy.data["name"] != "Upgrade":
            continue
        new = {entry.who for entry in evidence.of(Kind.WORKER_UP) if entry.at > deploy.at}
        started = {entry.data["run"] for entry in evidence.of(Kind.RUN_STARTED) if entry.at < deploy.at}
        ended = {entry.data["run"] for entry in evidence.of(Kind.RUN_ENDED) if entry.at < deploy.at}
        crossed = 0
        for run in sorted(started - ended):
            if (ending := evidence.endings[run]) is None:
                yield violated(f"{run} was in flight, and never ended")
            elif isinstance(ending, Exception):
                yield violated(f"{run} was in flight, and ended with {type(ending).__name__}")
            else:
                crossed += any(call.worker in new for call in evidence.calls_in(run))
        if crossed:
            yield held(f"{crossed} runs began on the old version and finished on the new")
