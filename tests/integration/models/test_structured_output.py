import json
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from jsonschema import validate
from pydantic import BaseModel, Field, create_model

from helikon_temporal.agents.output import output_schema, parse_output
from tests.integration.models.dialects import Say
from tests.integration.models.provider import ask


class Colour(Enum):
    RED = "red"


class Cat(BaseModel):
    kind: Literal["cat"]
    colour: Colour = Field(Colour.RED, description="Of the fur")


class Dog(BaseModel):
    kind: Literal["dog"]


class Order(BaseModel):
    title: str = Field(min_length=2)
    at: datetime
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    note: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Loose(BaseModel):
    anything: Any


ORDER = '{"title": "ab", "at": "2030-01-01T00:00:00Z", "pet": {"kind": "cat", "colour": "red"}, "note": null}'
LONG = "0.12345678901234567890123"


def format_in(body):
    return (
        body.get("response_format", {}).get("json_schema")
        or body.get("text", {}).get("format")
        or body.get("output_config", {}).get("format")
    )


@pytest.mark.parametrize(
    ("output_type", "answer", "wrapped"),
    [
        (Order, ORDER, False),
        (list[Order], f"[{ORDER}]", True),
        (Decimal, LONG, True),
        (Cat | None, "null", True),
        (Colour, '"red"', True),
    ],
)
async def test_a_type_is_enforced_whatever_its_root(provider, stream, output_type, answer, wrapped):
    said = f'{{"value": {answer}}}' if wrapped else answer

    response = await provider.model(Say(said)).respond(
        ask(output_schema=output_schema(output_type), stream=stream)
    )

    assert response.message.text == answer
    assert stream is None or "".join(stream) == answer
    assert format_in(provider.last).get("strict", True)
    validate(json.loads(said), format_in(provider.last)["schema"])
    parse_output(output_type, answer)


@pytest.mark.parametrize(
    ("output_type", "answer"),
    [
        (dict[str, int], '{"value": 1}'),
        (Loose, '{"anything": [1]}'),
        (tuple[int, str], '[1, "a"]'),
        (Tree, '{"children": [{"children": []}]}'),
    ],
)
async def test_a_type_that_strict_modes_refuse_is_asked_for_as_it_is(provider, output_type, answer):
    schema = output_schema(output_type)

    response = await provider.model(Say(answer)).respond(ask(output_schema=schema))

    assert response.message.text == answer
    assert "JSON Schema" in json.dumps(provider.last)
    if provider.api == "anthropic":
        assert format_in(provider.last) is None
    else:
        assert format_in(provider.last)["strict"] is False
        value = json.loads(answer)
        validate(
            value if schema.get("type") == "object" else {"value": value}, format_in(provider.last)["schema"]
        )


async def test_a_wrapper_is_removed_from_a_fenced_answer(provider):
    model = provider.model(Say('```json\n{"value": [1, 2]}\n```\n'))

    response = await model.respond(ask(output_schema=output_schema(list[int])))

    assert parse_output(list[int], response.message.text) == [1, 2]


async def test_constraints_that_cannot_be_enforced_are_described(provider):
    await provider.model(Say(ORDER)).respond(ask(output_schema=output_schema(Order)))

    properties = format_in(provider.last)["schema"]["properties"]
    assert properties["title"] == {"type": "string", "description": '{"minLength": 2}'}
    assert (
        properties["pet"]["anyOf"][0]["properties"]["colour"]["description"]
        == 'Of the fur {"default": "red"}'
    )


async def test_without_native_output_only_the_instructions_ask(provider):
    model = provider.model(Say("[1]"), native_output=False)

    await model.respond(ask(instructions="Count.", output_schema=output_schema(list[int])))

    assert format_in(provider.last) is None
    assert "Count.\\n\\nGive your final answer as JSON" in json.dumps(provider.last)


async def test_more_unions_than_anthropic_compiles_go_in_the_instructions(start_provider):
    provider = start_provider("anthropic")
    wide = create_model("Wide", **{f"field_{n}": (int | None, None) for n in range(17)})

    await provider.model(Say("{}")).respond(ask(output_schema=output_schema(wide)))

    assert format_in(provider.last) is None
    assert "field_16" in provider.last["system"]
