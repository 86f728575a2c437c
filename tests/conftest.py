import signal
import uuid
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from helikon_temporal import TemporalAgentWorker, TemporalRunner
from helikon_temporal.dev_server import dev_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell's background jobs ignore SIGINT, and the programs that tests start would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
async def client():
    """A real Temporal server for the whole session."""
    async with dev_server() as connected:
        yield connected


@pytest.fixture
def task_queue():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
async def serve(client, task_queue):
    """`runner = await serve(agent, **worker_options)`: a worker that lasts until the test ends."""
    async with AsyncExitStack() as workers:

        async def start(*agents, client=client, **options):
            worker = TemporalAgentWorker(client, task_queue=task_queue, agents=agents, **options)
            await workers.enter_async_context(worker)
            return TemporalRunner(client, task_queue=task_queue)

        yield start
