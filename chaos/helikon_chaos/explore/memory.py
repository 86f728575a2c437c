"""Failing schedules, kept to be tried first next time, with the model turns under which they failed."""

import hashlib
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from helikon_chaos.errors import ChaosError
from helikon_chaos.explore.schedule import Schedule
from helikon_chaos.explore.tape import Tape, Turn
from helikon_chaos.scenario import Scenario


@dataclass(frozen=True)
class _Kept:
    schedules: list[str] = field(default_factory=list)
    turns: dict[str, Turn] = field(default_factory=dict)


_FORMAT = TypeAdapter(_Kept)


class Memory:
    """Only a head start: a file that cannot be read or written is as good as none."""

    def __init__(self, project: Path, name: str, scenario: Scenario) -> None:
        factory = getattr(scenario.agent, "__qualname__", "")
        identity = repr((name, factory, scenario.input, scenario.ctx_seed)).encode(errors="replace")
        self._file = project / ".helikon" / "explorer" / f"{hashlib.sha256(identity).hexdigest()[:16]}.json"

    def recall(self) -> tuple[list[Schedule], Tape]:
        try:
            kept = _FORMAT.validate_json(self._file.read_bytes())
            return [Schedule.parse(text) for text in kept.schedules], kept.turns
        except (OSError, ValueError, ChaosError):
            return [], {}

    def keep(self, schedules: Sequence[Schedule], tape: Tape) -> None:
        with suppress(OSError, ValueError):
            if not schedules:
                self._file.unlink(missing_ok=True)
                return
            content = _FORMAT.dump_json(
                _Kept([str(schedule) for schedule in schedules], dict(tape)), indent=1
            )
            self._file.parent.mkdir(parents=True, exist_ok=True)
            (self._file.parent / ".gitignore").write_text("*\n")
            with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as draft:
                draft.write(content)
            Path(draft.name).replace(self._file)
