"""The built-in guards: which changes to files need someone's approval."""

import re
from fnmatch import fnmatchcase

from helikon_temporal.posture import paths
from helikon_temporal.posture.commands import Change
from helikon_temporal.posture.footprint import Footprint


def _trees(names: str) -> list[list[str]]:
    return [name.split("/") for name in names.split()]


_SYSTEM = _trees(
    "/bin /boot /dev /etc /lib /lib32 /lib64 /proc /sbin /sys /usr /var/lib/dpkg /var/lib/rpm "
    "/var/spool/cron /library /private/etc /system"
)
_SCRATCH = ("/dev/shm/", "/dev/tcp/", "/dev/udp/", "/usr/src/")
_HOMES = _trees(f"/root /home/{paths.UNKNOWN} /users/{paths.UNKNOWN}")
_ENV_FILE = re.compile(r"\.env(rc)?([^a-z].*)?", re.DOTALL)
_EVERYTHING = re.compile(r"(/(\*+|\.\*|\.\[[!^]\.\]\*|\.\?\?\*|\*\.\*))+$")
# So many steps up are meant to reach the root, from wherever they start.
_CLIMB = re.compile(r"(\.\./){3,}(?=(etc|usr|boot)/)")
_LONGEST_GLOB = 64


def objection_to(footprint: Footprint) -> str | None:
    """Why the call needs approval, if it does."""
    return next(filter(None, map(_objection, footprint.changes)), footprint.unreadable)


def _objection(change: Change) -> str | None:
    if change.wipes and _holds_a_home(paths.absolute(change.path)):
        return f"The call recursively deletes {change.path}: the root, a home or a system directory."
    if _is_system(change.path):
        return f"The call changes {change.path}, a protected system path."
    if name := _protected_name(change.path):
        return f"The call changes {change.path}, and {name} is protected."
    return None


def _holds_a_home(path: str) -> bool:
    parts = _EVERYTHING.sub("", path).rstrip("/").lower().split("/")
    trees = [*_HOMES, *_SYSTEM, paths.normalise(paths.home()).lower().split("/")]
    return any(len(parts) <= len(tree) and all(map(_may_name, parts, tree)) for tree in trees)


def _is_system(path: str) -> bool:
    if path.startswith(".."):
        path = path[climb.end() - 1 :] if (climb := _CLIMB.match(path)) else paths.absolute(path)
    if not path.startswith("/") or paths.is_stream(path) or f"{path}/".startswith(_SCRATCH):
        return False
    parts = path.lower().split("/")
    return any(len(parts) >= len(tree) and all(map(_may_name, parts, tree)) for tree in _SYSTEM)


def _protected_name(path: str) -> str | None:
    parts = path.lower().split("/")
    for part in parts:
        for name in (".git", ".ssh"):
            if part.startswith(".") and _may_name(part, name):
                return name
    last = parts[-1]
    return (
        ".env*" if last.startswith(".") and (_ENV_FILE.fullmatch(last) or _may_name(last, ".env")) else None
    )


def _may_name(part: str, name: str) -> bool:
    """Whether a path's component, which may be a glob, can be `name`. `UNKNOWN` is any name."""
    if name in (part, paths.UNKNOWN):
        return True
    is_glob = "*" in part or "?" in part or "[" in part
    return is_glob and len(part) <= _LONGEST_GLOB and fnmatchcase(name, part)
