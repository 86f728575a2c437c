import subprocess
import sys

import helikon_temporal
from helikon_temporal import errors


def test_all_lists_what_the_package_imports():
    imported = {
        name
        for name, value in vars(helikon_temporal).items()
        if not name.startswith("_") and type(value) is not type(sys)
    }
    assert imported == set(helikon_temporal.__all__)


def test_every_error_is_exported_and_in_the_tree():
    names = [
        name
        for name, value in vars(errors).items()
        if isinstance(value, type) and issubclass(value, Exception)
    ]
    assert [
        name for name in names if name not in helikon_temporal.__all__ or name not in errors.__doc__
    ] == []


def test_importing_loads_no_extra():
    code = "import sys, helikon_temporal; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "pydantic" in loaded
    assert not loaded & {"anthropic", "helikon_chaos", "mcp", "obstore", "openai", "sqlalchemy", "typer"}
