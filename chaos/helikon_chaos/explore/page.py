"""An exploration on the HTML report: its findings, and each line of the tools marked safe or unsafe."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from helikon_chaos.explore.diff import printable
from helikon_chaos.explore.report import Report
from helikon_chaos.explore.schedule import BEFORE, FaultKind, Line, Schedule, Sighting
from helikon_chaos.explore.source import shown_file, text_of
from helikon_chaos.report.folder import ReportFolder
from helikon_chaos.stack import Stack

_SAFE, _UNSAFE, _UNTRIED = "safe", "unsafe", "untried"
_LEAD_IN = 3
_LARGEST_GAP = 8


@dataclass
class _Row:
    number: int | None
    text: str
    verdicts: dict[str, str] = field(default_factory=dict)
    """By fault. Empty for a line that never ran."""

    @property
    def verdict(self) -> str:
        return _worst(self.verdicts.values())


def add_to(folder: ReportFolder, title: str, report: Report) -> None:
    tools = _marked_source(report)
    pages = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    html = pages.get_template("section.html").render(report=report, tools=tools, faults=list(FaultKind))
    folder.add_section(f"Exploration: {title}", html, _data(report, tools))


def link_to_run(stack: Stack, report: Report) -> str:
    return f"{stack.ui_url}/namespaces/{stack.namespace}/workflows/{quote(report.run_id or '')}"


def _worst(verdicts: Collection[str]) -> str:
    return next((verdict for verdict in (_UNSAFE, _UNTRIED, _SAFE) if verdict in verdicts), "")


def _marked_source(report: Report) -> dict[str, dict[str, list[_Row]]]:
    """By tool and file. A line's verdict is that of a fault in it or just after it: that marks the effect."""
    flaky, skipped = set(report.flaky), set(report.untried)
    verdicts: dict[str, dict[Line | None, dict[str, set[str]]]] = {}

    def mark(sighting: Sighting, fault: FaultKind, verdict: str) -> None:
        if sighting.tool:
            lines = verdicts.setdefault(sighting.tool, defaultdict(lambda: defaultdict(set)))
            # A tool with no source of its own has only its two ends.
            ended = Line("", 0) if sighting.point.place != BEFORE and not sighting.line else None
            for line in (*sighting.callers, sighting.previous or ended):
                lines[line][fault].add(verdict)

    for sighting in report.points:
        for fault in FaultKind:
            schedule = Schedule.at(fault, sighting.point)
            if schedule in skipped or schedule in flaky:
                mark(sighting, fault, _UNTRIED)
            elif schedule in report.tried:
                mark(sighting, fault, _SAFE if report.tried[schedule] else _UNSAFE)
    for finding in report.findings:
        mark(finding.sighting, finding.fault, _UNSAFE)
    return {tool: _files(lines, report) for tool, lines in verdicts.items()}


def _files(lines: dict[Line | None, dict[str, set[str]]], report: Report) -> dict[str, list[_Row]]:
    marks = {
        line: {fault: _worst(found) for fault, found in by_fault.items()} for line, by_fault in lines.items()
    }
    ends = ((None, "(as the call begins)"), (Line("", 0), "(as the call returns)"))
    files = {"": [_Row(None, text, marks.pop(end)) for end, text in ends if end in marks]}
    for file in dict.fromkeys(line.file for line in marks if line):
        ran = sorted(line.number for line in marks if line and line.file == file)
        wanted = {number - above for number in ran for above in range(_LEAD_IN + 1)}
        for upper, lower in pairwise(ran):
            wanted.update(range(upper, lower) if lower - upper <= _LARGEST_GAP else ())
        rows = files[shown_file(file)] = []
        for number, text in text_of(file, max(1, min(wanted)), ran[-1]).items():
            if number in wanted:
                rows.append(_Row(number, printable(text, report.secrets), marks.get(Line(file, number), {})))
            elif number - 1 in wanted:
                rows.append(_Row(None, "⋮"))
    return files


def _data(report: Report, tools: dict[str, dict[str, list[_Row]]]) -> dict[str, Any]:
    return {
        "findings": [
            {
                "tool": finding.tool,
                "summary": finding.summary,
                "schedule": str(finding.schedule),
                "schedules": list(map(str, finding.schedules)),
                "diff": finding.diff,
            }
            for finding in report.findings
        ],
        "tried": {str(schedule): survived for schedule, survived in report.tried.items()},
        "untried": list(map(str, report.untried)),
        "flaky": list(map(str, report.flaky)),
        "lines": {
            tool: {
                f"{file}:{row.number}": row.verdicts
                for file, rows in files.items()
                for row in rows
                if row.number and row.verdicts
            }
            for tool, files in tools.items()
        },
    }
