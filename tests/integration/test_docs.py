"""The manual's examples run, and its links lead somewhere.

A page's Python blocks run in order as one program, with a connected `client`. A block that begins with a
file name in a comment is saved under that name instead, and pytest runs those that are tests.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import helikon_temporal

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# (\w+\.py)\n")
PROGRAM = """
import ast, asyncio, inspect, os, pathlib
from temporalio.client import Client

async def run_the_page(code):
    globals()["client"] = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    if inspect.iscoroutine(running := eval(code, globals())):
        await running

source = pathlib.Path("page.txt").read_text()
asyncio.run(run_the_page(compile(source, "page.txt", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)))
"""


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@each([page for page in PAGES if BLOCK.search(page.read_text())])
def test_the_examples_run(page, client, tmp_path):
    blocks = BLOCK.findall(page.read_text())
    files = {name[1]: block for block in blocks if (name := FILE_NAME.match(block))}
    files["page.txt"] = "\n".join(block for block in blocks if not FILE_NAME.match(block))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    commands = [["-c", PROGRAM]]
    if any(name.startswith("test_") for name in files):
        commands.append(["-m", "pytest", "-q", "--chaos-stack=local"])
    if "main.py" in files:
        commands.append(["main.py"])
    environment = os.environ | {"TEMPORAL_ADDRESS": client.service_client.config.target_host}
    for command in commands:
        done = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@each(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_page_names_every_export():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    assert set(helikon_temporal.__all__) - words == set()
