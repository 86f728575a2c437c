"""Figures, printed as Markdown and saved as JSON as soon as they are known."""

import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from traceback import print_exc
from typing import Any, Literal

import psutil

from benchmarks.rig import SCRATCH

RESULTS = SCRATCH / "results"
_COLUMN_WIDTH = 9


@dataclass(frozen=True)
class Target:
    bound: Literal["at most", "at least"]
    limit: float


def judge(value: float, target: Target | None) -> dict[str, str | None]:
    """The last two cells of a row."""
    if target is None:
        return {"target": None, "verdict": None}
    met = value <= target.limit if target.bound == "at most" else value >= target.limit
    return {"target": f"{target.bound} {target.limit:g}", "verdict": "met" if met else "MISSED"}


class Report:
    def __init__(self, suite: str) -> None:
        self._file = RESULTS / f"{suite}-{datetime.now(UTC):%Y%m%d-%H%M%S}.json"
        machine = (
            f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
            f"{platform.platform()}, Python {platform.python_version()}, "
            f"temporalio {version('temporalio')}, load {psutil.getloadavg()[0]:.1f} at the start"
        )
        self._saved: dict[str, Any] = {"arguments": sys.argv[1:], "machine": machine, "failed": []}
        self._title, self._widths = "", []
        print(machine, flush=True)

    def table(self, title: str) -> None:
        """Begin a table. Its first row names the columns."""
        self._title, self._widths = title, []
        print(f"\n## {title}\n", flush=True)

    def row(self, cells: dict[str, Any], *, label_width: int = 28) -> None:
        if not self._widths:
            self._widths = [label_width, *(max(len(name), _COLUMN_WIDTH) for name in list(cells)[1:])]
            self._print(list(cells))
            self._print(["-" * width for width in self._widths])
        self._print([_shown(value) for value in cells.values()])
        self.keep("tables", self._title, [*self._saved.get("tables", {}).get(self._title, []), cells])

    def keep(self, section: str, key: str, value: Any) -> None:
        """Save without printing."""
        self._saved.setdefault(section, {})[key] = value
        self._save()

    @contextmanager
    def surviving(self, name: str) -> Iterator[None]:
        """A failure is reported, and costs the suite none of its other figures."""
        try:
            yield
        except Exception:
            print(f"FAILED: {name}", flush=True)
            print_exc()
            self._saved["failed"].append(name)

    def finish(self) -> None:
        self._save()
        print(f"\nSaved in {self._file}", flush=True)
        if failed := self._saved["failed"]:
            sys.exit(f"Failed: {', '.join(failed)}")

    def _save(self) -> None:
        RESULTS.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._saved, indent=1))

    def _print(self, cells: list[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print(f"| {' | '.join(padded)} |", flush=True)


def _shown(value: Any) -> str:
    match value:
        case None:
            return ""
        case float() if abs(value) < 100:
            return f"{value:.3g}"
        case float() | int():
            return f"{value:,.0f}"
        case _:
            return str(value)
