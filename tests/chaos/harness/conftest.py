import os
import subprocess
import sys
import textwrap
import uuid
from contextlib import suppress

import psutil
import pytest

PRELUDE = """
import asyncio, pathlib, signal, pytest
from helikon_chaos import *
from helikon_temporal import LlmAgent, tool
from helikon_temporal.testing import ScriptedModel, call

pytestmark = pytest.mark.chaos

@tool
def charge() -> str:
    '''Charge the card.'''
    return "charged"

def make_agent(world):
    return LlmAgent(name="shop", model=ScriptedModel([call("charge"), "done"]), tools=[charge])

shop = Scenario(agent=make_agent, input="Charge it")
"""


class Project:
    """A user's project with no pytest configuration, and pytest as a process of its own."""

    def __init__(self, folder):
        self.folder = folder
        self._mark = uuid.uuid4().hex
        self._started = []
        (folder / "tmp").mkdir()

    def write(self, tests):
        (self.folder / "test_it.py").write_text(PRELUDE + textwrap.dedent(tests))

    def start(self, *arguments, **environment):
        own = {"HELIKON_TEST_MARK": self._mark, "TMPDIR": str(self.folder / "tmp"), "COLUMNS": "200"}
        self._started.append(
            subprocess.Popen(
                [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *arguments],
                cwd=self.folder,
                env=os.environ | own | environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        )
        return self._started[-1]

    def pytest(self, *arguments, **environment):
        return self.start(*arguments, **environment).communicate()[0]

    def processes(self):
        """Every living process that descends from this project's pytest, orphans included."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HELIKON_TEST_MARK") == self._mark:
                    found.append(process)
        return found

    def leftovers(self):
        return [*self.processes(), *(self.folder / "tmp").glob("helikon-chaos-*")]

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def shared_server(chaos_lab):
    """The option that lets a project's pytest use this session's server, which is quicker than its own."""
    return f"--chaos-stack={chaos_lab.stack.address}/{chaos_lab.stack.namespace}"
