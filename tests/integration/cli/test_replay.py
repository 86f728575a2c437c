"""Replaying histories before a deploy."""

import asyncio

from helikon_temporal import LlmAgent
from helikon_temporal.testing import ScriptedModel
from tests.commands import assert_refused
from tests.support import history_of, until


async def test_the_servers_runs_and_saved_histories_replay_and_a_broken_one_is_named(
    helikon, client, serve, task_queue, tmp_path
):
    runner = await serve(LlmAgent(name="shop", model=ScriptedModel(["Hello"])))
    run_id = (await runner.run("shop", "Go")).run_id

    async def is_listed_as_ended():
        return (await client.count_workflows(f"WorkflowId = '{run_id}' AND CloseTime IS NOT NULL")).count

    await until(is_listed_as_ended)
    text = (await history_of(client, run_id)).to_json()
    (tmp_path / "saved").mkdir()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / f"saved/{encoding}.json").write_text(text, encoding=encoding, newline="\r\n")
    (tmp_path / "broken.json").write_text(text.replace('"call_model"', '"ask_model"'))
    (tmp_path / "other.json").write_text("{}")
    in_flight, everything, saved, broken, other = await asyncio.gather(
        helikon("replay", "--task-queue", task_queue),
        helikon("replay", "--task-queue", task_queue, "--all"),
        helikon("replay", "saved"),
        helikon("replay", "saved", "broken.json"),
        helikon("replay", "other.json"),
    )

    assert (in_flight.status, in_flight.out) == (0, "No run matches, so there was nothing to replay\n")
    assert everything.out == "Histories replayed: 1\n"
    assert saved.out == "Histories replayed: 3\n"
    assert_refused(broken, "1 of 4 histories do not replay")
    assert broken.out.startswith(f"{run_id}: ")
    assert_refused(other, "other.json is not a workflow history")
