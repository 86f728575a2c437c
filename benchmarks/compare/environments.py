"""A virtual environment for each of the other libraries, made on first use. Delete one to upgrade it."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.compare.lineup import Contestant
from benchmarks.rig import SCRATCH


def python_for(contestant: Contestant) -> Path:
    if contestant.requirement is None:
        return Path(sys.executable)
    folder = SCRATCH / "environments" / contestant.module
    python, installed = folder / "bin" / "python", folder / ".installed"
    if not installed.exists():
        print(f"Installing {contestant.requirement} in {folder}", flush=True)
        _uv("venv", "--clear", "--python", sys.executable, folder)
        _uv("pip", "install", "--python", python, contestant.requirement)
        installed.touch()
    return python


def versions(python: Path) -> dict[str, str]:
    packages = json.loads(_uv("pip", "list", "--format", "json", "--python", python))
    return {package["name"]: package["version"] for package in packages}


def _uv(*arguments: str | Path) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "uv", "--quiet", *arguments])
