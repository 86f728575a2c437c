"""The stack's images. `python -m helikon_chaos.images` builds them from programs on PATH."""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import docker

from helikon_chaos.stack.local import find_toxiproxy_binary
from helikon_temporal.dev_server import find_server_binary

_USER = 1000


@dataclass(frozen=True, kw_only=True)
class Image:
    variable: str
    """The environment variable that names another image."""
    official: str
    built: str
    program: str
    """Where the official image keeps its entry point."""

    @property
    def wanted(self) -> str:
        return os.environ.get(self.variable) or self.official

    def find(self, engine: docker.DockerClient) -> str | None:
        """The best image that the engine already has."""
        for name in [self.wanted] if os.environ.get(self.variable) else [self.official, self.built]:
            try:
                engine.images.get(name)
            except docker.errors.ImageNotFound:
                continue
            return name
        return None

    def pull(self, engine: docker.DockerClient) -> str:
        engine.images.pull(self.wanted)
        return self.wanted

    def build(self, engine: docker.DockerClient, binary: Path) -> None:
        """One layer, laid out like the official image: the program, its libraries and a home."""
        repository, tag = self.built.split(":")
        with tempfile.NamedTemporaryFile(suffix=".tar") as layer:
            with tarfile.open(layer.name, "w", dereference=True) as archive:
                archive.add(binary, self.program)
                for library in _libraries(binary):
                    archive.add(library)
                archive.addfile(_folder("tmp"))
                archive.addfile(_folder("home/temporal"))
            # With no /etc/passwd, Go asks the environment who the user is.
            environment = "ENV HOME=/home/temporal USER=temporal PATH=/usr/local/bin"
            settings = [f'ENTRYPOINT ["{self.program}"]', f"USER {_USER}", environment]
            engine.api.import_image_from_file(layer.name, repository, tag, changes=settings)
        engine.images.get(self.built)  # a failed import still answers 200


TEMPORAL = Image(
    variable="HELIKON_TEMPORAL_IMAGE",
    official="temporalio/temporal:1.7.0",
    built="helikon-chaos/temporal:local",
    program="/usr/local/bin/temporal",
)
TOXIPROXY = Image(
    variable="HELIKON_TOXIPROXY_IMAGE",
    official="ghcr.io/shopify/toxiproxy:2.12.0",
    built="helikon-chaos/toxiproxy:local",
    program="/toxiproxy",
)


def _folder(name: str) -> tarfile.TarInfo:
    folder = tarfile.TarInfo(name)
    folder.type, folder.mode, folder.uid = tarfile.DIRTYPE, 0o755, _USER
    return folder


def _libraries(binary: Path) -> set[str]:
    # ldd calls a program without libraries static even when it names a loader, as conda-forge's does.
    listed = subprocess.run(["ldd", binary], capture_output=True, text=True).stdout
    with binary.open("rb") as program:
        loader = re.findall(rb"/lib[\w/]*/ld-[\w.-]+", program.read(4096))
    return {*re.findall(r"(/\S+) \(0x", listed), *map(os.fsdecode, loader)}


def main() -> None:
    temporal = find_server_binary()
    if sys.platform != "linux" or not temporal:
        sys.exit(
            "Building the images needs Linux, and Temporal's `temporal` program on PATH or in TEMPORAL_BIN."
        )
    try:
        engine = docker.from_env(timeout=600)
    except docker.errors.DockerException as error:
        sys.exit(f"No Docker engine answers: {error}")
    for image, binary in ((TEMPORAL, temporal), (TOXIPROXY, find_toxiproxy_binary())):
        if binary:
            image.build(engine, Path(binary))
            print(f"Built {image.built} from {binary}")
        else:
            print(f"Did not build {image.built}: `toxiproxy-server` is not on PATH or in TOXIPROXY_BIN")


if __name__ == "__main__":
    main()
