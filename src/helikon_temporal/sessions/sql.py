"""Sessions in SQLite or PostgreSQL.

A run's items are one row, written by one INSERT, so a run is there whole or not at all. Two constraints do
the rest, with no locks: a key is unique within its session, and so is a position. An append takes the
position after the last that it can see, so a session only ever grows at its end.
"""

import asyncio
import base64
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ConfigDict, TypeAdapter
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from helikon_temporal.agents.items import Attachment, Item
from helikon_temporal.errors import HelikonError, NewerFormat, SessionError, describe, needs_extra

with needs_extra("sql"):
    import sqlalchemy as sa
    from sqlalchemy.exc import ArgumentError, DBAPIError
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

__all__ = ["SqlSession"]

_VERSION = 1
_ID_LENGTH = 255
_STORABLE_ID = re.compile(rf"[^\x00\ud800-\udfff]{{1,{_ID_LENGTH}}}")
_SQLITE_LOCK_WAIT_SECONDS = 60
_CONNECTIONS_PER_DATABASE = 8

_metadata = sa.MetaData()
_versions = sa.Table(
    "helikon_session_schema",
    _metadata,
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
)
_runs = sa.Table(
    "helikon_session_runs",
    _metadata,
    sa.Column("session_id", sa.String(_ID_LENGTH), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    # A digest, because a key may be longer than an index allows.
    sa.Column("key_sha256", sa.String(64), nullable=False),
    # JSON as bytes, because a text column cannot hold all that a Python string can.
    sa.Column("items", sa.LargeBinary, nullable=False),
    sa.Column("appended_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
    sa.UniqueConstraint("session_id", "key_sha256"),
)
_items = TypeAdapter(list[Item], config=ConfigDict(hide_input_in_errors=True))
_slots: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, sa.URL], asyncio.Semaphore] = (
    WeakValueDictionary()
)


class SqlSession:
    """One conversation in a database that any number of sessions and processes share.

    `database` is a SQLite file's path, a URL or your own engine. Given a path or a URL, the session holds
    a connection only during a call, so there is nothing to close. Your own engine stays yours to dispose.
    """

    def __init__(
        self, session_id: str, database: str | os.PathLike[str] | AsyncEngine = "helikon-sessions.db"
    ) -> None:
        if not isinstance(session_id, str) or not _STORABLE_ID.fullmatch(session_id):
            raise ValueError(
                f"A session id is a string of 1 to {_ID_LENGTH} characters, without NULs or lone surrogates"
            )
        self.session_id = session_id
        self._engine = database if isinstance(database, AsyncEngine) else _open(os.fspath(database))
        self._in_session = _runs.c.session_id == session_id

    async def load(self) -> list[Item]:
        """Everything appended so far, in order."""
        query = sa.select(_runs.c["items"]).where(self._in_session).order_by(_runs.c.position)
        async with self._connect("load") as connection:
            return [item for run in await connection.scalars(query) for item in _decode(run)]

    async def append(self, key: str, items: Sequence[Item]) -> None:
        """Add one run's items, all or none, unless that `key` was appended before."""
        digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
        async with self._connect("append to") as connection:
            row = {"session_id": self.session_id, "key_sha256": digest, "items": _encode(items)}
            position = await self._next_position(connection, digest)
            while position is not None:
                try:
                    async with connection.begin():
                        await connection.execute(_runs.insert(), row | {"position": position})
                    return
                except DBAPIError:
                    tried, position = position, await self._next_position(connection, digest)
                    if position == tried:  # no other append got in first, so this is a real failure
                        raise

    async def clear(self) -> None:
        """Delete the conversation, and with it the record of which runs were appended."""
        async with self._connect("clear") as connection, connection.begin():
            await connection.execute(_runs.delete().where(self._in_session))

    async def _next_position(self, connection: AsyncConnection, digest: str) -> int | None:
        """Where a run with this key goes, or None if it is there already."""
        last = sa.select(sa.func.max(_runs.c.position)).where(self._in_session).scalar_subquery()
        present = sa.exists().where(self._in_session, _runs.c.key_sha256 == digest)
        async with connection.begin():
            last_position, is_present = (await connection.execute(sa.select(last, present))).one()
        return None if is_present else (last_position or 0) + 1

    @asynccontextmanager
    async def _connect(self, action: str) -> AsyncIterator[AsyncConnection]:
        """A connection to a database whose schema this release knows."""
        url = self._engine.url
        # Sessions made from a URL share no pool, and a burst of them would use up the server's connections.
        slots = _slots.setdefault(
            (asyncio.get_running_loop(), url), asyncio.Semaphore(_CONNECTIONS_PER_DATABASE)
        )
        try:
            async with slots, self._engine.connect() as connection:
                await _prepare(connection)
                yield connection
        except HelikonError:
            raise
        except Exception as error:
            # SQLAlchemy's own message quotes the statement's values, which are the conversation.
            reason = describe(error.orig if isinstance(error, DBAPIError) and error.orig else error)
            if url.get_backend_name() == "sqlite" and not Path(url.database or "").parent.is_dir():
                reason += ". Its folder does not exist"
            where = url.set(query={}).render_as_string(hide_password=True)
            raise SessionError(f"Cannot {action} session {self.session_id!r} in {where}: {reason}") from error


@retry(
    # Processes that meet an empty database race to create the tables. The losers look again.
    retry=retry_if_exception_type(DBAPIError),
    stop=stop_after_attempt(6),
    wait=wait_random(0, 0.1),
    reraise=True,
)
async def _prepare(connection: AsyncConnection) -> None:
    async with connection.begin():
        version = await connection.run_sync(_stored_version)
        if version is None:
            await connection.run_sync(_metadata.create_all)
            await connection.execute(_versions.insert(), {"version": _VERSION})
        elif version > _VERSION:
            raise NewerFormat(
                f"The session database has schema version {version}, and this release reads up to "
                f"{_VERSION}. Upgrade helikon-temporal."
            )


def _stored_version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(_versions.name, connection.schema_for_object(_versions)):
        return None
    version: int | None = connection.scalar(sa.select(sa.func.max(_versions.c.version)))
    return version


def _open(database: str) -> AsyncEngine:
    try:
        url = sa.make_url(database) if "://" in database else sa.URL.create("sqlite", database=database)
    except (ArgumentError, ValueError):
        raise ValueError(
            "The session database's URL is not like postgresql://user:password@host/name"
        ) from None
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        if not url.database or url.database == ":memory:":
            raise ValueError("SqlSession needs a file or a server. For no storage, use InMemorySession.")
        url = url.set(drivername="sqlite+aiosqlite", database=str(Path(url.database).expanduser().resolve()))
        options["timeout"] = _SQLITE_LOCK_WAIT_SECONDS
    elif url.drivername in ("postgres", "postgresql"):
        # asyncpg reads libpq's parameters, such as sslmode, only from a URL that it parses itself.
        options["dsn"] = url.set(drivername="postgresql").render_as_string(hide_password=False)
        url = url.set(drivername="postgresql+asyncpg", query={})
    elif url.get_backend_name() != "postgresql":
        raise ValueError(
            f"A session's URL must be for SQLite or PostgreSQL, not {url.get_backend_name()!r}. "
            "For another database, pass your own AsyncEngine."
        )
    with needs_extra("sql" if url.get_backend_name() == "sqlite" else "postgres"):
        return create_async_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)


def _encode(items: Sequence[Item]) -> bytes:
    # Not pydantic's JSON, which refuses lone surrogates.
    text = json.dumps(list(items), default=_fields, ensure_ascii=False, separators=(",", ":"))
    data = text.encode(errors="surrogatepass")
    _decode(data)  # one row that cannot be read would make the whole session unreadable
    return data


def _fields(value: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(value):
        raise TypeError(f"An item holds a {type(value).__name__}, which is not JSON")
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Attachment) and value.data is not None:
        fields["data"] = base64.urlsafe_b64encode(value.data).decode()
    return fields


def _decode(data: bytes) -> list[Item]:
    return _items.validate_python(json.loads(data.decode(errors="surrogatepass")))
