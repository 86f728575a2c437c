"""What an earlier release stored replays, and reads back whole. What a later one stored is left alone."""

import asyncio
import gzip
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from helikon_temporal import (
    LlmAgent,
    ReplayFailed,
    TemporalAgentWorker,
    TemporalRunner,
    payloads,
    replay_histories,
    replay_runs,
)
from helikon_temporal.durable import names
from helikon_temporal.durable.reading.reader import Reader
from helikon_temporal.testing import ScriptedModel, call
from tests.integration.corpus.record import FOLDER, RUNS, pay
from tests.support import until

STORED = sorted(Path(__file__).parent.glob("version_*/*.json.gz"))
each_stored_run = pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")


def load(path):
    stored, name = json.loads(gzip.decompress(path.read_bytes())), path.name.partition(".")[0]
    return [WorkflowHistory.from_json(name, history) for history in stored["histories"]], stored["transcript"]


@dataclass
class StoredHistory:
    """A `History` that needs no server. Its nested agents' histories are not stored."""

    history: WorkflowHistory
    run_id: str = ""
    client = SimpleNamespace(namespace="default", data_converter=DataConverter.default)
    converter = DataConverter.default

    @property
    def workflow_id(self):
        return self.history.workflow_id

    async def events(self, wait):
        for event in self.history.events:
            yield event


@each_stored_run
async def test_a_stored_run_replays(path):
    histories, _ = load(path)
    assert await replay_histories(histories) == len(histories)


@each_stored_run
async def test_a_stored_run_reads_back_whole(path):
    histories, transcript = load(path)
    reader = Reader(keep_items=True)
    await reader.read([StoredHistory(history) for history in histories])
    assert [item.text for item in reader.transcript] == transcript
    assert reader.outcome


def test_the_corpus_has_every_run_and_every_kind_of_step():
    assert {path.name.partition(".")[0] for path in FOLDER.iterdir()} >= set(RUNS)
    events = [event for path in STORED for history in load(path)[0] for event in history.events]
    kinds = {event.activity_task_scheduled_event_attributes.activity_type.name for event in events}
    assert kinds >= set(names.ACTIVITIES)


async def test_a_release_that_would_do_otherwise_is_caught(monkeypatch):
    monkeypatch.setattr(names, "INVOKE_TOOL", "renamed")
    with pytest.raises(ReplayFailed, match=r"1 of 1 histories do not replay:\ntools: "):
        await replay_histories(load(FOLDER / "tools.json.gz")[0])


PAYER = LlmAgent(name="a", model=ScriptedModel([call("pay", cents=1), "done"]), tools=[pay])


async def test_runs_in_flight_are_replayed_from_the_server(serve, client, task_queue):
    await until((await (await serve(PAYER)).start("a", "go")).pending_approvals)
    assert await until(lambda: replay_runs(client, f"TaskQueue = '{task_queue}'")) == 1


async def test_a_run_in_a_newer_format_waits_for_a_newer_worker_and_says_why(
    serve, client, task_queue, monkeypatch, caplog
):
    with monkeypatch.context() as newer:
        newer.setattr(payloads, "VERSION", payloads.VERSION + 1)
        handle = await TemporalRunner(client, task_queue=task_queue).start("a", "go")
    waiting = asyncio.create_task(handle.result())
    agent = LlmAgent(name="a", model=ScriptedModel(["done"]))
    with caplog.at_level(logging.WARNING, "helikon_temporal"):
        async with TemporalAgentWorker(client, task_queue=task_queue, agents=[agent]):
            [told] = await until(lambda: [line for line in caplog.messages if "waits for a worker" in line])
    assert "It needs a newer release" in told
    monkeypatch.setattr(payloads, "VERSION", payloads.VERSION + 1)
    await serve(agent)
    assert (await waiting).final_output == "done"
