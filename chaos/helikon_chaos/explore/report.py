"""What an exploration found, and what it did and did not try."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from helikon_chaos.explore.findings import Finding
from helikon_chaos.explore.schedule import Schedule, Sighting

_MOST_LISTED = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    findings: list[Finding]
    points: Sequence[Sighting]
    """The crash points, in the order in which a run passes them."""
    tried: Mapping[Schedule, bool]
    """Whether each schedule was survived, in the order in which they ended."""
    untried: Sequence[Schedule] = ()
    """For lack of time, or because the run no longer came by."""
    flaky: Sequence[Schedule] = ()
    """They failed once and not again, so they are no findings."""
    notes: Sequence[str] = ()
    seconds: float = 0
    run_id: str | None = None
    """Of a replay, to look up in Temporal's UI."""
    replay_command: str = ""
    """With a schedule appended, it runs that one."""
    secrets: Sequence[str] = ()

    @property
    def summary(self) -> str:
        found = counted(len(self.findings), "finding") if self.findings else "No findings"
        points = f" at {counted(len(self.points), 'crash point')}" if self.run_id is None else ""
        return f"{found} in {counted(len(self.tried), 'schedule')}{points} ({self.seconds:.1f} s)"

    @property
    def caveats(self) -> list[str]:
        """All that keeps "no findings" from meaning "safe"."""
        lists = (("Not tried", self.untried), ("Failed once and not again", self.flaky))
        return [*(f"{title}: {listed(schedules)}" for title, schedules in lists if schedules), *self.notes]

    def how_to_replay(self, finding: Finding) -> str:
        return f"{self.replay_command}{shlex.quote(str(finding.schedule))}"

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"

    def __str__(self) -> str:
        return "\n\n".join([self.summary, *map(self._account, self.findings), *self.caveats])

    def _account(self, finding: Finding) -> str:
        summary, _, body = str(finding).partition("\n")
        alike = len(finding.schedules) - 1
        more = f" ({alike} more fail{'s' * (alike == 1)} for the same cause)" if alike else ""
        replay = f"To run just this schedule{more}:\n  {self.how_to_replay(finding)}"
        return summary + "\n" + textwrap.indent(f"{body}\n\n{replay}", "  ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(schedules: Sequence[Schedule]) -> str:
    more = f"\n  and {len(schedules) - _MOST_LISTED:,} more" * (len(schedules) > _MOST_LISTED)
    return counted(len(schedules), "schedule") + "".join(f"\n  {s}" for s in schedules[:_MOST_LISTED]) + more
