"""A trial as lanes of spans, one lane for each worker. Times are seconds since the trial began."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

from helikon_chaos.checks.evidence import Attempt, Evidence
from helikon_chaos.record import Entry, Kind, takeover

_WIDTH = 64
_MOST_LINES = 60
_INK = {"up": ".", "run": "-", "recovery": "~", "fault": "!", "recorded": "#", "lost": "x"}
"""In the order of painting."""


@dataclass(frozen=True)
class Span:
    lane: str
    kind: str
    """One of `_INK`."""
    start: float
    end: float
    label: str
    """For a fault and for the recovery from it, the fault's name."""
    note: str = ""


@dataclass(frozen=True)
class Timeline:
    spans: list[Span]
    seconds: float

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        if not evidence.entries:
            return cls([], 0)
        painter = _Painter(evidence)
        spans = [
            *painter.runs(),
            *painter.workers(),
            *map(painter.attempt, evidence.attempts),
            *painter.faults(),
        ]
        return cls(sorted(spans, key=lambda span: span.start), painter.since_start(evidence.entries[-1]))

    @property
    def lanes(self) -> dict[str, list[Span]]:
        lanes: dict[str, list[Span]] = {}
        for span in sorted(self.spans, key=lambda span: span.lane.startswith("worker"), reverse=True):
            lanes.setdefault(span.lane, []).append(span)
        return lanes

    @property
    def story(self) -> list[Span]:
        """What is worth a line of text. Of a long trial, that is the last things that went wrong."""
        story = [span for span in self.spans if span.kind != "up"]
        if len(story) > _MOST_LINES:
            story = [span for span in story if span.kind not in ("run", "recorded")]
        return story[-_MOST_LINES:]

    def as_text(self) -> str:
        if not self.spans:
            return "Nothing happened."
        width = max(map(len, self.lanes))
        bars = [f"{lane:{width}} |{self._bar(spans)}|" for lane, spans in self.lanes.items()]
        legend = "  ".join(f"{ink} {kind}" for kind, ink in _INK.items())
        lines = [f"{s.start:7.2f} {s.end:7.2f}  {s.lane:{width}}  {s.label}: {s.note}" for s in self.story]
        axis = f"{'':{width}}  0 s{f'{self.seconds:.1f} s':>{_WIDTH - 3}}"
        return "\n".join([*bars[-_MOST_LINES:], axis, f"{'':{width}}  {legend}", "", *lines])

    def _bar(self, spans: list[Span]) -> str:
        cells, scale = [" "] * _WIDTH, (_WIDTH - 1) / (self.seconds or 1)
        for span in sorted(spans, key=lambda span: list(_INK).index(span.kind)):
            for cell in range(int(span.start * scale), int(span.end * scale) + 1):
                cells[min(cell, _WIDTH - 1)] = _INK[span.kind]
        return "".join(cells)


class _Painter:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._downs = {entry.who: entry for entry in evidence.of(Kind.WORKER_DOWN)}

    def since_start(self, entry: Entry | None) -> float:
        """No entry means the end of the trial."""
        entries = self._evidence.entries
        return round(max(0, (entry or entries[-1]).at - entries[0].at), 3)

    def runs(self) -> Iterator[Span]:
        ends = {entry.data["run"]: entry for entry in self._evidence.of(Kind.RUN_ENDED)}
        for start in self._evidence.of(Kind.RUN_STARTED):
            end = ends.get(start.data["run"])
            note = (end.data["error"] or "answered") if end else "NEVER ENDED"
            yield self._span("caller", "run", start, end, f"run {start.data['run']}", note)

    def workers(self) -> Iterator[Span]:
        for up in self._evidence.of(Kind.WORKER_UP):
            down = self._downs.get(up.who)
            yield self._span(up.who, "up", up, down, up.who, f"exit {down.data['status']}" if down else "up")

    def attempt(self, attempt: Attempt) -> Span:
        local = attempt.taken.data["local"] and attempt.released
        if attempt.recorded or local:
            kind, note = "recorded", "recorded" if attempt.recorded else "done"
        elif attempt.released:
            error = attempt.released.data.get("error")
            kind, note = "lost", f"ended with {error}" if error else "its result was ignored"
        else:
            kind, note = "lost", "lost"
        raised = [call.ended.data["error"] for call in attempt.calls if call.raised and call.ended]
        label = f"{attempt.step}" + f", attempt {attempt.step.attempt}" * (attempt.step.attempt > 1)
        end = attempt.released or self._downs.get(attempt.worker)
        return self._span(attempt.worker, kind, attempt.taken, end, label, ", ".join([*raised, note]))

    def faults(self) -> Iterator[Span]:
        healed = {entry.data["id"]: entry for entry in self._evidence.of(Kind.HEALED)}
        for position, fault in enumerate(self._evidence.entries):
            if fault.kind != Kind.FAULT:
                continue
            ends = filter(None, (healed.get(fault.data["id"]), self._downs.get(fault.who)))
            end = min(ends, key=lambda entry: entry.at, default=None)
            name = fault.data["name"]
            yield self._span(fault.who, "fault", fault, end, name, f"{fault.data['moment']} {fault.step}")
            later = islice(self._evidence.entries, position, None)
            if fault.data["disables"] and fault.who != "caller" and (relief := takeover(fault, later)):
                note = f"the run went on after {relief.at - fault.at:.1f} s"
                yield self._span("recovery", "recovery", fault, relief, name, note)

    def _span(self, lane: str, kind: str, start: Entry, end: Entry | None, label: str, note: str) -> Span:
        return Span(lane, kind, self.since_start(start), self.since_start(end), label, note)
