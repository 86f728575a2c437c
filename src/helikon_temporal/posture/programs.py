"""What common programs do with their arguments: which files they change, and which commands they start."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import TypeAlias

from helikon_temporal.posture.paths import UNKNOWN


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


def effects_of(command: Command) -> Effects:
    program = command.program
    if program in _WRAPPERS:
        yield from _wrapper(command)
    if program in _CHANGE_OPERANDS:
        yield from map(Change, Options(command.arguments, _CHANGE_OPERANDS[program]).operands)
    if program in _OUTPUT_OPTIONS:
        outputs, others = _OUTPUT_OPTIONS[program]
        yield from map(Change, Options(command.arguments, f"{outputs} {others}").values(outputs))
    if handler := _HANDLERS.get(program.partition(".")[0]):
        yield from handler(command)


# program: (options that take a value, operands before the command)
_WRAPPERS = {
    **dict.fromkeys(["builtin", "busybox", "command", "coproc", "nohup", "setsid", "unbuffer"], ("", 0)),
    "chroot": ("", 1),
    "doas": ("-u -C", 0),
    "env": ("-u --unset -C --chdir -S --split-string", 0),
    "exec": ("-a", 0),
    "flock": ("-w --timeout -E", 1),
    "ionice": ("-c -n --class", 0),
    "nice": ("-n --adjustment", 0),
    "stdbuf": ("-i -o -e", 0),
    "strace": ("-e -o -p -s", 0),
    "sudo": ("-u --user -g --group -h -p -C -D --chdir -R -T -U", 0),
    "taskset": ("", 1),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-s --signal -k --kill-after", 1),
}
# program: options that take a value
_CHANGE_OPERANDS = {
    **dict.fromkeys(["rmdir", "unlink", "tee", "sponge", "mkfifo", "wipefs", "blkdiscard", "sudoedit"], ""),
    "mkdir": "-m --mode",
    "shred": "-n -s",
    "touch": "-r --reference -d --date -t",
    "truncate": "-s --size -r --reference",
}
# program: (options that name an output, other options that take a value)
_OUTPUT_OPTIONS = {
    "curl": ("-o --output --output-dir -D --dump-header -c --cookie-jar", "-X -H -d -u -A -F"),
    "gpg": ("-o --output", ""),
    "sort": ("-o --output", "-t -k"),
    "unzip": ("-d", ""),
    "wget": ("-O --output-document -P --directory-prefix -o", ""),
}
_LONGEST_FILLING = 512
_MOST_SLOTS = 8
_ASSIGNMENT = re.compile(r"\w+=|-$")


def _filled(template: str, slot: str, value: str) -> str:
    """Bounded, since many slots and a long value would multiply."""
    return template.replace(slot, value if len(value) <= _LONGEST_FILLING else UNKNOWN, _MOST_SLOTS)


def _wrapper(command: Command) -> Effects:
    valued, skipped = _WRAPPERS[command.program]
    options = Options(command.arguments, valued, leading=True)
    if command.program == "command" and options.has("-v -V"):
        return
    words = options.operands[skipped:]
    words = words[len(list(takewhile(_ASSIGNMENT.match, words))) :]
    if command.program == "env" and (script := options.value("-S --split-string")):
        yield Runs(" ".join([script, *words]))
    elif words[:1] == ["-c"]:
        yield Runs(" ".join(words[1:]))
    else:
        yield Runs(words, options.value("--chdir -D -C"))


def _shell(command: Command) -> Effects:
    options = Options(command.arguments, "-o -O --rcfile --init-file", leading=True)
    if options.has("-c") and options.operands:
        script, *parameters = options.operands
        yield Runs(_filled(script, "$1", parameters[1]) if len(parameters) > 1 else script)
    elif command.stdin and (options.has("-s") or options.operands in ([], ["-"], ["/dev/stdin"])):
        yield Runs(command.stdin)


def _su(command: Command) -> Effects:
    yield Runs(Options(command.arguments, "-c --command").value("-c --command") or command.stdin or "")


def _eval(command: Command) -> Effects:
    yield Runs(" ".join(Options(command.arguments, "-n --interval", leading=True).operands))


def _trap(command: Command) -> Effects:
    yield from map(Runs, Options(command.arguments).operands[:1])


def _run_subcommand(command: Command) -> Effects:
    if command.arguments[:1] in (("run",), ("exec",)):
        valued = "--with --python -p --project --directory -n --name"
        yield Runs(Options(command.arguments[1:], valued, leading=True).operands)


def _xargs(command: Command) -> Effects:
    options = Options(command.arguments, "-I -n -P -d -L -s -a -E --max-args --max-procs", leading=True)
    inputs = (command.stdin or UNKNOWN).split()
    if slot := options.value("-I"):
        for item in inputs:
            yield Runs([_filled(word, slot, item) for word in options.operands])
    elif options.operands:
        yield Runs([*options.operands, *inputs])


def _find(command: Command) -> Effects:
    arguments = [word for word in command.arguments if word not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    names = _found_names(arguments)
    deletes, actions = "-delete" in arguments, []
    words = iter(arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            action = list(takewhile(lambda part: part not in (";", "+"), words))
            # find does the recursing, so even a plain `rm` empties the tree.
            actions.append([*action, "-r"] if action[:1] == ["rm"] else action)
    for found in (posixpath.join(root, name) for root in roots for name in names):
        if deletes:
            yield Change(found, wipes=True)
        for action in actions:
            yield Runs([_filled(part, "{}", found) for part in action])


def _found_names(arguments: list[str]) -> list[str]:
    """What `find` selects under each root: all of it, some names, or a part that is not known."""
    some = f"{UNKNOWN}/{UNKNOWN}"
    if not {"-not", "!", "-prune"}.isdisjoint(arguments):
        return [some]
    if names := [name for test, name in pairwise(arguments) if test in ("-name", "-iname")]:
        return [name if name == "*" else f"{UNKNOWN}/{name}" for name in names[:8]]
    tests = re.compile(r"-(i?path|i?regex|[acm](time|min)|newer|size|empty|(no)?user|group|inum|perm|xtype)")
    return [some] if any(map(tests.fullmatch, arguments)) else ["*"]


def _remove(command: Command) -> Effects:
    options = Options(command.arguments)
    recursive = options.has("-r -R --recursive") or command.program == "rimraf"
    return (Change(path, wipes=recursive) for path in options.operands if path)


def _copy(command: Command) -> Effects:
    valued = "-t --target-directory -S --suffix -m --mode -o --owner -g --group"
    options = Options(command.arguments, valued)
    sources = options.operands
    if command.program == "install" and options.has("-d --directory"):
        yield from map(Change, sources)
        return
    if not (target := options.value("-t --target-directory")):
        sources, target = (sources[:-1], sources[-1]) if len(sources) > 1 else (sources, ".")
    yield from _arrivals(sources, target)
    if command.program == "mv":
        yield from (Change(source, wipes=True) for source in sources)


def _sync(command: Command) -> Effects:
    valued = "-e --exclude --include --filter" if command.program == "rsync" else "-i -F -P -o"
    options = Options(command.arguments, valued)
    is_dry_run = command.program == "rsync" and options.has("-n --dry-run")
    if len(options.operands) > 1 and ":" not in options.operands[-1] and not is_dry_run:
        *sources, target = options.operands
        yield Change(target, wipes=options.has("--delete --delete-before --delete-after --delete-during"))
        yield from _arrivals([source.rpartition(":")[2] for source in sources if source[-1:] != "/"], target)


def _arrivals(sources: list[str], target: str) -> Effects:
    yield Change(target)
    if len(sources) > 1 or target.endswith(("/", ".")):
        for source in sources:
            yield Change(posixpath.join(target, posixpath.basename(source.rstrip("/"))))


def _set_attributes(command: Command) -> Effects:
    options = Options(command.arguments, "--reference")
    # In `chmod -x file` the mode looks like an option.
    only_paths = options.has("--reference -x -w -r -i")
    for path in options.operands[0 if only_paths else 1 :]:
        yield Change(path)
        if path == "/" and options.has("-R --recursive"):
            yield Change("/*")


def _edit_in_place(command: Command) -> Effects:
    scripts = "-e --expression -f --file" if command.program == "sed" else "-e"
    options = Options(command.arguments, f"{scripts} -M -I")
    if options.has("-i --in-place"):
        operands = list(filter(None, options.operands))
        yield from map(Change, operands if options.has(scripts) else operands[1:])


def _awk(command: Command) -> Effects:
    options = Options(command.arguments, "-i -v -F -f")
    if options.value("-i") == "inplace":
        yield from map(Change, options.operands[0 if options.has("-f") else 1 :])


def _compress(command: Command) -> Effects:
    options = Options(command.arguments)
    if not options.has("-c --stdout -l --list -t --test"):
        yield from map(Change, options.operands)


def _dd(command: Command) -> Effects:
    return (Change(word.removeprefix("of=")) for word in command.arguments if word.startswith("of="))


def _format_disk(command: Command) -> Effects:
    return map(Change, Options(command.arguments).operands)


def _tar(command: Command) -> Effects:
    first, *rest = command.arguments or ("",)
    options = Options([first if first.startswith("-") else f"-{first}", *rest], "-f --file -C --directory")
    if options.has("-x --extract") and not options.has("-O --to-stdout"):
        yield Change(options.value("-C --directory") or ".")
    elif options.has("-c --create -r --append -u --update"):
        yield from map(Change, options.values("-f --file"))


def _ssh_keygen(command: Command) -> Effects:
    options = Options(command.arguments, "-f -t -b -C -N -F -R")
    if not options.has("-l -y -F -e -L"):
        yield Change(options.value("-f") or ".ssh")


_HANDLERS: dict[str, Callable[[Command], Effects]] = {
    program: handler
    for programs, handler in {
        "sh bash zsh dash ksh ash": _shell,
        "su runuser": _su,
        "eval watch": _eval,
        "trap": _trap,
        "uv poetry pipenv pdm conda bundle": _run_subcommand,
        "xargs": _xargs,
        "find": _find,
        "rm rimraf": _remove,
        "cp mv ln install": _copy,
        "rsync scp": _sync,
        "chmod chown chgrp chattr": _set_attributes,
        "sed perl": _edit_in_place,
        "awk gawk": _awk,
        "gzip gunzip bzip2 xz": _compress,
        "dd": _dd,
        "mkfs mkswap": _format_disk,
        "tar": _tar,
        "ssh-keygen": _ssh_keygen,
    }.items()
    for program in programs.split()
}
