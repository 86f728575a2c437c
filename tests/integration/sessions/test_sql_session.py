import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from helikon_temporal.agents.items import AssistantMessage, Attachment, ToolCall, ToolResult, UserMessage
from helikon_temporal.errors import NewerFormat, SessionError
from helikon_temporal.sessions.sql import SqlSession

AWKWARD = "NUL \0, lone \udc80, unjoined \ud83d\ude00, joined 😀, '); DROP TABLE x; --"
HELLO = [UserMessage("hello"), AssistantMessage("hi")]
EVERY_KIND = [
    UserMessage(AWKWARD, (Attachment(media_type="image/png", data=bytes(range(256)), name=AWKWARD),)),
    AssistantMessage(
        "",
        (ToolCall("look", '{"a": 1}', "call-1"),),
        {"z": {AWKWARD: [1.0, 1e300, 2**80, None, True, "\\u0000"]}, "a": {"signature": "AAE="}},
    ),
    ToolResult("call-1", "no", True, (Attachment(media_type="text/plain", url="https://example.com/a"),)),
    UserMessage("", (Attachment(media_type="text/plain", data=b""),)),
]


def execute(database, statement):
    engine = sa.create_engine(database.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.execute(sa.text(statement))


async def test_items_come_back_unchanged(database):
    await SqlSession("s", database).append(AWKWARD * 200, EVERY_KIND)
    loaded = await SqlSession("s", database).load()
    assert loaded == EVERY_KIND
    assert repr(loaded) == repr(EVERY_KIND)  # the order of keys, and 1.0 as against 1


async def test_a_key_is_appended_once_in_each_session(database):
    mine, yours = SqlSession("mine", database), SqlSession("yours", database)
    assert await mine.load() == []
    await mine.append("b", HELLO)
    await mine.append("empty", [])
    await mine.append("a", [UserMessage("second")])
    await mine.append("b", [UserMessage("again")])
    await mine.append("empty", [UserMessage("again")])
    await yours.append("b", [UserMessage("yours")])
    assert await mine.load() == [*HELLO, UserMessage("second")]
    assert await yours.load() == [UserMessage("yours")]


async def test_clear_deletes_one_session(database):
    mine, yours = SqlSession("mine", database), SqlSession("yours", database)
    for session in (mine, yours):
        await session.append("run", HELLO)
    await mine.clear()
    assert (await mine.load(), await yours.load()) == ([], HELLO)


@pytest.mark.parametrize("bad", [{"role": "private"}, AssistantMessage(provider_data={"a": b"private"})])
async def test_a_run_with_a_bad_item_leaves_no_trace(database, bad):
    session = SqlSession("s", database)
    with pytest.raises(SessionError, match="Cannot append to session 's'") as caught:
        await session.append("run", [*HELLO, bad])
    assert "private" not in str(caught.value)
    await session.append("run", HELLO)
    assert await session.load() == HELLO


async def test_a_refused_insert_is_reported_without_the_conversation(postgres):
    session = SqlSession("s", postgres)
    await session.load()
    execute(
        postgres, "ALTER DATABASE " + postgres.rpartition("/")[2] + " SET default_transaction_read_only = on"
    )
    with pytest.raises(SessionError, match="read-only transaction") as caught:
        await session.append("run", HELLO)
    assert "hello" not in f"{caught.value} {caught.value.__cause__}"
    assert await session.load() == []


async def test_a_version_1_database_still_opens_and_grows(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name("version_1.sql").read_text())
    session = SqlSession("ada", tmp_path / "old.db")
    await session.append("run-1", [UserMessage("again")])
    await session.append("run-3", [UserMessage("new")])
    assert await session.load() == [*EVERY_KIND, *HELLO, UserMessage("new")]


async def test_a_later_schema_is_neither_read_nor_written(database):
    session = SqlSession("s", database)
    await session.load()
    execute(database, "UPDATE helikon_session_schema SET version = 2")
    for call in (session.load(), session.append("run", HELLO), session.clear()):
        with pytest.raises(NewerFormat, match="schema version 2"):
            await call


async def test_the_default_is_a_file_that_stays_put_when_the_process_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = SqlSession("s")
    monkeypatch.chdir(tmp_path.parent)
    await session.append("run", HELLO)
    assert await SqlSession("s", tmp_path / "helikon-sessions.db").load() == HELLO


@pytest.mark.parametrize("scheme", ["postgres", "postgresql"])
async def test_a_hosting_providers_url_works_as_given(postgres, scheme):
    url = postgres.replace("postgresql:", f"{scheme}:")
    assert await SqlSession("s", f"{url}?sslmode=disable&application_name=shop").load() == []
    with pytest.raises(SessionError, match="SSL"):
        await SqlSession("s", f"{url}?sslmode=require").load()


@pytest.mark.parametrize("isolation", ["AUTOCOMMIT", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
async def test_your_own_engine_works_at_any_isolation_level(postgres, isolation):
    engine = create_async_engine(
        postgres.replace("postgresql:", "postgresql+asyncpg:"), isolation_level=isolation
    )
    try:
        await asyncio.gather(
            *(SqlSession(f"s{n % 3}", engine).append(f"run-{n}", [UserMessage(f"{n}")]) for n in range(60))
        )
        texts = [item.text for n in range(3) for item in await SqlSession(f"s{n}", engine).load()]
        assert sorted(map(int, texts)) == list(range(60))
        assert engine.pool.checkedout() == 0
    finally:
        await engine.dispose()


async def test_a_failure_names_the_database_and_not_its_password(postgres):
    url = postgres.replace("postgres@", "postgres:hunter2@") + "_absent"
    with pytest.raises(
        SessionError, match=r"Cannot load session 's' in .*_absent.* does not exist"
    ) as caught:
        await SqlSession("s", url).load()
    assert "hunter2" not in str(caught.value)


async def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database, but precious")
    with pytest.raises(SessionError, match=r"notes\.txt.*not a database"):
        await SqlSession("s", notes).append("run", HELLO)
    assert notes.read_text() == "not a database, but precious"


@pytest.mark.parametrize("database", ["", ":memory:", "sqlite://", "sqlite:///:memory:"])
def test_a_database_that_would_forget_is_refused(database):
    with pytest.raises(ValueError, match="InMemorySession"):
        SqlSession("s", database)


@pytest.mark.parametrize("session_id", ["", "x" * 256, "a\0b", "\udc80", None, 42])
def test_an_id_that_not_every_database_can_hold_is_refused(session_id):
    with pytest.raises(ValueError, match="A session id is"):
        SqlSession(session_id)


def test_a_database_without_an_extra_does_not_ask_for_the_postgres_one():
    with pytest.raises(ValueError, match=r"'mysql'.*AsyncEngine"):
        SqlSession("user-42", "mysql://db/shop")
