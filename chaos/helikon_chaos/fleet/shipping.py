"""Getting a test's functions, and the surroundings that they expect, into another process."""

import importlib.abc
import importlib.machinery
import importlib.util
import io
import marshal
import os
import pickle
import site
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, Self

import cloudpickle

from helikon_chaos.errors import ChaosError

LIBRARY_FOLDERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_OUR_PACKAGES = ("helikon_chaos", "helikon_temporal")


@dataclass(frozen=True)
class Parcel:
    """Closures travel by value, and whatever a module defines travels by name."""

    pickled: bytes
    environment: dict[str, str]
    folder: Path
    path: list[str]
    modules: dict[str, str]
    """The files of the user's own modules. pytest imports some that are on no path."""

    @classmethod
    def of(cls, value: object) -> Self:
        try:
            _Pickler(pickled := io.BytesIO()).dump(value)
        except (TypeError, pickle.PicklingError) as error:
            raise ChaosError(
                f"The scenario cannot be sent to a worker process: {error}. Make connections, locks and "
                "clients inside its `agent`, or give `worker` and `client` as functions of the world."
            ) from error
        own = {name: file for name, file in _module_files().items() if not _is_library(name, file)}
        return cls(pickled.getvalue(), dict(os.environ), Path.cwd(), list(sys.path), own)

    def open(self) -> Any:
        os.environ.clear()
        os.environ.update(self.environment)
        os.chdir(self.folder)
        sys.path[:] = self.path
        sys.meta_path.append(_KnownFiles(self.modules))
        return pickle.loads(self.pickled)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle forgets which file a closure came from. Tracebacks and the explorer need to know."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _KnownFiles(importlib.abc.MetaPathFinder):
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if fullname in self._files:
            return importlib.util.spec_from_file_location(fullname, self._files[fullname])
        if any(name.startswith(f"{fullname}.") for name in self._files):
            return importlib.machinery.ModuleSpec(fullname, None, is_package=True)
        return None


def loaded_libraries() -> list[str]:
    """The modules of this process that are installed, as opposed to the user's own."""
    return [name for name, file in _module_files().items() if _is_library(name, file)]


def _module_files() -> dict[str, str]:
    # Through __dict__, because asking a lazy module for an attribute would load it.
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return {name: file for name, file in files.items() if isinstance(file, str) and name != "__main__"}


def _is_library(name: str, file: str) -> bool:
    return file.startswith(LIBRARY_FOLDERS) or name.partition(".")[0] in _OUR_PACKAGES
