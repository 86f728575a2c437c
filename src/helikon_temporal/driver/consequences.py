"""What can follow from a journal entry."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeAlias

from helikon_temporal.agents.compaction import Cut
from helikon_temporal.agents.events import Event
from helikon_temporal.agents.items import Item, ToolCall
from helikon_temporal.payloads.state import Conversation
from helikon_temporal.payloads.steps import Task


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegate:
    """Run a nested agent, and then finish the call with its answer."""

    index: int
    call: ToolCall
    key: str
    agent: str
    input: str
    timeout: timedelta | None
    token_budget: int | None


@dataclass(frozen=True, slots=True)
class Append:
    items: tuple[Item, ...]


@dataclass(frozen=True, slots=True)
class Instruct:
    instructions: str


Edit: TypeAlias = Conversation | Append | Instruct | Cut
"""A change to the conversation. A `Conversation` replaces it."""

Consequence: TypeAlias = Task | Delegate | Edit | Event


def edited(conversation: Conversation, consequences: Iterable[Consequence]) -> Conversation:
    for consequence in consequences:
        match consequence:
            case Conversation():
                conversation = consequence
            case Append(items):
                conversation = replace(conversation, items=conversation.items + items)
            case Instruct(instructions):
                conversation = replace(conversation, instructions=instructions)
            case Cut():
                conversation = replace(conversation, items=consequence.apply(conversation.items))
    return conversation
