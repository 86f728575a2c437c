"""One connection to a server, shared by every task that needs it, and replaced when it is lost."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from helikon_temporal.errors import HelikonError, describe
from helikon_temporal.logs import logger
from helikon_temporal.posture.known import decode, encode, spellings_of
from helikon_temporal.posture.patterns import MARKER

_SECONDS_TO_ANSWER = 30
_SECONDS_TO_CLOSE = 10


class McpUnavailable(HelikonError):
    """An MCP server could not be started, reached or listed."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    label: str
    """Names the server in messages, without the arguments or URL that may hold a credential."""
    transport: Callable[[], AbstractAsyncContextManager[Any]] = field(repr=False)
    is_process: bool
    connect_timeout: timedelta
    credentials: Collection[str] = field(repr=False)

    def without_credentials(self, text: str) -> str:
        """The worker's posture does not know what this server was given, and the server may echo it."""
        data = encode(text)
        for spelling in sorted(spellings_of(self.credentials), key=len, reverse=True):
            data = data.replace(spelling, MARKER)
        return decode(data)


class Link:
    """Connects on demand. `listing` is the latest connection's, and outlives it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.listing: list[types.Tool] | None = None
        self._current: _Connection | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """A client that has just proved alive.

        Nobody can tell whether a call that met a dead connection was carried out, so it can never be
        sent again. A probe can.
        """
        if (known := self._current) and known.is_open:
            async with known.use() as client:
                if await known.is_alive(client):
                    with known.calling():
                        yield client
                    return
                known.retire()
        if self._current is None or self._current.is_retired:
            self._current = _Connection(self.endpoint)
            self._tasks.add(self._current.task)
            self._current.task.add_done_callback(self._tasks.discard)
        connection = self._current
        async with connection.use() as client:
            self.listing = connection.listing
            with connection.calling():
                yield client

    async def aclose(self) -> None:
        """A call in flight, such as another worker's, keeps the connection until it ends."""
        if (connection := self._current) is not None:
            connection.retire()
            if not connection.users:
                await asyncio.wait([connection.task])


class _Connection:
    """Has a task of its own, because the SDK's client must be closed by the task that opened it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.listing: list[types.Tool] | None = None
        self.users = 0
        self.is_retired = False
        self._endpoint = endpoint
        self._client: Client | None = None
        self._calls = 0
        self._probe: asyncio.Task[bool] | None = None
        self._failure = "it was closed"
        self._settled = asyncio.Event()
        self._unwanted = asyncio.Event()
        # An empty context: the connection belongs to no run, and to no trace.
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @property
    def is_open(self) -> bool:
        return self._client is not None and not self.is_retired

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Client]:
        self.users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise McpUnavailable(f"The MCP server {self._endpoint.label} is unavailable: {self._failure}")
            yield self._client
        except (ConnectionClosedError, SessionNotFoundError):
            self.is_retired = True
            raise
        finally:
            self.users -= 1
            if self.is_retired:
                self.retire()

    @contextmanager
    def calling(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    async def is_alive(self, client: Client) -> bool:
        if not self._endpoint.is_process:
            # Without a session, each HTTP request stands alone.
            return client.protocol_version in MODERN_PROTOCOL_VERSIONS or await self._answers(client)
        # The probe outlives its callers, whose timeouts may be too short to show that a process hangs.
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._probe_process(client), context=contextvars.Context())
        return await asyncio.shield(self._probe)

    def retire(self) -> None:
        """Take no new users, and close after the last one."""
        self.is_retired = True
        if not self.users and not self._unwanted.is_set():
            self._unwanted.set()
            if not self._settled.is_set():
                self.task.cancel()

    async def _probe_process(self, client: Client) -> bool:
        """Ends a process that stays silent with no call in flight. With one, it may only be busy."""
        answer = asyncio.create_task(self._answers(client))
        while True:
            was_idle = not self._calls
            await asyncio.wait([answer], timeout=_SECONDS_TO_ANSWER)
            if answer.done():
                return answer.result()
            if was_idle and not self._calls:
                break
        logger.warning("The MCP server %s has stopped answering, so it is ended", self._endpoint.label)
        answer.cancel()
        self._unwanted.set()
        await asyncio.wait([self.task])  # Its successor may need the files or ports that it holds.
        return False

    async def _answers(self, client: Client) -> bool:
        try:
            await client.session.send_ping()
        except (ConnectionClosedError, SessionNotFoundError):
            return False
        except MCPError as error:
            # Not every server knows `ping`, and not every one says 404 to a session that it has lost.
            return self._endpoint.is_process or error.code == types.METHOD_NOT_FOUND
        return True

    async def _hold(self) -> None:
        seconds = self._endpoint.connect_timeout.total_seconds()
        try:
            # A result that breaks its schema still reports an effect, so the model gets it.
            client = Client(self._endpoint.transport(), cache=None, validate_tool_results=False)
            async with asyncio.timeout(seconds) as deadline, client:
                self.listing = await _all_tools(client)
                deadline.reschedule(None)
                self._client = client
                self._settled.set()
                await self._unwanted.wait()
                # Ending a session is a request, which a frozen server never answers.
                seconds = _SECONDS_TO_CLOSE
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
        except Exception as error:
            cause = f"no answer in {seconds:g} s" if isinstance(error, TimeoutError) else _cause(error)
            self._failure = self._endpoint.without_credentials(cause)
            logger.warning(
                "The connection to the MCP server %s failed: %s", self._endpoint.label, self._failure
            )
        finally:
            self._client, self.is_retired = None, True
            self._settled.set()


async def _all_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    return error.message if isinstance(error, MCPError) else describe(error)
