import asyncio
import subprocess
import sys
from contextlib import ExitStack

import psycopg

from helikon_temporal.agents.items import UserMessage
from helikon_temporal.sessions.sql import SqlSession

WRITER = """
import asyncio, sys
from helikon_temporal.agents.items import UserMessage
from helikon_temporal.sessions.sql import SqlSession

database, name = sys.argv[1:]
session = SqlSession("shared", database)
print("ready", flush=True)
input()
for number in range(10):
    for key in (f"everyone-{number}", f"{name}-{number}"):
        asyncio.run(session.append(key, [UserMessage(f"{key}/{part}") for part in range(3)]))
"""


async def test_processes_racing_on_an_empty_database_append_each_run_once_and_whole(database):
    names = ["a", "b", "c", "d"]
    with ExitStack() as stack:
        writers = []
        for name in names:
            command = [sys.executable, "-W", "error::ResourceWarning", "-c", WRITER, database, name]
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            writers.append(stack.enter_context(subprocess.Popen(command, text=True, **pipes)))
            stack.callback(writers[-1].kill)
        for writer in writers:
            assert writer.stdout.readline() == "ready\n"
        for writer in writers:
            print(file=writer.stdin, flush=True)
        for writer in writers:  # each used many loops, closed nothing, and exits without a word
            assert writer.communicate(timeout=120) == ("", "")
            assert writer.returncode == 0

    texts = [item.text for item in await SqlSession("shared", database).load()]
    keys = [text.partition("/")[0] for text in texts[::3]]
    assert texts == [f"{key}/{part}" for key in keys for part in range(3)]
    for name in [*names, "everyone"]:
        assert [key for key in keys if key.startswith(f"{name}-")] == [f"{name}-{n}" for n in range(10)]


async def test_a_reader_only_ever_sees_the_session_grow_at_its_end(database):
    session = SqlSession("s", database)
    writing = asyncio.gather(*(session.append(f"run-{n}", [UserMessage(f"{n}")]) for n in range(30)))
    views = [await session.load()]
    while not writing.done():
        views.append(await session.load())
    await writing
    final = await session.load()
    assert sorted(int(item.text) for item in final) == list(range(30))
    assert all(view == final[: len(view)] for view in views)


async def test_a_burst_of_sessions_neither_uses_up_connections_nor_keeps_any(postgres):
    assert await asyncio.gather(*(SqlSession(f"s{n}", postgres).load() for n in range(200))) == [[]] * 200
    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with psycopg.connect(postgres, autocommit=True) as connection:
        async with asyncio.timeout(10):
            while connection.execute(others).fetchone():
                await asyncio.sleep(0.02)
