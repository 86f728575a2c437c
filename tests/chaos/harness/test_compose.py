"""The stack in compose/ comes up healthy, on loopback, and runs an agent."""

import json
import os
import shutil
import subprocess
import urllib.request
import uuid
from pathlib import Path

import docker
import pytest
from temporalio.client import Client

from helikon_chaos.images import TEMPORAL, TOXIPROXY
from helikon_chaos.stack.base import free_ports
from helikon_temporal import LlmAgent, TemporalAgentWorker, TemporalRunner
from helikon_temporal.testing import ScriptedModel

pytestmark = pytest.mark.chaos

FILE = Path(__file__).parents[3] / "compose" / "compose.yaml"
PORTS = ["HELIKON_TEMPORAL_PORT", "HELIKON_UI_PORT", "HELIKON_PROXIED_PORT", "HELIKON_TOXIPROXY_PORT"]


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            if "--wait" in subprocess.run([*command, "up", "--help"], capture_output=True, text=True).stdout:
                return command
    pytest.skip("COMPOSE WAS NOT TESTED: it needs Docker Compose 2 or later (docker-compose on conda-forge)")


@pytest.fixture
def images():
    try:
        engine = docker.from_env()
    except docker.errors.DockerException:
        pytest.skip("COMPOSE WAS NOT TESTED: no Docker engine answers")
    images = {image.variable: image.find(engine) for image in (TEMPORAL, TOXIPROXY)}
    if not all(images.values()):
        pytest.skip("COMPOSE WAS NOT TESTED: pull its images, or run `python -m helikon_chaos.images`")
    return images


async def test_the_stack_comes_up_healthy_and_runs_an_agent(images):
    ports = dict(zip(PORTS, map(str, free_ports(len(PORTS))), strict=True))
    command = [*compose_command(), "--file", FILE, "--project-name", f"helikon-{uuid.uuid4().hex[:8]}"]

    def compose(*arguments):
        return subprocess.check_output([*command, *arguments], env=os.environ | images | ports, text=True)

    try:
        compose("up", "--wait")
        services = [json.loads(line) for line in compose("ps", "--format", "json").splitlines()]
        client = await Client.connect(f"127.0.0.1:{ports['HELIKON_PROXIED_PORT']}")
        async with TemporalAgentWorker(
            client, agents=[LlmAgent(name="greeter", model=ScriptedModel(["hi"]))]
        ):
            result = await TemporalRunner(client).run("greeter", "Hello", run_id="greeting")
        ui = f"http://127.0.0.1:{ports['HELIKON_UI_PORT']}/api/v1/namespaces/default/workflows/greeting"
        shown = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ui))
    finally:
        compose("down", "--volumes", "--timeout=0")

    assert [service["Health"] for service in services] == ["healthy", "healthy"]
    published = [port for service in services for port in service["Publishers"] if port["PublishedPort"]]
    assert [port["URL"] for port in published] == ["127.0.0.1"] * 4
    assert result.final_output == "hi"
    assert shown["workflowExecutionInfo"]["status"] == "WORKFLOW_EXECUTION_STATUS_COMPLETED"
