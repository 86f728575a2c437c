"""A finished trial: gathering its evidence, and what a test may ask of it."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from temporalio.client import WorkflowHistory
from temporalio.service import RPCError

from helikon_chaos.checks import CHECKERS, check
from helikon_chaos.checks.evidence import Call, Evidence
from helikon_chaos.checks.history import fetch_histories
from helikon_chaos.checks.verdicts import PROMISES, Check, Observation, Verdict, held, unknown, violated
from helikon_chaos.record import Kind
from helikon_chaos.report.timeline import Timeline
from helikon_temporal import RunError, RunResult, TemporalRunner
from helikon_temporal.errors import describe
from helikon_temporal.replay import replay_histories

if TYPE_CHECKING:
    from helikon_chaos.trial import Trial


@dataclass(frozen=True, kw_only=True, repr=False)
class Outcome:
    checks: Mapping[str, Check]
    """Only those that the trial put to the test."""
    evidence: Evidence
    observed: Any = None
    """What the scenario's `observe` returned."""
    logs: Mapping[str, str] = field(default_factory=dict)

    @property
    def result(self) -> RunResult:
        """Of the first run. Raises its error, if it has one."""
        if isinstance(ending := self._ending, Exception):
            raise ending
        assert isinstance(ending, RunResult), "the run never ended"
        return ending

    @property
    def error(self) -> RunError | None:
        """Of the first run."""
        return self._ending if isinstance(self._ending, RunError) else None

    @property
    def _ending(self) -> object:
        return next(iter(self.evidence.endings.values()), None)

    def held(self, *names: str) -> bool:
        """Whether each of these was put to the test, and held."""
        if strangers := set(names) - PROMISES.keys():
            raise ValueError(f"There is no check named {strangers.pop()!r}; there are {', '.join(PROMISES)}")
        return all(name in self.checks and self.checks[name].verdict is Verdict.HELD for name in names)

    def calls(self, target: str | None = None) -> list[Call]:
        """Every execution of a tool, a step or an activity type, in order, with .worker, .key and .step."""
        return [c for c in self.evidence.calls if target in (None, c.step.id, c.step.activity, c.step.tool)]

    def with_verdict(self, verdict: Verdict) -> list[Check]:
        return [found for found in self.checks.values() if found.verdict is verdict]

    @property
    def timeline(self) -> Timeline:
        return Timeline.of(self.evidence)

    def __repr__(self) -> str:
        return f"<Outcome: {', '.join(f'{c.name} {c.verdict}' for c in self.checks.values())}>"

    def __str__(self) -> str:
        return "\n".join([*map(str, self.checks.values()), "", self.timeline.as_text()])


async def judge(trial: "Trial", observed: Any = None) -> Outcome:
    """Call it once the trial has closed, when the record and the logs are complete."""
    logs = {log.name: log.read_text(errors="replace") for log in sorted(trial.fleet.logs.iterdir())}
    evidence = Evidence(
        entries=trial.record.read(), endings=dict(trial.endings), histories={}, secrets=trial.scenario.secrets
    )
    checks = [Check.of("faults", _fired(trial, evidence))]
    try:
        evidence = replace(evidence, histories=await fetch_histories(trial.client, _executions(evidence)))
    except RPCError as error:
        checks += [Check.of(name, [unknown(f"no history could be read: {error}")]) for name in CHECKERS]
    else:
        shown = await _shown_to_callers(trial, evidence) if evidence.secrets else {}
        evidence = replace(evidence, texts=logs | shown)
        checks += [*check(evidence), Check.of("replay", await _replayed(trial, evidence.histories.values()))]
    by_name = {found.name: found for found in checks if found}
    ordered = {name: by_name[name] for name in PROMISES if name in by_name}
    return Outcome(checks=ordered, evidence=evidence, observed=observed, logs=logs)


def _accepted(evidence: Evidence) -> list[str]:
    refused = {entry.data["run"] for entry in evidence.of(Kind.RUN_ENDED) if entry.data["refused"]}
    return [run for run in evidence.endings if run not in refused]


def _executions(evidence: Evidence) -> list[tuple[str, str | None]]:
    seen = {(entry.step.workflow, entry.step.execution) for entry in evidence.entries if entry.step}
    return [*((run, None) for run in _accepted(evidence)), *seen]


def _fired(trial: "Trial", evidence: Evidence) -> list[Observation]:
    fired = len(evidence.of(Kind.FAULT))
    missed = [violated(f"{fault} never fired: no worker reached that point") for fault in trial.unfired]
    return missed + [held(f"{fired} fired")] * bool(fired)


async def _replayed(trial: "Trial", histories: Iterable[WorkflowHistory]) -> list[Observation]:
    if not (histories := list(histories)):
        return []
    client = trial.client
    try:
        await replay_histories(histories, data_converter=client.data_converter, namespace=client.namespace)
    except Exception as error:
        return [violated(describe(error))]
    return [held(f"{len(histories)} replayed")]


async def _shown_to_callers(trial: "Trial", evidence: Evidence) -> dict[str, str]:
    """Read through the client's converter, this is also what a codec hides and a store holds."""
    shown = {f"the ending of {run}": repr(ending) for run, ending in evidence.endings.items()}
    runner = TemporalRunner(trial.client)  # the trial's own may go through a link that is closed by now
    for run in _accepted(evidence):
        if evidence.endings[run] is not None:
            shown[f"the events of {run}"] = repr([event async for event in runner.attach(run).events()])
    return shown


async def abandon(trial: "Trial") -> None:
    """Terminate the runs that never ended, since the server may be shared."""
    for run in (run for run, ending in trial.endings.items() if ending is None):
        with suppress(RPCError, TimeoutError):
            async with asyncio.timeout(5):
                await trial.client.get_workflow_handle(run).terminate(reason="The chaos trial is over")
