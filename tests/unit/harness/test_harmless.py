"""Installing the library neither slows nor breaks anyone's pytest."""

import subprocess
import sys


def pytest_in(folder, tests, *options):
    (folder / "test_it.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_the_plugin_imports_nothing_heavy(tmp_path):
    tests = """
import sys
def test_modules(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("helikon_chaos")
    assert not {"temporalio", "helikon_temporal", "docker", "jinja2", "cloudpickle"} & set(sys.modules)
"""
    output = pytest_in(tmp_path, tests)

    assert "1 passed" in output
    assert "= chaos =" not in output


def test_without_the_extra_only_chaos_tests_fail_and_say_what_to_install(tmp_path):
    (tmp_path / "conftest.py").write_text("import sys\nsys.modules.update(cloudpickle=None, toxiproxy=None)")
    tests = """
import pytest
def test_plain(): pass
def test_fixture(chaos): pass
def test_import():
    with pytest.raises(ImportError, match=r"helikon-temporal\\[chaos\\]"):
        from helikon_chaos import Scenario
"""
    output = pytest_in(tmp_path, tests)

    assert "2 passed, 1 error" in output
    assert "pip install 'helikon-temporal[chaos]'" in output


def test_a_project_may_have_a_fixture_named_chaos_of_its_own(tmp_path):
    tests = """
import pytest
@pytest.fixture
def chaos(): return 5
def test_mine(chaos): assert chaos == 5
"""
    assert "1 passed" in pytest_in(tmp_path, tests)
