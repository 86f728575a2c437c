"""What a tool call would run and touch, as far as its arguments tell."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from time import thread_time

from helikon_temporal.agents.items import JsonObject
from helikon_temporal.agents.signature import ArgumentRole
from helikon_temporal.agents.tools import Tool, ToolEffect
from helikon_temporal.posture import paths
from helikon_temporal.posture.commands import Change, Command

MOST_STEPS = 20_000
_MOST_CPU_SECONDS = 0.2

_COMMAND_NAME = re.compile(r"commands?|cmd|script", re.IGNORECASE)
_PATH_NAME = re.compile(r"(.*(path|file|file_?name)s?)|target|dest(ination)?", re.IGNORECASE)
_DIRECTORY_NAMES = ("cwd", "workdir", "working_dir", "working_directory", "directory")


class Unreadable(Exception):
    """The call cannot be analysed. The message is written for the model."""


@dataclass(slots=True)
class Footprint:
    """All paths are normalised, but may be relative."""

    tool: str
    commands: list[Command] = field(default_factory=list)
    """Wrappers count, and so does what they wrap: `sudo rm x` is two commands."""
    paths: list[str] = field(default_factory=list)
    """The tool's path arguments and the files of shell redirections."""
    changes: list[Change] = field(default_factory=list)
    sets_variables: bool = False
    unreadable: str | None = None
    """Why the rest is incomplete, if it is."""
    steps: int = 0
    _deadline: float | None = None

    def parsing_deadline(self) -> float:
        self._deadline = self._deadline or thread_time() + _MOST_CPU_SECONDS
        return self._deadline

    def spend(self, steps: int = 1) -> None:
        """All work is counted, so that no call holds up the worker's heartbeats."""
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise Unreadable(f"The call has too many parts to check (the limit is {MOST_STEPS:,}).")

    def locate(self, path: str, directory: str = "") -> str:
        located = paths.normalise(path, directory)
        if len(located) > paths.LONGEST_PATH:
            raise Unreadable(f"A path is longer than the limit of {paths.LONGEST_PATH:,} characters.")
        self.spend(1 + len(located) // 16)
        return located

    def mentioned_paths(self) -> set[str]:
        """Everything that could be a path, whether it is read or written."""
        words = {
            paths.normalise(word.rpartition("=")[2].removeprefix("@"), command.directory)
            for command in self.commands
            for word in command.arguments
            if len(word) <= paths.LONGEST_PATH
        }
        return {*self.paths, *(change.path for change in self.changes), *words}


def footprint_of(tool: Tool, arguments: JsonObject) -> Footprint:
    footprint = Footprint(tool.name)
    try:
        for name, role in _roles(tool, arguments).items():
            if role is ArgumentRole.COMMAND:
                _add_commands(footprint, arguments.get(name), _directory(arguments))
            else:
                _add_paths(footprint, arguments.get(name), writes=tool.effect is not ToolEffect.READ_ONLY)
    except Unreadable as error:
        footprint.unreadable = str(error)
    return footprint


def _roles(tool: Tool, arguments: JsonObject) -> Mapping[str, ArgumentRole]:
    """Declared roles, and for the well-known tool names those that their arguments' names suggest."""
    match tool.name.lower():
        case "bash":
            role, usual_name = ArgumentRole.COMMAND, _COMMAND_NAME
        case "write" | "edit":
            role, usual_name = ArgumentRole.PATH, _PATH_NAME
        case _:
            return tool.roles
    if role in tool.roles.values():
        return tool.roles
    names = (
        list(filter(usual_name.fullmatch, arguments)) or list(tool.spec.parameters.get("properties", ()))[:1]
    )
    return {**dict.fromkeys(names, role), **tool.roles}


def _directory(arguments: JsonObject) -> str:
    given = (arguments.get(name) for name in _DIRECTORY_NAMES)
    return next((paths.expand_home(value) for value in given if isinstance(value, str)), "")


def _add_commands(footprint: Footprint, value: object, directory: str) -> None:
    from helikon_temporal.posture.shell import Shell

    scripts = list(_strings(value, footprint))
    if len(scripts) > 1 and " " not in scripts[0]:
        # Either several commands or one command's words. Both readings must be harmless.
        scripts = [shlex.join(scripts), *(script for script in scripts if " " in script)]
    for script in scripts:
        Shell(footprint, footprint.locate(directory)).read(script)


def _add_paths(footprint: Footprint, value: object, *, writes: bool) -> None:
    for text in _strings(value, footprint):
        path = footprint.locate(paths.expand_home(text.strip().removeprefix("file://")))
        footprint.paths.append(path)
        if writes:
            footprint.changes.append(Change(path))


def _strings(value: object, footprint: Footprint) -> Iterator[str]:
    pending = [value]
    while pending:
        footprint.spend()
        match pending.pop():
            case str(text):
                yield text
            case list(items):
                pending += reversed(items)
            case dict(entries):
                pending += entries.values()
