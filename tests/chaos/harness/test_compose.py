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
IMAGES = {"temporal": TEMPORAL, "toxiproxy": TOXIPROXY}
PORTS = ["HELIKON_TEMPORAL_PORT", "HELIKON_UI_PORT", "HELIKON_PROXIED_PORT", "HELIKON_TOXIPROXY_PORT"]


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        usage = [*command, "up", "--help"]
        if shutil.which(command[0]) and b"--wait" in subprocess.run(usage, capture_output=True).stdout:
            return command
    pytest.skip("COMPOSE WAS NOT TESTED: it needs Docker Compose 2 or later (docker-compose on conda-forge)")


def images_of(services):
    try:
        engine = docker.from_env()
    except docker.errors.DockerException:
        pytest.skip("COMPOSE WAS NOT TESTED: no Docker engine answers")
    images = {IMAGES[service].variable: IMAGES[service].find(engine) for service in services}
    if not all(images.values()):
        pytest.skip(
            f"COMPOSE WAS NOT TESTED WITH {services[-1].upper()}: pull its image, or build it with "
            "`python -m helikon_chaos.images`"
        )
    return images


@pytest.mark.parametrize(
    ("wanted", "way_in"),
    [(["temporal"], "HELIKON_TEMPORAL_PORT"), (["temporal", "toxiproxy"], "HELIKON_PROXIED_PORT")],
    ids=["directly", "through Toxiproxy"],
)
async def test_the_stack_comes_up_healthy_and_runs_an_agent(wanted, way_in):
    images = images_of(wanted)
    ports = dict(zip(PORTS, map(str, free_ports(len(PORTS))), strict=True))
    command = [*compose_command(), "--file", FILE, "--project-name", f"helikon-{uuid.uuid4().hex[:8]}"]

    def compose(*arguments):
        return subprocess.check_output([*command, *arguments], env=os.environ | images | ports, text=True)

    try:
        compose("up", "--wait", *wanted)
        services = [json.loads(line) for line in compose("ps", "--format", "json").splitlines()]
        client = await Client.connect(f"127.0.0.1:{ports[way_in]}")
        async with TemporalAgentWorker(
            client, agents=[LlmAgent(name="greeter", model=ScriptedModel(["hi"]))]
        ):
            result = await TemporalRunner(client).run("greeter", "Hello", run_id="greeting")
        ui = f"http://127.0.0.1:{ports['HELIKON_UI_PORT']}/api/v1/namespaces/default/workflows/greeting"
        shown = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ui))
    finally:
        compose("down", "--volumes", "--timeout=0")

    assert [service["Health"] for service in services] == ["healthy"] * len(wanted)
    published = [port for service in services for port in service["Publishers"] if port["PublishedPort"]]
    assert [port["URL"] for port in published] == ["127.0.0.1"] * 2 * len(wanted)
    assert result.final_output == "hi"
    assert shown["workflowExecutionInfo"]["status"] == "WORKFLOW_EXECUTION_STATUS_COMPLETED"
