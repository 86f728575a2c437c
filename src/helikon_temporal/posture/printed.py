"""What a command prints, as far as its words tell. That may become another command's arguments."""

import posixpath

from helikon_temporal.posture.commands import Command, Options
from helikon_temporal.posture.launchers import found_by
from helikon_temporal.posture.paths import UNKNOWN


def printed_by(command: Command) -> str | None:
    match command.program:
        case "echo" | "printf" | "which" | "command" | "realpath":
            operands = Options(command.arguments, leading=True).operands
            return " ".join(word for word in operands if not word.startswith("%")).replace("\\n", "\n")
        case "cat" | "tee":
            return command.stdin
        case "dirname" if len(command.arguments) == 1 and command.arguments[0].startswith("/"):
            return posixpath.dirname(command.arguments[0].rstrip("/")) or "/"
        case "ls":
            return "\n".join(word for word in Options(command.arguments).operands if "*" in word) or "*"
        case "find" if {"-exec", "-execdir", "-printf"}.isdisjoint(command.arguments):
            return "\n".join(found_by(command))
        case "grep" | "rg":
            return _matching_files(command)
        case "git" if command.arguments == ("rev-parse", "--git-dir"):
            return ".git"
    return None


def _matching_files(grep: Command) -> str | None:
    options = Options(grep.arguments, "-e -f -g --glob -t --include --exclude --exclude-dir")
    if not options.has("-l --files-with-matches"):
        return None
    roots = options.operands[0 if options.has("-e -f") else 1 :]
    return "\n".join(posixpath.join(root, UNKNOWN, UNKNOWN) for root in roots)
