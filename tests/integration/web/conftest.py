import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.support import until

EXAMPLE = Path(__file__).parents[3] / "examples/approval_service"


class Program:
    """A Python module, run in the example's folder."""

    def __init__(self, client, *arguments):
        self._command = [sys.executable, "-m", *arguments]
        self._environment = os.environ | {"TEMPORAL_ADDRESS": client.service_client.config.target_host}
        self._process = None

    def start(self, **variables):
        self._process = subprocess.Popen(self._command, cwd=EXAMPLE, env=self._environment | variables)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Service(Program):
    def __init__(self, client):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        super().__init__(client, "uvicorn", "service:app", f"--port={self.port}", "--log-level=warning")

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="module")
async def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (path := next(found, None)) is None:
        pytest.skip("NOT TESTED: `chromium` is not on PATH (apt-get install chromium)")
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=path) as it:
        yield it


@pytest.fixture(scope="module")
def service(browser, client):
    service = Service(client)
    service.start()
    yield service
    service.kill()


@pytest.fixture
def worker(client):
    """`worker("module:attr")` gives a `helikon worker` that is not started yet."""
    made = []

    def make(target):
        made.append(Program(client, "helikon_temporal", "worker", target))
        return made[-1]

    yield make
    for program in made:
        program.kill()


@pytest.fixture
async def page(browser, service):
    await until(service.listens)
    errors = []
    async with await browser.new_context(base_url=f"http://127.0.0.1:{service.port}") as context:
        context.on("weberror", lambda error: errors.append(error.error))
        page = await context.new_page()
        await page.goto("/")
        yield page
    assert errors == []
