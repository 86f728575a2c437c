"""The stack in Docker, through testcontainers."""

import uuid
from typing import Any

import docker
from docker.errors import DockerException
from docker.types import Mount
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from helikon_chaos.errors import StackUnavailable, Unsupported
from helikon_chaos.images import TEMPORAL, TOXIPROXY
from helikon_chaos.janitor import OWNER_LABEL, Janitor
from helikon_chaos.stack.base import LOOPBACK, SERVER_ENVIRONMENT, Stack, free_ports, server_arguments
from helikon_chaos.stack.toxiproxy import Toxiproxy

_GRPC_PORT, _UI_PORT, _TOXIPROXY_PORT = 7233, 8233, 8474
_HOME = "/home/temporal"
_MOST_LINKS = 16


class NoDocker(StackUnavailable):
    """No engine answers, or it cannot get the server's image."""


class Container:
    """testcontainers can only start and remove a container; faults need the one that it wraps."""

    def __init__(self, container: DockerContainer) -> None:
        self._container = container.get_wrapped_container()

    def kill(self) -> None:
        self._container.kill()
        self._container.wait()

    def start(self) -> None:
        self._container.start()

    def pause(self) -> None:
        self._container.pause()

    def unpause(self) -> None:
        self._container.unpause()

    def last_words(self) -> str | None:
        self._container.reload()
        exited = self._container.status == "exited"
        return self._container.logs(tail=20).decode(errors="replace") if exited else None


class DockerStack(Stack):
    def __init__(self, janitor: Janitor, *, ui: bool) -> None:
        try:
            self._engine = docker.from_env()
            self._engine.ping()
        except (DockerException, OSError) as error:
            raise NoDocker("no Docker engine answers") from error
        try:
            self._image = TEMPORAL.find(self._engine) or TEMPORAL.pull(self._engine)
        except DockerException as error:
            raise NoDocker(f"Docker cannot pull {TEMPORAL.wanted}") from error
        self._labels = {OWNER_LABEL: uuid.uuid4().hex}
        janitor.remove_containers_later(self._labels[OWNER_LABEL])
        self._network = Network(docker_network_kw={"labels": dict(self._labels)}).create()
        self._containers: list[DockerContainer] = []

        port, ui_port = free_ports(2)
        self.description = f"Docker ({self._image})"
        self.address = f"{LOOPBACK}:{port}"
        self.ui_url = f"http://{LOOPBACK}:{ui_port}" if ui else None
        self.server = self._run(
            self._image,
            server_arguments(
                ip="0.0.0.0",
                port=_GRPC_PORT,
                database=f"{_HOME}/temporal.db",
                ui_port=_UI_PORT if ui else None,
            ),
            {_GRPC_PORT: port, _UI_PORT: ui_port} if ui else {_GRPC_PORT: port},
            network_aliases=["temporal"],
            env=dict(SERVER_ENVIRONMENT),
            mounts=[Mount(_HOME, source=None)],
        )

    def close(self) -> None:
        for container in self._containers:
            container.stop()
        self._engine.close()

    def _start_toxiproxy(self) -> Toxiproxy:
        missing = Unsupported(
            f"NETWORK FAULTS WERE NOT TESTED: Docker does not have {TOXIPROXY.wanted}. Pull it, or put "
            "`toxiproxy-server` on PATH and run `python -m helikon_chaos.images`"
        )
        image = TOXIPROXY.find(self._engine)
        if not image and self._image == TEMPORAL.built:
            raise missing  # whoever built that image has no registry to ask
        try:
            image = image or TOXIPROXY.pull(self._engine)
        except DockerException as error:
            raise missing from error
        api_port, *ports = free_ports(1 + _MOST_LINKS)
        self._run(image, ["-host=0.0.0.0"], {_TOXIPROXY_PORT: api_port} | {port: port for port in ports})
        return Toxiproxy(api_port=api_port, upstream=f"temporal:{_GRPC_PORT}", ports=ports)

    def _run(self, image: str, command: list[str], ports: dict[int, int], **options: Any) -> Container:
        container = DockerContainer(image, network=self._network, labels=dict(self._labels), **options)
        container.with_command(command)
        container.image = image  # already found, so a configured registry prefix must not be added
        # Fixed, to survive a restart, and on loopback, which testcontainers has no option for.
        published: dict[str, Any] = {f"{inner}/tcp": (LOOPBACK, outer) for inner, outer in ports.items()}
        container.ports = published
        self._containers.append(container)
        # The janitor does the work of testcontainers' reaper, and needs no image from a registry.
        was_disabled, testcontainers_config.ryuk_disabled = testcontainers_config.ryuk_disabled, True
        try:
            return Container(container.start())
        except DockerException as error:
            raise StackUnavailable(f"Docker could not start {image}: {error}") from error
        finally:
            testcontainers_config.ryuk_disabled = was_disabled
