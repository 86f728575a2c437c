"""The object that the `chaos` fixture gives."""

import shlex
import warnings
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import pytest

from helikon_chaos.checks.verdicts import Verdict
from helikon_chaos.errors import ChecksFailed, OutOfPatience, Unsupported
from helikon_chaos.explore import fixture as exploring
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import Schedule
from helikon_chaos.faults import Fault
from helikon_chaos.lab import Lab
from helikon_chaos.outcome import Outcome, abandon, judge
from helikon_chaos.report.folder import ReportFolder
from helikon_chaos.scenario import Scenario
from helikon_chaos.soak import Soak
from helikon_chaos.trial import Trial
from helikon_temporal import RunError

__tracebackhide__ = True  # a failure's message tells the story, and these frames only bury it


@dataclass
class Chaos:
    lab: Lab
    request: pytest.FixtureRequest
    report: ReportFolder | None
    """None without `--chaos-report`. `add_section` puts more on its page."""
    seed: int
    outcomes: list[Outcome] = field(default_factory=list)
    """Of this test's trials, as they end."""

    async def run(self, scenario: Scenario, *faults: Fault, **options: Any) -> Outcome:
        """One run under these faults. Options are those of `trial`."""
        async with self.trial(scenario, *faults, **options) as trial:
            with suppress(RunError):  # refused by the runner; the outcome has the error
                await trial.start()
        return trial.outcome

    @asynccontextmanager
    async def trial(
        self, scenario: Scenario, *faults: Fault, violates: str | None = None, **options: Any
    ) -> AsyncIterator[Trial]:
        """A trial for the test to steer. Afterwards `trial.outcome` is set, and a failed check raises.

        `violates` names a check that must fail instead. The other options are those of `Lab.trial`.
        """
        trial = observed = None
        try:
            with _skipping_what_is_unsupported():
                async with self.lab.trial(scenario, *faults, **options) as trial:
                    yield trial
                    await trial.settle()
                    observed = await trial.observe()
        except Exception as error:
            if trial is None:
                raise
            outcome = await self._conclude(trial, observed, violates)
            if not isinstance(error, OutOfPatience) or not outcome.with_verdict(Verdict.VIOLATED):
                error.add_note(f"\n{self._account(outcome)}")
                raise
        else:
            await self._conclude(trial, observed, violates)
        self._enforce(trial.outcome, violates)

    async def soak(self, scenario: Scenario, soak: Soak | None = None, **options: Any) -> Outcome:
        """Many concurrent runs under a seeded mix of all faults. `--chaos-soak` overrides its length."""
        soak = (soak or Soak()).lasting(self.request.config.getoption("chaos_soak"))
        with _skipping_what_is_unsupported():
            defaults = soak.trial_options(self.lab.stack, strict=self.request.config.getoption("chaos_gate"))
        async with self.trial(scenario, **defaults | options) as trial:
            await soak.drive(trial, self.seed)
        return trial.outcome

    async def explore(self, scenario: Scenario, **options: Any) -> Report:
        """Crash the scenario at every point that can be found, and compare what `observe` then sees.

        The options are those of `helikon_chaos.explore.settings.Settings`.
        """
        return await exploring.explore(self, scenario, **options)

    async def replay(self, scenario: Scenario, schedule: Schedule | str, **options: Any) -> Report:
        """Run one schedule that `explore` reported."""
        return await exploring.replay(self, scenario, schedule, **options)

    @property
    def rerun(self) -> str:
        """A line to paste that runs this test again."""
        config = self.request.config
        test = str(config.cwd_relative_nodeid(self.request.node.nodeid))
        words = ["pytest", test, f"--chaos-seed={self.seed}"]
        for option in ("stack", "soak"):
            if (value := config.getoption(f"chaos_{option}")) not in (None, "auto"):
                words.append(f"--chaos-{option}={value}")
        if config.getoption("chaos_gate"):
            words.append("--chaos-gate")
        return shlex.join(words)

    async def _conclude(self, trial: Trial, observed: Any, violates: str | None) -> Outcome:
        trial.outcome = outcome = await judge(trial, observed)
        await abandon(trial)
        self.outcomes.append(outcome)
        if self.report:
            test, stack = self.request.node.nodeid, self.lab.stack.description
            self.report.add_trial(
                trial.name, outcome, test=test, stack=stack, rerun=self.rerun, violates=violates
            )
        return outcome

    def _enforce(self, outcome: Outcome, violates: str | None) -> None:
        violated = [check.name for check in outcome.with_verdict(Verdict.VIOLATED)]
        unknown = [check.name for check in outcome.with_verdict(Verdict.UNKNOWN)]
        if violates and violates not in violated:
            problem = f"{violates} should have been violated, and was not"
        elif violated and not violates:
            problem = f"Violated: {', '.join(violated)}"
        elif unknown and self.request.config.getoption("chaos_gate"):
            problem = f"The gate accepts no unknown: {', '.join(unknown)}"
        else:
            if unknown:
                warnings.warn(f"Chaos checks could not decide:\n{outcome}", stacklevel=1)
            return
        raise ChecksFailed(f"{problem}\n\n{self._account(outcome)}")

    def _account(self, outcome: Outcome) -> str:
        log = self.lab.stack.server and self.lab.stack.server.last_words()
        obituary = f"The Temporal server has exited:\n{log}\n\n" if log else ""
        return f"{obituary}{outcome}\n\nTo run it again:\n  {self.rerun}"


@contextmanager
def _skipping_what_is_unsupported() -> Iterator[None]:
    try:
        yield
    except Unsupported as gap:
        pytest.skip(str(gap))
