"""What is written reads back the same, and what a later release wrote is recognised."""

import dataclasses
import json
from types import NoneType
from typing import get_args, get_type_hints

import pytest

from helikon_temporal import Attachment, NewerFormat, RunConfig, ToolResult, payloads
from helikon_temporal.agents.usage import NO_USAGE
from helikon_temporal.payloads.entries import Answer, Passed, Returned


def stored_types(hint, seen):
    if dataclasses.is_dataclass(hint) and hint not in seen:
        seen.add(hint)
        for inner in get_type_hints(hint).values():
            stored_types(inner, seen)
    for inner in get_args(hint):
        stored_types(inner, seen)
    return seen


def test_a_field_that_may_be_none_reads_back_as_none():
    types = stored_types(payloads.Body, set())
    assert RunConfig in types
    wrong = [
        f"{stored.__name__}.{field.name}"
        for stored in types
        for field in dataclasses.fields(stored)
        if NoneType in get_args(field.type) and field.default is not None
    ]
    assert wrong == []


def test_bytes_and_odd_text_read_back():
    attachment = Attachment(media_type="image/png", data=bytes(range(256)))
    body = Returned(index=0, result=ToolResult("id", '\0"\\\u2028😀', attachments=(attachment,)))
    assert payloads.decode(payloads.encode(body)).body == body


def test_half_a_surrogate_pair_becomes_the_replacement_character():
    body = Answer(text="a\ud83db", agent="a", usage=NO_USAGE)
    assert payloads.decode(payloads.encode(body)).body.text == "a\ufffdb"


def test_a_field_that_a_later_release_added_is_ignored():
    stored = {"version": payloads.VERSION, "body": {"kind": "passed", "later": 1}}
    assert payloads.decode(json.dumps(stored).encode()).body == Passed()


@pytest.mark.parametrize("body", [{"kind": "passed"}, {"kind": "unheard_of"}, None])
def test_a_later_version_is_named(body):
    with pytest.raises(NewerFormat, match=f"format {payloads.VERSION + 1}"):
        payloads.decode(json.dumps({"version": payloads.VERSION + 1, "body": body}).encode())
