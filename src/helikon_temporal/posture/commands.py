"""One command, its options, and the two kinds of effect that it can have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Command:
    """One program and its arguments, after quote removal and expansion."""

    words: tuple[str, ...]
    directory: str = ""
    stdin: str | None = None
    """Its input, when the script spells that out."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2].lower()

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]


@dataclass(frozen=True, slots=True)
class Change:
    """A path is written, created or removed. `wipes`: so is everything under it."""

    path: str
    wipes: bool = False


@dataclass(frozen=True, slots=True)
class Runs:
    """Another command is started: shell source, or a program's words."""

    command: str | Sequence[str]
    directory: str = ""


Effects: TypeAlias = Iterator[Change | Runs]


class Options:
    """A command line split as getopt would, but passing over options that it was not told about.

    `valued` lists the options that take a value. With `leading`, options end at the first operand.
    """

    def __init__(self, arguments: Sequence[str], valued: str = "", *, leading: bool = False) -> None:
        self.operands: list[str] = []
        self._given: dict[str, str] = {}
        self._valued = valued.split()
        words = iter(arguments)
        for word in words:
            if word == "--":
                self.operands += words
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self._given[name] = next(words, "") if name in self._valued and not equals else value
            elif word.startswith("-") and word != "-":
                self._read_cluster(word, words)
            else:
                self.operands += [word, *words] if leading else [word]

    def _read_cluster(self, word: str, rest: Iterator[str]) -> None:
        for end, letter in enumerate(word[1:], 2):
            if f"-{letter}" in self._valued:
                self._given[f"-{letter}"] = word[end:] or next(rest, "")
                return
            self._given[f"-{letter}"] = ""

    def has(self, names: str) -> bool:
        return any(name in self._given for name in names.split())

    def values(self, names: str) -> list[str]:
        return [self._given[name] for name in names.split() if self._given.get(name)]

    def value(self, names: str) -> str:
        return next(iter(self.values(names)), "")
