"""Rules that name tools, shell commands or paths.

A rule is read in two ways. To deny or guard, it is enough that the call may match. To allow, the rules
together must certainly cover all of it.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import TypeAlias

from helikon_temporal.errors import RegistrationError
from helikon_temporal.posture import paths
from helikon_temporal.posture.commands import Command
from helikon_temporal.posture.footprint import Footprint


@dataclass(frozen=True, slots=True)
class ToolRule:
    """Tools by name, in any letter case. `*` and `?` are wildcards."""

    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[\w.*?-]+", self.name):
            raise RegistrationError(
                f"{self.name!r} is not a tool's name. For commands use CommandRule, for files PathRule."
            )

    def __str__(self) -> str:
        return f"the tool {self.name}"

    def may_match(self, footprint: Footprint) -> bool:
        return fnmatchcase(footprint.tool.lower(), self.name.lower())


@dataclass(frozen=True, slots=True)
class CommandRule:
    """A program, with any words that must follow it: `"curl"`, `"git push"`."""

    command: str

    def __post_init__(self) -> None:
        if not isinstance(self.command, str) or not re.fullmatch(r"[\w.+-]+( +[^\s*]+)*", self.command):
            raise RegistrationError(
                f"CommandRule takes a program's bare name and plain words, like 'git push': {self.command!r}"
            )

    def __str__(self) -> str:
        return f"the command `{self.command}`"

    def may_match(self, footprint: Footprint) -> bool:
        return bool(footprint.unreadable) or any(map(self._may_be, footprint.commands))

    def covers(self, command: Command) -> bool:
        words = tuple(self.command.split())
        return command.words[: len(words)] == words

    def _may_be(self, command: Command) -> bool:
        program, *words = self.command.split()
        if command.program != program.lower() and paths.UNKNOWN not in command.program:
            return False
        return _with_flags_apart(words) <= _with_flags_apart(command.arguments)


def _with_flags_apart(words: Sequence[str]) -> set[str]:
    """`-rf`, `-fr` and `-r -f` are the same."""
    clusters = set(filter(re.compile(r"-[A-Za-z]+").fullmatch, words))
    return set(words) - clusters | {f"-{letter}" for cluster in clusters for letter in cluster[1:]}


@dataclass(frozen=True, slots=True)
class PathRule:
    """Paths by glob, with all that is under them: `"*.pem"`, `"~/.aws"`, `"/srv/**/config"`."""

    glob: str

    def __post_init__(self) -> None:
        if not isinstance(self.glob, str) or not self.glob.strip():
            raise RegistrationError(f"PathRule takes a glob, like '*.pem': {self.glob!r}")

    def __str__(self) -> str:
        return f"the path {self.glob}"

    def may_match(self, footprint: Footprint) -> bool:
        glob = paths.normalise(paths.expand_home(self.glob))
        matches = _matcher(posixpath.join("/**", glob).lower())
        mentioned = (paths.absolute(path).lower() for path in footprint.mentioned_paths())
        return bool(footprint.unreadable) or any(map(matches, mentioned))

    def covers(self, path: str) -> bool:
        glob = paths.expand_home(self.glob)
        is_only_a_name = "/" not in glob and "*" in glob
        matches = _matcher(paths.absolute(f"**/{glob}" if is_only_a_name else glob))
        return paths.UNKNOWN not in path and matches(paths.absolute(path))


Rule: TypeAlias = ToolRule | CommandRule | PathRule


class _NameRule(ToolRule):
    """A bare word that denies or guards. Its author may have meant a tool or a program, so it is both."""

    def __str__(self) -> str:
        return self.name

    def may_match(self, footprint: Footprint) -> bool:
        return super().may_match(footprint) or any(self.name == c.program for c in footprint.commands)


def as_rule(rule: Rule | str) -> Rule:
    """A string is read by its form: `"git push"`, `"*.pem"` or `"~/.aws"`, `"Bash"`."""
    if not isinstance(rule, str):
        return rule
    if "(" in rule or not re.search(r"[ /.~]", rule):
        return ToolRule(rule)
    return CommandRule(rule) if re.match(r"[\w.+-]+ ", rule) else PathRule(rule)


def as_restriction(rule: Rule | str) -> Rule:
    read = as_rule(rule)
    return _NameRule(read.name) if isinstance(rule, str) and isinstance(read, ToolRule) else read


def covered(footprint: Footprint, rules: Sequence[Rule]) -> bool:
    """Whether allow rules name the tool, or else every command that it runs and every path it is given."""
    if any(rule.may_match(footprint) for rule in rules if isinstance(rule, ToolRule)):
        return True
    if not rules or footprint.unreadable or footprint.sets_variables:
        return False
    command_rules = [rule for rule in rules if isinstance(rule, CommandRule)]
    path_rules = [rule for rule in rules if isinstance(rule, PathRule)]
    verdicts = [any(rule.covers(command) for rule in command_rules) for command in footprint.commands]
    verdicts += [any(rule.covers(path) for rule in path_rules) for path in footprint.paths]
    return bool(verdicts) and all(verdicts)


@cache
def _matcher(pattern: str) -> Callable[[str], bool]:
    from wcmatch import glob

    tree = pattern.removesuffix("/**")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    return glob.compile([tree, posixpath.join(tree or "/", "**")], flags=flags).match
