"""The items that a conversation is made of.

They are stored in histories and sessions as they are declared here, so a field may be added, with a
default, but never renamed or given another meaning.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, Discriminator, with_config

JsonObject: TypeAlias = dict[str, Any]

BASE64_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


@with_config(BASE64_BYTES)
@dataclass(frozen=True, slots=True, kw_only=True)
class Attachment:
    """An image or a file, given by its content or by a URL that the provider can fetch."""

    media_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise ValueError("An Attachment needs either data or a url, and not both")


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: str
    attachments: tuple[Attachment, ...] = ()
    kind: Literal["user"] = field(default="user", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "attachments", tuple(self.attachments))  # People write a list.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool.

    A model may leave `id` empty and put anything in `arguments`. Once the call is recorded, its id is
    unique within the turn and its arguments are the text of a JSON object.
    """

    name: str
    arguments: str = "{}"
    id: str = ""


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """A model's reply.

    `provider_data` is JSON that an adapter needs back unchanged, such as signed reasoning, under the
    adapter's own key. The runtime stores it and never looks inside.
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    provider_data: JsonObject | None = None
    kind: Literal["assistant"] = field(default="assistant", repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model is told about a call. Results follow their message, in call order."""

    call_id: str
    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    kind: Literal["tool_result"] = field(default="tool_result", repr=False, kw_only=True)


Item: TypeAlias = Annotated[UserMessage | AssistantMessage | ToolResult, Discriminator("kind")]

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_ITEM = 4
_TOKENS_PER_ATTACHMENT = 1500


def estimate_tokens(item: Item) -> int:
    """A guess that needs no tokenizer, good enough to decide when to compact."""
    characters, attachments = len(item.text), 0
    if isinstance(item, AssistantMessage):
        characters += sum(len(call.name) + len(call.arguments) for call in item.calls)
    else:
        attachments = len(item.attachments)
    return _TOKENS_PER_ITEM + characters // _CHARACTERS_PER_TOKEN + attachments * _TOKENS_PER_ATTACHMENT
