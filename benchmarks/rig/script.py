"""What the scripted model does in a run, whichever library runs it."""

import json
import secrets
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from benchmarks.rig.text import text

INSTRUCTIONS = "Fetch the pages that the user asks for, and then say what you have read."


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Script:
    """`turns` turns of `width` calls that return `size` bytes each, and then an answer.

    It travels as the run's prompt. The answer is a checksum of the results that reached the model, so a run
    that skips, cuts or reorders any of them is caught.
    """

    turns: int
    width: int = 1
    size: int = 2_000
    id: str = field(default_factory=lambda: secrets.token_hex(6))

    @property
    def prompt(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, prompt: str) -> Self:
        return cls(**json.loads(prompt))

    def calls(self, turn: int) -> list[dict[str, Any]]:
        """The arguments of the turn's calls to `fetch`. None once it is time to answer."""
        width = self.width if turn < self.turns else 0
        return [{"page": f"{self.id}-{turn}-{index}", "size": self.size} for index in range(width)]

    def answer(self, *, from_turn: int = 0) -> str:
        calls = (call for turn in range(from_turn, self.turns) for call in self.calls(turn))
        return answer(text(call["page"], call["size"]) for call in calls)

    def check(self, given: str, *, from_turn: int = 0) -> None:
        require(given, self.answer(from_turn=from_turn))


async def fetch(page: str, size: int) -> str:
    """Fetch a page."""
    return text(page, size)


def answer(results: Iterable[str]) -> str:
    checksum = pages = 0
    for result in results:
        checksum, pages = zlib.crc32(result.encode(), checksum), pages + 1
    return f"I have read {pages} pages, whose checksum is {checksum:08x}."


def require(given: object, expected: object) -> None:
    if given != expected:
        raise WrongAnswer(f"Expected {expected!r:.200}, and got {given!r:.200}")
