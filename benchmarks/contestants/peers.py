"""What the three other libraries' workers have in common."""

import asyncio
import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Plugin
from temporalio.converter import DataConverter, ExternalStorage, StorageDriver, StorageDriverClaim
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.rig.host import Connect


class FolderDriver(StorageDriver):
    """Stands in for the SDK's S3 driver, and flatters it: no network, and nothing is flushed."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def name(self) -> str:
        return "folder"

    async def store(self, context: object, payloads: Sequence[Payload]) -> list[StorageDriverClaim]:
        return [await asyncio.to_thread(self._write, payload) for payload in payloads]

    async def retrieve(self, context: object, claims: Sequence[StorageDriverClaim]) -> list[Payload]:
        return [await asyncio.to_thread(self._read, claim) for claim in claims]

    def _write(self, payload: Payload) -> StorageDriverClaim:
        data = payload.SerializeToString()
        name = hashlib.sha256(data).hexdigest()
        (self._folder / name).write_bytes(data)
        return StorageDriverClaim({"name": name})

    def _read(self, claim: StorageDriverClaim) -> Payload:
        return Payload.FromString((self._folder / claim.claim_data["name"]).read_bytes())


async def peer_worker(
    connect: Connect, queue: str, store: str | None, *, client_plugins: Sequence[Plugin] = (), **options: Any
) -> Worker:
    warnings.filterwarnings("ignore", message=".*TMPRL1103")  # a payload is large
    storage = ExternalStorage(drivers=[FolderDriver(store)]) if store else None
    client = await connect(plugins=client_plugins, data_converter=DataConverter(external_storage=storage))
    # The sandbox stays on, as their docs have it, but at its cheapest: it reloads none of our modules.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("benchmarks")
    return Worker(
        client,
        task_queue=queue,
        workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
        **options,
    )
