"""What the adapters share: the user's client and settings, and the course of one call."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from inspect import iscoroutinefunction
from operator import attrgetter
from types import ModuleType
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from helikon_temporal.agents.items import Attachment, JsonObject
from helikon_temporal.agents.model import ModelRequest, ModelResponse
from helikon_temporal.agents.usage import Usage
from helikon_temporal.models import failures
from helikon_temporal.models.conversation import Author, Part, Turn, turns
from helikon_temporal.models.structured import OutputFormat, output_format, unwrap, with_schema

Client = TypeVar("Client")
Write: TypeAlias = Callable[[str], None]

_SDK_OPTIONS = ("extra_headers", "extra_query", "timeout")
_OURS = {"input", "instructions", "messages", "model", "n", "stream", "system", "tools"}
_ONLY_WITH_TOOLS = ("parallel_tool_calls", "tool_choice")
_SECRET_NAME = re.compile("auth|key|secret|token", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Reply:
    parts: list[Part]
    usage: Usage
    cut_off: bool
    notes: JsonObject = field(default_factory=dict)
    """Recorded in `provider_data`, for the adapter to read in later calls."""


class Adapter(ABC, Generic[Client]):
    """A `Model` on a provider's SDK.

    Args:
        model: The provider's name for the model.
        client: Your own async SDK client. A copy is used, with the SDK's retries off.
        base_url: Where the API is, if there is no `client`.
        api_key: By default, the SDK's environment variable. With a `base_url`, there may be none.
        settings: Fields for every request's body, and the SDK's `extra_headers`, `extra_query`, `timeout`.
        native_output: `False` asks for an `output_type` in the instructions alone, for servers that
            refuse a schema.
    """

    provider: ClassVar[str]
    """Whose API this is, in the words of OpenTelemetry's conventions."""
    _sdk: ModuleType
    _client_class: ClassVar[type[Any]]
    _key_variable: ClassVar[str]
    _resource: ClassVar[str]
    _data_key: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        client: Client | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        settings: Mapping[str, Any] | None = None,
        native_output: bool = True,
    ) -> None:
        body = dict(settings or {})
        body |= body.pop("extra_body", {})
        if ours := sorted(_OURS & body.keys()):
            raise ValueError(f"settings cannot hold {', '.join(ours)}: the agent decides that")
        if client is not None and (base_url or api_key):
            raise ValueError("Pass either client, or base_url and api_key: a client has its own")
        given: Any = client or self._new_client(base_url, api_key)
        if not (hasattr(given, self._resource.partition(".")[0]) and iscoroutinefunction(given.post)):
            wanted = self._client_class.__name__
            raise TypeError(f"client must be an async client such as {wanted}, not {type(given).__name__}")

        self.model = model
        self._client = given.with_options(max_retries=0)
        # SDKs import a resource on first use, which would block the loop in the middle of a run.
        self._create = attrgetter(self._resource)(self._client).create
        self._options = {name: body.pop(name) for name in _SDK_OPTIONS if name in body}
        self._settings = body
        self._native_output = native_output
        self._author = Author(self._data_key, model, self._client.base_url.host)

    async def respond(self, request: ModelRequest) -> ModelResponse:
        output = None
        if request.output_schema is not None:
            output = output_format(request.output_schema)
            if not (self._native_output and self._takes(output)):
                output = None
            schema = output.schema if output else request.output_schema
            request = replace(request, instructions=with_schema(request.instructions, schema))
        wrapped = output is not None and output.wrapped
        written: list[str] = []

        def write(text: str) -> None:
            if text and request.stream is not None and not wrapped:
                written.append(text)
                request.stream.write(text)

        reply = await self._guarded(request, output, write)
        message = self._author.record(reply.parts, **reply.notes)
        if wrapped:
            message = replace(message, text=unwrap(message.text))
        if request.stream is not None and "".join(written) != message.text:
            if written:
                request.stream.discard()
            request.stream.write(message.text)
        return ModelResponse(message, reply.usage, reply.cut_off)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    @abstractmethod
    def _accepts(self, attachment: Attachment) -> bool:
        """Whether the API has a form for it."""

    @abstractmethod
    async def _exchange(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        """Make the call."""

    def _takes(self, output: OutputFormat) -> bool:
        return True

    def _turns(self, request: ModelRequest) -> list[Turn]:
        return turns(request.items, self._author, self._accepts)

    def _settings_for(self, request: ModelRequest) -> JsonObject:
        unwanted = () if request.tools else _ONLY_WITH_TOOLS
        return {name: value for name, value in self._settings.items() if name not in unwanted}

    async def _guarded(self, request: ModelRequest, output: OutputFormat | None, write: Write) -> Reply:
        try:
            return await self._exchange(request, output, write)
        except Exception as error:
            failure = failures.fit_to_store(failures.from_exception(error, self._sdk), self._secrets())
        # Outside the handler, so that the SDK's exception, which holds the request, is not chained to it.
        raise failure

    def _new_client(self, base_url: str | None, api_key: str | None) -> Any:
        # Local servers want no key, but the SDKs insist on one.
        api_key = api_key or os.environ.get(self._key_variable) or ("not-needed" if base_url else None)
        return self._client_class(base_url=base_url, api_key=api_key and api_key.strip())

    def _secrets(self) -> Iterator[str]:
        client, options = self._client, self._options
        extras = (options.get("extra_headers", {}), options.get("extra_query", {}))
        for source in (vars(client), client.default_headers, client.default_query, *extras):
            for name, value in source.items():
                if isinstance(value, str) and _SECRET_NAME.search(name):
                    yield from value.removeprefix("Bearer ").split()


def plain(value: Any) -> JsonObject:
    """An SDK's reply as the JSON that was sent. Compatible servers add fields, and omit required ones."""
    if isinstance(value, str):
        raise ValueError(f"it is not JSON (is base_url right?): {value}")
    data: JsonObject = value.to_dict(mode="json", warnings=False)
    return data


def tokens(counts: JsonObject | None, *path: str) -> int:
    value: Any = counts
    for name in path:
        value = (value or {}).get(name)
    return int(value or 0)
