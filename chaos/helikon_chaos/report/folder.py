"""The folder of `--chaos-report`. Each process adds its trials; one then writes the summary and the page.

index.html  report.json
trials/NAME/{trial.json, record.jsonl, histories/*.json, logs/*.log}
sections/NAME.json
"""

import json
import shutil
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from helikon_chaos.checks.verdicts import PROMISES, Verdict

if TYPE_CHECKING:
    from helikon_chaos.outcome import Outcome

FORMAT = 1


class ReportFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def clear(self) -> None:
        """Remove an earlier report, and nothing else that the folder may hold."""
        for trial in list(self.path.glob("trials/trial_*/trial.json")):
            shutil.rmtree(trial.parent)
        for section in self.path.glob("sections/section_*.json"):
            section.unlink()

    def add_trial(self, name: str, outcome: "Outcome", **about: Any) -> None:
        """`about` has `test`, `stack`, `rerun`, and `violates` for a runtime that was broken on purpose."""
        folder, evidence = self.path / "trials" / name, outcome.evidence
        files = {"record.jsonl": "".join(json.dumps(asdict(entry)) + "\n" for entry in evidence.entries)}
        # A report gets passed around, so it must not spread the secret whose leak it reports.
        withheld = bool(evidence.secrets) and not outcome.held("G9")
        if not withheld:
            files |= {f"logs/{log}": text for log, text in outcome.logs.items()}
            files |= {
                f"histories/{run}.json": history.to_json() for run, history in evidence.histories.items()
            }
        timeline = outcome.timeline
        trial = about | {
            "name": name,
            "at": time.time(),
            "checks": [
                asdict(check) | {"reasons": [_without(evidence.secrets, text) for text in check.reasons]}
                for check in outcome.checks.values()
            ],
            "runs": len(evidence.endings),
            "seconds": timeline.seconds,
            "lanes": {lane: [asdict(span) for span in spans] for lane, spans in timeline.lanes.items()},
            "story": [asdict(span) for span in timeline.story],
            "files": list(files),
            "withheld": withheld,
        }
        for file, text in (files | {"trial.json": json.dumps(trial)}).items():
            _write(folder / file, text)

    def add_section(self, title: str, html: str, data: Any = None) -> None:
        """More for the page. `html` is included as it is, so whoever makes it escapes it; `data` is JSON."""
        section = {"title": title, "html": html, "data": data, "at": time.time()}
        _write(self.path / "sections" / f"section_{uuid.uuid4().hex}.json", json.dumps(section))

    def finish(self, *, tests: list[dict[str, str]] | None = None) -> Path:
        """Write `report.json` and the page. `tests` are those that failed or were skipped."""
        trials, sections = self._load("trials/trial_*/trial.json"), self._load("sections/section_*.json")
        trials.sort(key=lambda trial: trial["test"].partition("::")[0])
        for trial in trials:
            trial["status"] = _status(trial)
        report = {
            "format": FORMAT,
            "guarantees": [_guarantee(name, trials) for name in PROMISES],
            "faults": _faults(trials),
            "tests": tests or [],
            "trials": trials,
            "sections": [{"title": section["title"], "data": section["data"]} for section in sections],
        }
        _write(self.path / "report.json", json.dumps(report, indent=1))
        pages = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
        )
        _write(
            self.path / "index.html", pages.get_template("page.html").render(report | {"sections": sections})
        )
        return self.path / "index.html"

    def _load(self, pattern: str) -> list[dict[str, Any]]:
        return sorted(
            (json.loads(file.read_bytes()) for file in self.path.glob(pattern)), key=lambda x: x["at"]
        )


def _status(trial: dict[str, Any]) -> str:
    verdicts = {check["name"]: check["verdict"] for check in trial["checks"]}
    if trial["violates"]:
        return "caught" if verdicts.get(trial["violates"]) == Verdict.VIOLATED else "missed"
    return next((verdict for verdict in Verdict if verdict in verdicts.values()), Verdict.UNKNOWN)


def _guarantee(name: str, trials: list[dict[str, Any]]) -> dict[str, Any]:
    counts = Counter(
        check["verdict"]
        for trial in trials
        for check in trial["checks"]
        if check["name"] == name and not trial["violates"]
    )
    return {
        "name": name,
        "promise": PROMISES[name],
        "verdict": next((verdict for verdict in Verdict if counts[verdict]), "untested"),
        "trials": {verdict: counts[verdict] for verdict in Verdict},
        "breakages_caught": sum(t["violates"] == name and t["status"] == "caught" for t in trials),
    }


def _faults(trials: list[dict[str, Any]]) -> list[dict[str, Any]]:
    fired: Counter[str] = Counter()
    recoveries: dict[str, list[float]] = defaultdict(list)
    for lane in (lane for trial in trials if not trial["violates"] for lane in trial["lanes"].values()):
        fired.update(span["label"] for span in lane if span["kind"] == "fault")
        for span in (span for span in lane if span["kind"] == "recovery"):
            recoveries[span["label"]].append(span["end"] - span["start"])
    return [
        {
            "name": name,
            "fired": count,
            "median_recovery": round(median(recoveries[name]), 3) if recoveries[name] else None,
            "longest_recovery": round(max(recoveries[name]), 3) if recoveries[name] else None,
        }
        for name, count in fired.most_common()
    ]


def _without(secrets: Any, text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]")
    return text


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8", errors="replace")
