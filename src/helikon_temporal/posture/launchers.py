"""Programs that start other commands."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from helikon_temporal.posture.commands import Change, Command, Effects, Options, Runs
from helikon_temporal.posture.paths import UNKNOWN

# program: (options that take a value, operands before the command)
_WRAPPERS = {
    **dict.fromkeys(["builtin", "busybox", "command", "coproc", "nohup", "setsid", "unbuffer"], ("", 0)),
    **dict.fromkeys(["npx", "bunx", "uvx"], ("-p --package --from --with", 0)),
    **dict.fromkeys(["cross-env", "dotenv", "dotenv-cli"], ("-e -c -v", 0)),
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
    "xvfb-run": ("-n -s -e -f", 0),
}
_LONGEST_FILLING = 512
_MOST_SLOTS = 8
_ASSIGNMENT = re.compile(r"\w+=|-$")
_NARROWING = re.compile(r"-(i?regex|[acm](time|min)|newer|size|empty|(no)?user|group|inum|perm|xtype)")


def _filled(template: str, slot: str, value: str) -> str:
    """Bounded, since many slots and a long value would multiply."""
    return template.replace(slot, value if len(value) <= _LONGEST_FILLING else UNKNOWN, _MOST_SLOTS)


def _wrapper(command: Command) -> Effects:
    valued, skipped = _WRAPPERS.get(command.program, ("", 0))
    options = Options(command.arguments, valued, leading=True)
    if command.program == "command" and options.has("-v -V"):
        return
    words = options.operands[skipped:]
    words = words[len(list(takewhile(_ASSIGNMENT.match, words))) :]
    if command.program == "env" and (script := options.value("-S --split-string")):
        yield Runs(" ".join([script, *words]))
    elif command.program == "sudo" and options.has("-s --shell -i --login") and len(words) < 2:
        yield Runs(words[0] if words else command.stdin or "")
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


def _parallel(command: Command) -> Effects:
    words = Options(command.arguments, "-j --jobs -n", leading=True).operands
    template = list(takewhile(":::".__ne__, words))
    script = " ".join(template if "{}" in "".join(template) else [*template, "{}"])
    for item in words[len(template) + 1 :] or (command.stdin or UNKNOWN).split():
        yield Runs(_filled(script, "{}", item))


def _find(command: Command) -> Effects:
    actions = []
    words = iter(command.arguments)
    for word in words:
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            actions.append(list(takewhile(lambda part: part not in (";", "+"), words)))
    deletes = "-delete" in command.arguments
    for found in found_by(command):
        if deletes:
            yield Change(found, wipes=True)
        for action in actions:
            yield Runs([_filled(part, "{}", found) for part in action])


def found_by(find: Command) -> Iterator[str]:
    arguments = [word for word in find.arguments if word not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments)) or ["."]
    names = _found_names(arguments)
    return (posixpath.join(root, name) for root in roots for name in names)


def _found_names(arguments: list[str]) -> list[str]:
    """What `find` selects under each root: all of it, some names, or a part that is not known."""
    words = _selecting(arguments)
    tests = list(pairwise(words))
    names = [name for test, name in tests if test in ("-name", "-iname")][:8]
    globs = [glob for test, glob in tests if test in ("-path", "-ipath")][:8]
    found = ["**" if name == "*" else f"{UNKNOWN}/{name}" for name in names]
    found += [f"{UNKNOWN}/{glob.lstrip('/')}" for glob in globs]
    return found or [f"{UNKNOWN}/{UNKNOWN}" if any(map(_NARROWING.fullmatch, arguments)) else "**"]


def _selecting(arguments: list[str]) -> list[str]:
    """Without what is only named to be spared: `X -prune -o`, `! -name X` and `! ( ... )`."""
    kept: list[str] = []
    words = iter(arguments)
    for word in words:
        if word == "-o" and "-prune" in kept[-2:]:
            kept.clear()
        elif word not in ("!", "-not"):
            kept.append(word)
        elif next(words, "") == "(":
            list(takewhile(")".__ne__, words))
    return kept


LAUNCHERS = {
    " ".join(_WRAPPERS): _wrapper,
    "sh bash zsh dash ksh ash fish": _shell,
    "su runuser": _su,
    "eval watch": _eval,
    "trap": _trap,
    "uv poetry pipenv pdm conda bundle pnpm": _run_subcommand,
    "xargs": _xargs,
    "parallel": _parallel,
    "find": _find,
}
