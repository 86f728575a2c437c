"""How to reach an MCP server, and which of its tools an agent gets, on what terms."""

import os
import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import httpx2
from mcp import StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from helikon_temporal.agents.signature import ArgumentRole
from helikon_temporal.agents.tools import ToolEffect, ToolOptions, Toolset
from helikon_temporal.errors import RegistrationError
from helikon_temporal.mcp.connection import Endpoint, Link
from helikon_temporal.mcp.tools import McpTool
from helikon_temporal.models.schemas import with_plain_root
from helikon_temporal.posture.known import secrets_in

_CONNECT_TIMEOUT = timedelta(seconds=30)
# The SDK's limit is 1 MB. This one is far above the worker's own, whose message says what to do.
_LARGEST_EVENT = 256 * 1024 * 1024
_LONGEST_NAME = 64


class McpToolOptions(ToolOptions, total=False):
    """The options of `@tool`, and which arguments hold shell commands or paths."""

    roles: Mapping[str, ArgumentRole]


class Selection(TypedDict, total=False):
    """`McpServer` explains these."""

    prefix: str
    only: Collection[str] | None
    exclude: Collection[str]
    defaults: McpToolOptions | None
    tools: Mapping[str, McpToolOptions] | None
    trust_hints: bool


class McpServer(Toolset):
    """Put `McpServer.stdio(...)` or `McpServer.http(...)` among an agent's tools. It connects on first use.

    Args:
        prefix: Put before each name that the model sees. All other options use the server's names.
        only: The tools to offer; by default, all.
        exclude: The tools not to offer.
        defaults: Options for every tool.
        tools: Options for single tools.
        trust_hints: Believe the server when it calls a tool read-only.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        prefix: str = "",
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        defaults: McpToolOptions | None = None,
        tools: Mapping[str, McpToolOptions] | None = None,
        trust_hints: bool = False,
    ) -> None:
        self._link = Link(endpoint)
        self._prefix = prefix
        self._only = None if only is None else set(_strings("only", only))
        self._exclude = set(_strings("exclude", exclude))
        self._defaults = defaults or {}
        self._options = dict(tools or {})
        self._trust_hints = trust_hints
        self._offered: tuple[list[types.Tool], list[McpTool]] | None = None
        for options in (self._defaults, *self._options.values()):
            self._require("tool option", options, McpToolOptions.__annotations__)
            for name, role in options.get("roles", {}).items():
                if not isinstance(role, ArgumentRole):
                    raise RegistrationError(
                        f"{self}: the role of {name!r} must be an ArgumentRole, not {role!r}"
                    )

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        args: Sequence[str | os.PathLike[str]] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        connect_timeout: timedelta = _CONNECT_TIMEOUT,
        **selection: Unpack[Selection],
    ) -> Self:
        """A process that each worker starts. It gets `env`, and a few basic variables such as PATH."""
        parameters = StdioServerParameters(
            command=os.fspath(command), args=_strings("args", args), env=dict(env or {}), cwd=cwd
        )
        transport = partial(stdio_client, parameters)
        label = Path(command).name
        endpoint = Endpoint(
            label=label,
            transport=transport,
            is_process=True,
            credentials=_credentials([*(env or {}).items(), *_named(parameters.args)]),
            connect_timeout=connect_timeout,
        )
        return cls(endpoint, **selection)

    @classmethod
    def http(
        cls,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        auth: httpx2.Auth | None = None,
        connect_timeout: timedelta = _CONNECT_TIMEOUT,
        **selection: Unpack[Selection],
    ) -> Self:
        """A server that speaks streamable HTTP."""
        address = httpx2.URL(url)
        if address.scheme not in ("http", "https"):
            raise RegistrationError("An MCP server's URL starts with http:// or https://")
        # A token from a file ends in a newline, which no header may.
        headers = {name: value.strip() for name, value in (headers or {}).items()}
        transport = partial(_http_transport, url, headers, auth, connect_timeout)
        label = address.netloc.decode()
        tokens = [(name, value.rpartition(" ")[2]) for name, value in headers.items()]  # No "Bearer".
        endpoint = Endpoint(
            label=label,
            transport=transport,
            is_process=False,
            credentials=_credentials([*tokens, ("url", url), *address.params.multi_items()]),
            connect_timeout=connect_timeout,
        )
        return cls(endpoint, **selection)

    async def list_tools(self) -> Sequence[McpTool]:
        """Raises `McpUnavailable` only if the server has never been reached."""
        while (listing := self._link.listing) is None:
            async with self._link.client():
                pass
        if self._offered is None or self._offered[0] is not listing:
            self._offered = listing, self._select(listing)
        return self._offered[1]

    async def aclose(self) -> None:
        await self._link.aclose()

    def __repr__(self) -> str:
        return f"McpServer({self._link.endpoint.label!r})"

    def _select(self, listing: list[types.Tool]) -> list[McpTool]:
        # A misspelt name would leave the real tool offered, or without its approval.
        listed = {tool.name: tool for tool in listing}
        self._require("tool", {*self._exclude, *self._options, *(self._only or ())}, listed)
        arguments = {name for tool in listing for name in _arguments(tool)}
        self._require("argument", self._defaults.get("roles", {}), arguments)
        offered: dict[str, McpTool] = {}
        # Sorted, so that every worker sends the same prompt.
        for name in sorted((listed.keys() if self._only is None else self._only) - self._exclude):
            tool = self._tool(listed[name])
            if (other := offered.setdefault(tool.name, tool)) is not tool:
                raise RegistrationError(
                    f"{self}: {other.listed.name!r} and {name!r} would both be called {tool.name!r}. "
                    "Give one another `name` in `tools`."
                )
        return list(offered.values())

    def _tool(self, listed: types.Tool) -> McpTool:
        own = self._options.get(listed.name, {})
        self._require(f"argument of {listed.name}", own.get("roles", {}), _arguments(listed))
        options: dict[str, Any] = {
            "name": re.sub(r"[^A-Za-z0-9_-]", "_", self._prefix + listed.name)[:_LONGEST_NAME]
        }
        if self._trust_hints and listed.annotations and listed.annotations.read_only_hint:
            options["effect"] = ToolEffect.READ_ONLY
        options |= {**self._defaults, **own}
        options.pop("roles", None)
        roles = {**self._defaults.get("roles", {}), **own.get("roles", {})}
        return McpTool(listed=listed, link=self._link, argument_roles=roles, **options)

    def _require(self, what: str, names: Iterable[str], known: Collection[str]) -> None:
        if unknown := sorted(set(names) - set(known)):
            choices = ", ".join(sorted(known)) or "none"
            raise RegistrationError(f"{self} has no {what} called {unknown[0]!r}. It has: {choices}")


@asynccontextmanager
async def _http_transport(
    url: str, headers: dict[str, str], auth: httpx2.Auth | None, connect_timeout: timedelta
) -> AsyncIterator[Any]:
    # No limit on reading, nor on calls at once: the tool's timeout and the worker set those.
    timeout = httpx2.Timeout(None, connect=connect_timeout.total_seconds())
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
    async with (
        httpx2.AsyncClient(headers=headers, auth=auth, timeout=timeout, limits=limits) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _arguments(tool: types.Tool) -> Collection[str]:
    return list(with_plain_root(tool.input_schema).get("properties") or ())


def _credentials(named_values: Iterable[tuple[str, str]]) -> list[str]:
    return [secret for name, value in named_values for secret in secrets_in({name: value})]


def _named(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each value on a command line, under the name of its option if it has one."""
    for before, arg in pairwise(["", *args]):
        if arg.startswith("-"):
            name, _, value = arg.partition("=")
            yield name, value
        else:
            yield before if before.startswith("-") and "=" not in before else "", arg


def _strings(option: str, values: Iterable[str | os.PathLike[str]]) -> list[str]:
    if isinstance(values, str):
        raise RegistrationError(f"An MCP server's `{option}` is a list of strings, not one string")
    return [os.fspath(value) for value in values]
