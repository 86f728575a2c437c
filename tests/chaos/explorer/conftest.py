import pytest

from helikon_chaos.explore import fixture
from helikon_chaos.explore.memory import Memory


@pytest.fixture(autouse=True)
def _own_memory(monkeypatch, tmp_path):
    """What one run of the suite found must not steer the next."""
    monkeypatch.setattr(fixture, "Memory", lambda _, *key: Memory(tmp_path, *key))
