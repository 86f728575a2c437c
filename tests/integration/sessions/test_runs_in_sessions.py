import asyncio
import sys
import uuid

import pytest

from helikon_temporal import LlmAgent, TemporalAgentWorker, TemporalRunner
from helikon_temporal.errors import SessionError
from helikon_temporal.sessions.sql import SqlSession
from helikon_temporal.testing import FunctionModel

CALLER = """
import asyncio, sys
from temporalio.client import Client
from helikon_temporal import TemporalRunner
from helikon_temporal.sessions.sql import SqlSession

async def main(address, name, database):
    runner = TemporalRunner(await Client.connect(address), task_queue=name)
    handle = await runner.start("echo", "one", run_id=name, session=SqlSession("s", database))
    print("started", flush=True)
    await handle.result()

asyncio.run(main(*sys.argv[1:]))
"""

ECHO = LlmAgent(
    name="echo", model=FunctionModel(lambda request: f"{request.items[-1].text} of {len(request.items)}")
)


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def runner(client, name):
    return TemporalRunner(client, task_queue=name)


@pytest.fixture
def worker(client, name):
    return TemporalAgentWorker(client, task_queue=name, agents=[ECHO])


async def texts(database):
    return [item.text for item in await SqlSession("s", database).load()]


async def test_a_run_is_appended_once_when_its_caller_dies_and_others_attach(
    client, name, runner, worker, database
):
    address = client.service_client.config.target_host
    caller = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CALLER, address, name, database, stdout=asyncio.subprocess.PIPE
    )
    try:
        assert await caller.stdout.readline() == b"started\n"
    finally:
        caller.kill()
        await caller.wait()
    assert await texts(database) == []

    async with worker:
        await asyncio.gather(
            *(runner.attach(name, session=SqlSession("s", database)).result() for _ in range(3))
        )
        assert await texts(database) == ["one", "one of 1"]
        await runner.run(
            ECHO, "one", run_id=name, session=SqlSession("s", database)
        )  # the caller's own retry
        await runner.run(ECHO, "two", session=SqlSession("s", database))
    assert await texts(database) == ["one", "one of 1", "two", "two of 3"]


async def test_runs_at_once_neither_interleave_nor_lose_a_turn(runner, worker, database):
    handles = [await runner.start(ECHO, f"{n}", session=SqlSession("s", database)) for n in range(5)]
    async with worker:
        await asyncio.gather(*(handle.result() for handle in handles))
    stored = await texts(database)
    assert sorted(zip(stored[::2], stored[1::2], strict=True)) == [(f"{n}", f"{n} of 1") for n in range(5)]


async def test_attaching_finishes_an_append_that_failed(runner, worker, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    session = SqlSession("s", folder / "s.db")
    handle = await runner.start(ECHO, "one", session=session)
    away = folder.rename(tmp_path / "away")
    async with worker:
        with pytest.raises(SessionError, match="folder does not exist") as caught:
            await handle.result()
    away.rename(folder)
    result = await runner.attach(caught.value.run_id, session=session).result()
    assert result.final_output == "one of 1"
    assert await texts(folder / "s.db") == ["one", "one of 1"]
