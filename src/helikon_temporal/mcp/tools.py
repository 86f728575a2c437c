"""One tool of an MCP server: its arguments going out, and its result coming back."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, cast

import httpx2
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import ConnectionClosedError, MCPError, types
from referencing import Registry
from referencing.exceptions import Unresolvable

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.items import Attachment, JsonObject
from helikon_temporal.agents.model import ToolSpec
from helikon_temporal.agents.results import ToolOutput
from helikon_temporal.agents.signature import ArgumentRole, InvalidArguments
from helikon_temporal.agents.tools import Tool
from helikon_temporal.mcp.connection import Link, McpUnavailable

IDEMPOTENCY_KEY = "helikon/idempotency-key"
"""The entry of a call's `_meta` that holds `RunContext.idempotency_key`."""

_MOST_ERRORS_QUOTED = 10
_LONGEST_ERROR = 300


@dataclass(frozen=True, kw_only=True, eq=False)
class McpTool(Tool):
    """`listed` is the tool as its server describes it."""

    listed: types.Tool = field(repr=False)
    link: Link = field(repr=False)
    argument_roles: Mapping[str, ArgumentRole] = field(default_factory=dict)

    @cached_property
    def spec(self) -> ToolSpec:
        # MCP lets a tool without arguments omit `properties`, and OpenAI does not.
        parameters = {"type": "object", "properties": {}} | self.listed.input_schema
        return ToolSpec(self.name, self.description or self.listed.description or "", parameters)

    @property
    def roles(self) -> Mapping[str, ArgumentRole]:
        return self.argument_roles

    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], Any]:
        # Servers coerce, so that unchecked arguments could mean one thing to the posture and another there.
        if problems := self._problems(arguments):
            raise InvalidArguments("; ".join(problems))
        return partial(self._call, arguments, ctx.idempotency_key)

    @cached_property
    def _validator(self) -> Any:
        schema = self.listed.input_schema
        dialect = validator_for(schema, default=Draft202012Validator)
        dialect.check_schema(schema)
        return dialect(schema, registry=Registry())  # An empty registry fetches no `$ref`.

    def _problems(self, arguments: JsonObject) -> list[str]:
        try:
            errors = list(islice(self._validator.iter_errors(arguments), _MOST_ERRORS_QUOTED))
        except (SchemaError, Unresolvable):
            return []  # Only the server knows what its schema means.
        return [f"{'.'.join(map(str, e.path)) or 'the value'}: {e.message[-_LONGEST_ERROR:]}" for e in errors]

    async def _call(self, arguments: JsonObject, key: str) -> ToolOutput:
        output = await self._send(arguments, key)
        return replace(output, text=self.link.endpoint.without_credentials(output.text))

    async def _send(self, arguments: JsonObject, key: str) -> ToolOutput:
        meta = cast(types.RequestParamsMeta, {IDEMPOTENCY_KEY: key})
        server = f"the MCP server {self.link.endpoint.label}"
        try:
            async with self.link.client() as client:
                return _output(await client.call_tool(self.listed.name, arguments, meta=meta))
        except McpUnavailable as error:
            text = f"The call was not sent. {error}"
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                text = f"The call was not sent: {server} cannot be reached."
            else:
                text = f"The connection to {server} was lost during the call. Its effect may have happened."
        except MCPError as error:
            text = f"Error {error.code} from {server}: {error.message}"
        return ToolOutput(text, is_error=True)


def _output(result: types.CallToolResult) -> ToolOutput:
    content = list(map(_content, result.content))
    texts = [piece for piece in content if isinstance(piece, str)]
    if (data := result.structured_content) is not None and not (texts and _carry(texts, data)):
        texts.append(json.dumps(data, ensure_ascii=False))
    attachments = tuple(piece for piece in content if isinstance(piece, Attachment))
    return ToolOutput("\n".join(texts), attachments, result.is_error)


def _carry(texts: list[str], data: object) -> bool:
    """Whether the texts already say all that the structured content does."""
    if any(_spells(text, data) for text in texts):
        return True
    if isinstance(data, dict) and len(data) == 1:
        # Structured content once had to be an object, so servers wrap other values in one.
        [(key, value)] = data.items()
        if key == "result" or isinstance(value, str):
            return _carry(texts, value)
    items = _flattened(data)
    return len(items) == len(texts) and all(map(_spells, texts, items))


def _spells(text: str, value: object) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _flattened(value: object) -> list[object]:
    """The MCP SDK's servers send a list as one text for each item, at any depth, and none for a null."""
    if isinstance(value, list):
        return [leaf for item in value for leaf in _flattened(item)]
    return [] if value is None else [value]


def _content(block: types.ContentBlock) -> str | Attachment:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[Resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
    if not isinstance(block, types.EmbeddedResource):
        return Attachment(media_type=block.mime_type, data=base64.b64decode(block.data))
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return resource.text
    return Attachment(
        media_type=resource.mime_type or "application/octet-stream",
        data=base64.b64decode(resource.blob),
        name=resource.uri.rpartition("/")[2] or None,
    )
