"""Throw-away real servers on loopback, started from binaries on PATH.

A test that needs a missing binary is skipped, with the command that installs it.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

LOOPBACK = "127.0.0.1"


@contextmanager
def postgres():
    """Yield the URL of an empty database: postgresql://postgres@127.0.0.1:PORT/postgres."""
    binaries = _find("postgres", package="postgresql").parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="helikon-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        data = Path(folder, "data")
        initdb = [binaries / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run(
            [*initdb, "--no-locale", "--no-sync"],
            user=user,
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        [port] = _free_ports(1)
        url = f"postgresql://postgres@{LOOPBACK}:{port}/postgres"
        command = [binaries / "postgres", "-D", data, "-h", LOOPBACK, "-p", str(port), "-k", "", "-F"]
        with _serving(command, folder, lambda: psycopg.connect(url).close(), stop=signal.SIGQUIT, user=user):
            yield url


def new_database(url):
    """Create an empty database on the server at `url`, and return its URL."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


class S3Server:
    """SeaweedFS with one bucket. Pass `url` and `**options` to obstore's or our `from_url`."""

    url = "s3://payloads"

    def __init__(self, binary, folder):
        services = ("master", "volume", "filer", "s3")
        flags = [f"{service}.port{suffix}" for service in services for suffix in ("", ".grpc")]
        ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
        self.port = ports["s3.port"]
        # With an endpoint and credentials, a client never asks a cloud's metadata service.
        self.options = {
            "endpoint": f"http://{LOOPBACK}:{self.port}",
            "region": "us-east-1",
            "access_key_id": "test-access-key",
            "secret_access_key": "test-secret-key",
            "client_options": {"allow_http": True},
        }
        credentials = {"accessKey": "test-access-key", "secretKey": "test-secret-key"}
        identity = {
            "name": "test",
            "credentials": [credentials],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._folder = folder
        self._running = ExitStack()
        self._command = [
            binary,
            "server",
            f"-dir={folder}",
            f"-ip={LOOPBACK}",
            f"-ip.bind={LOOPBACK}",
            "-master.telemetry=false",
            "-master.raftHashicorp",
            "-master.electionTimeout=1s",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
            "-s3",
            f"-s3.config={folder}/s3.json",
            "-s3.port.iceberg=0",
            f"-s3.localSocket={folder}/s3.sock",
            f"-filer.localSocket={folder}/filer.sock",
            *(f"-{flag}={port}" for flag, port in ports.items()),
        ]

    def start(self):
        self._running.enter_context(_serving(self._command, self._folder, self._probe, stop=signal.SIGKILL))

    def stop(self):
        self._running.close()

    @contextmanager
    def outage(self):
        """Kill the server, and bring it back with its data at the same address."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _probe(self):
        from obstore.store import from_url

        impatient = {"max_retries": 0, "retry_timeout": timedelta(seconds=1), "backoff": {}}
        bucket = from_url(self.url, retry_config=impatient, **self.options)
        bucket.put("probe", os.urandom(4096))  # an admin's first write creates the bucket
        bucket.delete("probe")


@contextmanager
def s3():
    """Yield a running `S3Server`."""
    binary = _find("weed", package="seaweedfs")
    with tempfile.TemporaryDirectory(prefix="helikon-s3-") as folder:
        server = S3Server(binary, folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()


def _find(binary, *, package):
    path = shutil.which(binary)
    if path is None:
        pytest.skip(f"NOT TESTED: `{binary}` is not on PATH (micromamba install -c conda-forge {package})")
    return Path(path).resolve()


def _free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def _serving(command, folder, probe, *, stop, user=None):
    """Run a server for the length of the block, which begins once `probe` stops raising."""
    log = Path(folder, "server.log")
    with (
        log.open("a") as output,
        subprocess.Popen(command, cwd=folder, user=user, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    probe()
                    break
                except Exception as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(
                            f"{command[0]} did not start:\n{log.read_text()[-3000:]}"
                        ) from error
                    time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop)
