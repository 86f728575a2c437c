"""Which files common programs change."""

import posixpath
from collections.abc import Callable, Sequence
from itertools import pairwise

from helikon_temporal.posture.commands import Change, Command, Effects, Options
from helikon_temporal.posture.launchers import LAUNCHERS
from helikon_temporal.posture.paths import UNKNOWN, home

Handler = Callable[[Command], Effects]


def effects_of(command: Command) -> Effects:
    handler = _HANDLERS.get(command.program.partition(".")[0])
    return handler(command) if handler else iter(())


def _operands(valued: str = "") -> Handler:
    """For a program that changes all its operands. `valued` lists the options that take a value."""
    return lambda command: map(Change, Options(command.arguments, valued).operands)


def _outputs(names: str, valued: str = "") -> Handler:
    """For a program that changes what these options name."""
    return lambda command: map(Change, Options(command.arguments, f"{names} {valued}").values(names))


def _remove(command: Command) -> Effects:
    options = Options(command.arguments)
    recursive = options.has("-r -R --recursive") or command.program != "rm"
    return (Change(path, wipes=recursive or path.endswith("**")) for path in options.operands if path)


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
    filters = "-e -f --exclude --include --filter --exclude-from --include-from --files-from"
    options = Options(command.arguments, filters if command.program == "rsync" else "-i -F -P -o")
    is_dry_run = command.program == "rsync" and options.has("-n --dry-run")
    if len(options.operands) > 1 and ":" not in options.operands[-1] and not is_dry_run:
        *sources, target = options.operands
        yield Change(target, wipes=options.has("--delete --delete-before --delete-after --delete-during"))
        yield from _arrivals([source.rpartition(":")[2] for source in sources if source[-1:] != "/"], target)


def _arrivals(sources: list[str], target: str) -> Effects:
    yield Change(target)
    if len(sources) > 1 or target.endswith(("/", ".")) or target == home():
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
    if options.has("-i --in-place --inplace"):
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


def _partition(command: Command) -> Effects:
    if {"-l", "--list", "-p", "--print", "print", "-d", "--dump"}.isdisjoint(command.arguments):
        yield from (Change(word) for word in command.arguments if word.startswith("/dev/"))


def _curl(command: Command) -> Effects:
    outputs = "-o --output --output-dir -D --dump-header -c --cookie-jar"
    options = Options(command.arguments, f"{outputs} -X -H -d -u -A -F -w")
    yield from map(Change, options.values(outputs))
    if options.has("-O --remote-name") and not options.has("--output-dir"):
        yield Change(UNKNOWN)


def _wget(command: Command) -> Effects:
    outputs = "-O --output-document -P --directory-prefix"
    options = Options(command.arguments, f"{outputs} -o")
    yield from map(Change, [*(options.values(outputs) or [UNKNOWN]), *options.values("-o")])


def _openssl(command: Command) -> Effects:
    return (Change(path) for option, path in pairwise(command.arguments) if option in ("-out", "-keyout"))


def _unzip(command: Command) -> Effects:
    options = Options(command.arguments, "-d")
    if not options.has("-l -p -t -v -Z"):
        yield Change(options.value("-d") or ".")


def _zip(command: Command) -> Effects:
    return map(Change, Options(command.arguments, "-x -i -P").operands[:1])


def _patch(command: Command) -> Effects:
    options = Options(command.arguments, "-p -i --input -d --directory -o --output")
    if not options.has("--dry-run"):
        path = options.value("-o --output") or next(iter(options.operands), UNKNOWN)
        yield Change(posixpath.join(options.value("-d --directory"), path))


def _git(command: Command) -> Effects:
    """Git looks after `.git` itself. These are the files that it is told by name to change."""
    leading = Options(command.arguments, "-C -c --git-dir --work-tree", leading=True)
    action, *arguments = leading.operands or [""]
    options = Options(arguments, "-b --branch --depth -c --config -o --origin -s --source")
    changed: Sequence[str] = ()
    if action == "clone":
        changed = options.operands[1:][-1:] or [UNKNOWN]
    elif action in ("rm", "mv", "restore") and not options.has("--cached --staged -S -n --dry-run"):
        changed = options.operands
    elif action == "checkout" and "--" in arguments:
        changed = arguments[arguments.index("--") + 1 :]
    elif action == "config":
        changed = _written_git_config(arguments)
    return (Change(posixpath.join(leading.value("-C"), path)) for path in changed)


def _written_git_config(arguments: list[str]) -> list[str]:
    """The file after `-f`, unless it is only read."""
    first = arguments[0] if arguments else ""
    is_write_subcommand = first in ("set", "unset", "edit", "rename-section", "remove-section")
    valued = "-f --file -t --type --default --comment --value"
    # Options end at the setting's name: its value may look like one.
    options = Options(arguments[1:] if is_write_subcommand else arguments, valued, leading=True)
    queries = "--get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool"
    sets_a_value = len(options.operands) > 1 and not options.has(queries)
    edits = options.has("--unset --unset-all --remove-section -e --edit")
    # After `get` or `list` the options have ended too, so no file is found.
    return options.values("-f --file") if is_write_subcommand or sets_a_value or edits else []


def _fetch_subcommand(command: Command) -> Effects:
    """`docker cp web:/app/.env .`, `aws s3 cp s3://bucket/file /etc/file`."""
    words = Options(command.arguments, "-n --namespace -c --profile --region --exclude --include").operands
    if "cp" in words[:2] and ":" not in words[-1]:
        yield from _arrivals([words[-2].rpartition(":")[2]] if len(words) > 1 else [], words[-1])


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


_WRITERS: dict[str, Handler] = {
    "rm rimraf trash trash-put": _remove,
    "rmdir unlink tee sponge mkfifo dos2unix unix2dos mkfs mkswap wipefs blkdiscard": _operands(),
    "sudoedit nano vi vim nvim ed ex emacs": _operands("-c --cmd -u"),
    "mkdir": _operands("-m --mode"),
    "shred": _operands("-n -s"),
    "touch": _operands("-r --reference -d --date -t"),
    "truncate fallocate": _operands("-s --size -r --reference -l --length"),
    "setfacl": _operands("-m --modify -x --remove"),
    "gpg sort": _outputs("-o --output", "-t -k"),
    "cc gcc g++ clang clang++ rustc go": _outputs("-o", "-I -L -l -D -W -f"),
    "7z 7za": _outputs("-o", "-p"),
    "cp mv ln install": _copy,
    "rsync scp": _sync,
    "docker podman kubectl aws gsutil": _fetch_subcommand,
    "chmod chown chgrp chattr rename": _set_attributes,
    "sed perl ruby yq": _edit_in_place,
    "awk gawk": _awk,
    "gzip gunzip bzip2 xz": _compress,
    "fdisk sfdisk sgdisk parted": _partition,
    "curl": _curl,
    "dd": _dd,
    "git": _git,
    "openssl": _openssl,
    "patch": _patch,
    "ssh-keygen": _ssh_keygen,
    "tar": _tar,
    "unzip": _unzip,
    "wget": _wget,
    "zip": _zip,
}
_HANDLERS = {
    program: handler
    for programs, handler in {**LAUNCHERS, **_WRITERS}.items()
    for program in programs.split()
}
