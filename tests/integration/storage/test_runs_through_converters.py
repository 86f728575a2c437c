import asyncio
import base64
import random
import uuid
from datetime import timedelta

import pytest
from temporalio.client import Client

from helikon_temporal import (
    LlmAgent,
    ModelCallFailed,
    ModelError,
    PayloadUnavailable,
    TemporalAgentWorker,
    TemporalRunner,
    tool,
)
from helikon_temporal.codecs import CodecError, Encryption, data_converter, generate_key
from helikon_temporal.storage import PayloadStore
from helikon_temporal.testing import FunctionModel, ScriptedModel, call

KEY = generate_key()


def noise(size):
    """Text that stays large when it is compressed."""
    return base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()


def sealed(**options):
    return data_converter(encryption=Encryption({"k1": KEY}), **options)


@pytest.fixture
def connect(client):
    """Gives a runner, and a maker of workers, that use a converter. All share one task queue."""
    queue = uuid.uuid4().hex

    def connect(converter):
        converting = Client(**client.config() | {"data_converter": converter})

        def worker(agent, **options):
            return TemporalAgentWorker(converting, task_queue=queue, agents=[agent], **options)

        return TemporalRunner(converting, task_queue=queue), worker

    return connect


def reader(fetch, expected):
    """An agent that calls `fetch`, and says whether the result reached the model whole."""

    def reply(request):
        if request.turn == 0:
            return call("fetch")
        heard = request.items[-1].text
        return "whole" if heard == expected else heard[:300]

    return LlmAgent(name="reader", model=FunctionModel(reply), tools=[fetch])


def returning(text, starts):
    @tool
    async def fetch() -> str:
        starts.append(1)
        return text

    return fetch


async def raw_history(client, run_id):
    history = await client.get_workflow_handle(run_id).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events)


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("encrypted", [True, False])
async def test_encryption_keeps_a_run_out_of_history_and_the_store(client, connect, tmp_path, encrypted):
    @tool
    async def fetch(what: str) -> str:
        if what != "private-argument":
            raise ValueError("private-exception")
        return "private-result " + noise(600_000)

    steps = [[call("fetch", what="private-argument"), call("fetch", what="")], "private-answer"]
    agent = LlmAgent(name="a", model=ScriptedModel(steps), instructions="private-prompt", tools=[fetch])
    runner, worker = connect((sealed if encrypted else data_converter)(store=tmp_path, compress=False))
    async with worker(agent):
        result = await runner.run(agent, "private-input", ctx_seed="private-seed")
    assert result.final_output == "private-answer"

    objects = [path.read_bytes() for path in tmp_path.glob("v1/*")]
    stored = await raw_history(client, result.run_id) + b"".join(objects)
    words = ["argument", "exception", "result", "answer", "prompt", "input", "seed"]
    assert objects
    assert [word for word in words if f"private-{word}".encode() in stored] == ([] if encrypted else words)

    events = repr([event async for event in runner.attach(result.run_id).events()])
    for word in ("argument", "exception", "result", "answer"):
        assert f"private-{word}" in events


async def test_a_failure_is_typed_for_the_caller_and_encrypted_in_history(client, connect):
    def refuse(request):
        raise ModelError("private-reason", status=400)

    agent = LlmAgent(name="a", model=FunctionModel(refuse))
    runner, worker = connect(sealed())
    async with worker(agent):
        with pytest.raises(ModelCallFailed, match="private-reason") as caught:
            await runner.run(agent, "go")
    assert caught.value.status == 400
    assert b"private-reason" not in await raw_history(client, caught.value.run_id)


async def test_a_key_rotates_under_a_run_in_flight(connect):
    @tool(needs_approval=True)
    async def fetch() -> str:
        return "text"

    agent = reader(fetch, "text")
    old_runner, old_worker = connect(sealed())
    async with old_worker(agent):
        handle = await old_runner.start(agent, "go")
        await until(handle.pending_approvals)

    rotated = Encryption({"k1": KEY, "k2": generate_key()}, active="k2")
    runner, worker = connect(data_converter(encryption=rotated))
    async with worker(agent):
        attached = runner.attach(handle.run_id)
        [pending] = await attached.pending_approvals()
        await attached.approve(pending.id)
        assert (await attached.result()).final_output == "whole"
    with pytest.raises(CodecError, match="needs the key 'k2'"):
        await handle.result()


async def test_a_50_megabyte_tool_result_reaches_the_model(client, connect, s3):
    text, starts = noise(50_000_000), []
    agent = reader(returning(text, starts), text)
    runner, worker = connect(sealed(store=PayloadStore.from_url(s3.url, **s3.options)))
    async with worker(agent):
        result = await runner.run(agent, "go")
    assert (result.final_output, len(starts)) == ("whole", 1)
    assert len(await raw_history(client, result.run_id)) < 100_000


async def test_an_outage_longer_than_the_heartbeat_timeout_does_not_repeat_the_tool(connect, s3, caplog):
    async def is_waiting():
        return "trying again" in caplog.text

    text, starts = noise(600_000), []
    agent = reader(returning(text, starts), text)
    runner, worker = connect(sealed(store=PayloadStore.from_url(s3.url, **s3.options)))
    async with worker(agent, heartbeat_interval=timedelta(seconds=1)):
        await asyncio.to_thread(s3.stop)
        try:
            handle = await runner.start(agent, "go")
            await until(is_waiting)
            await asyncio.sleep(8)  # the outage itself: past the server's timeout (2 s) and the SDK's (7 s)
        finally:
            await asyncio.to_thread(s3.start)
        result = await handle.result()
    assert (len(starts), result.final_output) == (1, "whole")


DAMAGE = pytest.mark.parametrize(
    ("damage", "word"),
    [(lambda path: path.unlink(), "missing"), (lambda path: path.write_bytes(b"rot"), "corrupt")],
    ids=["missing", "corrupt"],
)


@DAMAGE
async def test_a_reader_is_told_which_object_is_damaged(connect, tmp_path, damage, word):
    text = noise(600_000)
    agent = LlmAgent(name="a", model=ScriptedModel([text]))
    runner, worker = connect(sealed(store=tmp_path))
    async with worker(agent):
        result = await runner.run(agent, "go")
    for path in tmp_path.glob("v1/*"):
        damage(path)
    with pytest.raises(PayloadUnavailable, match=f"v1/[0-9a-f]{{64}}.*{word}"):
        await runner.attach(result.run_id).result()
    with pytest.raises(PayloadUnavailable, match=f"v1/[0-9a-f]{{64}}.*{word}"):
        [event async for event in runner.attach(result.run_id).events()]


@DAMAGE
async def test_a_caller_is_told_when_its_run_cannot_go_on_for_a_damaged_object(
    connect, tmp_path, damage, word
):
    agent = LlmAgent(name="a", model=ScriptedModel(["done"]))
    runner, worker = connect(sealed(store=tmp_path))
    handle = await runner.start(agent, noise(600_000))
    for path in tmp_path.glob("v1/*"):
        damage(path)
    async with worker(agent), asyncio.timeout(30):
        with pytest.raises(PayloadUnavailable, match=f"v1/[0-9a-f]{{64}}.*{word}"):
            await handle.result()
