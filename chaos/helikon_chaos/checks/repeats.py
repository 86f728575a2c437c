"""G1 to G6: what may run again, what may not, and how the run then ends."""

from collections import defaultdict
from collections.abc import Iterator

from helikon_chaos.checks.evidence import Call, Evidence
from helikon_chaos.checks.verdicts import Observation, held, violated
from helikon_chaos.record import Kind
from helikon_temporal import errors
from helikon_temporal.durable import names

# These can end a run before the failure that a checker expects does.
_OVERTAKING = (errors.RunCancelled, errors.RunTimedOut, errors.ToolOutcomeUnknown, errors.AttemptsExhausted)


def resume(evidence: Evidence) -> Iterator[Observation]:
    recorded = 0
    for calls in evidence.steps:
        for call in calls:
            if len(call.attempt.calls) > 1:
                yield violated(f"{call.attempt} ran {len(call.attempt.calls)} times")
            if call.attempt.recorded and call.in_time:
                recorded += 1
                for again in calls:
                    if again.attempt.follows(call.attempt) and not _overtaken(again, call):
                        yield violated(f"{call.attempt} was recorded, and ran again on {again.worker}")
    if recorded and evidence.of(Kind.FAULT, Kind.WORKER_DOWN):
        yield held(f"none of {recorded} recorded steps ran again")
    for activity in evidence.activities:
        if activity.exhausted and activity.attempt > 1:
            cause = f"{activity.id} lost all of its {activity.attempt} attempts"
            yield from _ends_with(evidence, activity.workflow, errors.AttemptsExhausted, cause)


def _overtaken(retry: Call, recorded: Call) -> bool:
    """Whether history shows that Temporal handed the retry out first, and then took the late result."""
    activity = recorded.attempt.activity
    return (
        activity is not None
        and activity is retry.attempt.activity
        and (activity.attempt, activity.started_by) == (retry.step.attempt, retry.worker)
    )


def one_key(evidence: Evidence) -> Iterator[Observation]:
    owners: dict[str | None, set[tuple[str, str]]] = defaultdict(set)
    for first, *others in _steps(evidence, names.INVOKE_TOOL):
        keys = {call.key for call in (first, *others)}
        for key in keys:
            owners[key].add((first.step.workflow, first.step.id))
        if len(keys) > 1 or not first.key:
            yield violated(f"{first.step} of {first.step.workflow} saw the keys {sorted(map(str, keys))}")
        elif others:
            yield held(f"{1 + len(others)} attempts of {first.step} saw one key")
    for key, calls in owners.items():
        if len(calls) > 1:
            yield violated(f"the key {key} went to {len(calls)} different calls: {sorted(calls)[:2]}")
    if len(owners) > 1:
        yield held(f"{len(owners)} keys each went to one call")


def at_most_once(evidence: Evidence) -> Iterator[Observation]:
    for first, *others in _steps(evidence, names.INVOKE_TOOL):
        if not first.began.data["once"]:
            continue
        if others:
            yield violated(f"{first.step} of {first.step.workflow} started {1 + len(others)} times")
        elif first.attempt.activity and first.attempt.activity.lost:
            cause = f"{first.step} started once and was lost"
            yield from _ends_with(evidence, first.step.workflow, errors.ToolOutcomeUnknown, cause)
        else:
            yield held(f"{first.step} started once")


def model_errors(evidence: Evidence) -> Iterator[Observation]:
    for calls in _steps(evidence, names.CALL_MODEL):
        for call in calls:
            if call.raised and _retried(call, calls):
                yield violated(f"{call.attempt} raised, and the model was called again")
            elif call.raised and call.attempt.recorded:
                cause = f"{call.step} raised and was not retried"
                yield from _ends_with(evidence, call.step.workflow, errors.ModelCallFailed, cause)


def tool_errors(evidence: Evidence) -> Iterator[Observation]:
    for calls in _steps(evidence, names.INVOKE_TOOL):
        for call in calls:
            if call.raised and _retried(call, calls):
                yield violated(f"{call.attempt} raised, and the tool was run again")
            elif call.raised and call.attempt.recorded:
                yield from _model_was_told(evidence, call)


def seed(evidence: Evidence) -> Iterator[Observation]:
    seeds = {entry.data["run"]: entry.data["seed"] for entry in evidence.of(Kind.RUN_STARTED)}
    for attempt in evidence.attempts:
        run = attempt.step.workflow
        if run in seeds and any(given.data["digest"] != seeds[run] for given in attempt.seeds):
            yield violated(f"the context factory was given something other than the seed of {run}")
        if not any(given.data["rejected"] for given in attempt.seeds):
            continue
        if attempt.calls:
            yield violated(f"{attempt} ran although it had rejected the seed")
        if attempt.recorded or (attempt.taken.data["local"] and attempt.released):
            for call in evidence.calls_in(run):
                if call.step.scheduled > attempt.step.scheduled and call.began.at > attempt.seeds[-1].at:
                    yield violated(f"{call.attempt} ran after the seed was rejected")
            yield from _ends_with(evidence, run, errors.SeedRejected, "the seed was rejected")


def _steps(evidence: Evidence, activity: str) -> list[list[Call]]:
    return [calls for calls in evidence.steps if calls[0].step.activity == activity]


def _retried(call: Call, calls: list[Call]) -> bool:
    """A repeat is excused only when a fault kept the error from being recorded."""
    attempt = call.attempt
    error = attempt.released and attempt.released.data.get("error")
    reported = attempt.recorded or error not in (None, "CancelledError")
    return call is not attempt.calls[-1] or (reported and any(c.attempt.follows(attempt) for c in calls))


def _model_was_told(evidence: Evidence, call: Call) -> Iterator[Observation]:
    _, turn, _, index = call.step.id.split("-")
    for reader in evidence.calls_in(call.step.workflow):
        if reader.step.id == f"turn-{int(turn) + 1}":
            # A hook may put another result in the error's place.
            if call.began.data["hooked"] or reader.began.data["errors"][int(index) :][:1] == [True]:
                yield held(f"{call.step} raised, was not run again, and the model was told")
            else:
                yield violated(f"{call.attempt} raised, and the model was not told")


def _ends_with(
    evidence: Evidence, workflow: str, expected: type[errors.RunError], cause: str
) -> Iterator[Observation]:
    if workflow not in evidence.endings:
        return  # a nested agent, whose failure is its parent's to handle
    ending = evidence.endings[workflow]
    if isinstance(ending, expected):
        yield held(f"{cause}, and the run ended with {expected.__name__}")
    elif not isinstance(ending, _OVERTAKING):
        how = "never ended" if ending is None else f"ended with {type(ending).__name__}"
        yield violated(f"{cause}, but {workflow} {how} instead of {expected.__name__}")
