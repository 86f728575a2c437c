"""What happened in a trial, written so that SIGKILL loses none of it.

The harness and every worker append lines to one file, each line in a single `write`, so the file's order is
the order of events. It holds sizes and type names, never a model's or a tool's text.
"""

import json
import os
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from helikon_chaos.points import Step


class Kind(StrEnum):
    WORKER_UP = "worker up"
    WORKER_DOWN = "worker down"  # status
    STALLED = "stalled"  # seconds: the whole process got no time
    TAKEN = "taken"  # an attempt reached a worker: local
    BEGAN = "began"  # a model or tool was called. Tools: key, once, hooked. Models: agent, turn, errors
    ENDED = "ended"  # size, error (a type name), cancelled
    RELEASED = "released"  # the attempt returned to Temporal's SDK; error if it raised
    SEED = "seed"  # a context factory was given a seed, and again if it rejected it: digest, rejected
    FAULT = "fault"  # id, name, moment, disables, awaits_takeover
    HEALED = "healed"  # id
    RUN_STARTED = "run started"  # run, seed
    RUN_ENDED = "run ended"  # run, error, refused


@dataclass(frozen=True, slots=True)
class Entry:
    kind: str
    at: float
    who: str
    """A worker's name, `server` or `caller`."""
    step: Step | None = None
    data: dict[str, Any] = field(default_factory=dict)


class Record:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: list[Entry] = []
        self._read_to = 0

    def write(self, kind: str, who: str, step: Step | None = None, /, **data: Any) -> None:
        line = json.dumps(asdict(Entry(kind, time.time(), who, step, data))) + "\n"
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    def read(self, *kinds: str) -> list[Entry]:
        """Every entry so far, or those of the given kinds."""
        return [entry for entry in self.since(0) if not kinds or entry.kind in kinds]

    def since(self, position: int) -> list[Entry]:
        with self.path.open("a+b") as file:
            file.seek(self._read_to)
            for line in file:
                if not line.endswith(b"\n"):
                    break  # still being written
                self._read_to += len(line)
                fields = json.loads(line)
                self._entries.append(Entry(**fields | {"step": fields["step"] and Step(**fields["step"])}))
        return self._entries[position:]


def takeover(fault: Entry, later: Iterable[Entry]) -> Entry | None:
    """The first sign that a run went on without a fault's victim: work elsewhere, or the run's end."""
    lost = fault.step
    assert lost
    for entry in later:
        if entry.kind == Kind.RUN_ENDED and lost.belongs_to(entry.data["run"]):
            return entry
        if entry.kind == Kind.TAKEN and entry.who != fault.who and (step := entry.step):
            same_run = step.belongs_to(lost.workflow) or lost.belongs_to(step.workflow)
            if same_run and (step.id == lost.id or step.scheduled > lost.scheduled):
                return entry
    return None
