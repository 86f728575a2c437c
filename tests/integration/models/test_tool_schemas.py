"""A provider refuses the whole request for one tool's schema, so valid ones are reworded to suit it."""

import copy

import pytest
from jsonschema import Draft202012Validator

from helikon_temporal import tool
from helikon_temporal.agents.model import ToolSpec
from tests.integration.models.dialects import Say
from tests.integration.models.provider import ask


async def as_sent(provider, spec):
    before = copy.deepcopy(spec.parameters)
    await provider.model(Say("Fine")).respond(ask(tools=[spec]))
    assert spec.parameters == before
    [sent] = provider.last["tools"]
    return sent.get("input_schema") or sent.get("function", sent)["parameters"]


async def test_a_tuple_or_an_untyped_array_is_accepted_and_means_the_same(provider):
    @tool
    def mark(default: tuple[int, str] | None, items: list[tuple[float, float]]) -> None:
        """Mark places."""

    parameters = copy.deepcopy(mark.spec.parameters)
    parameters["properties"]["tags"] = {"type": "array"}

    sent = Draft202012Validator(await as_sent(provider, ToolSpec("mark", "", parameters)))

    assert sent.is_valid({"default": [1, "a"], "items": [[1.5, 2]], "tags": [1, {}]})
    assert not sent.is_valid({"default": ["a", 1], "items": []})


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
async def test_a_choice_at_the_top_becomes_properties_and_words(provider, keyword):
    by_url = {"properties": {"kind": {"const": "url"}, "url": {"type": "string"}}, "required": ["url"]}
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["id"]}
    parameters = {
        "type": "object",
        "properties": {"title": {"type": "string"}},
        "$defs": {"ById": by_id},
        keyword: [by_url, {"$ref": "#/$defs/ById"}, True],
    }

    sent = await as_sent(provider, ToolSpec("attach", "", parameters))

    assert sent["properties"] == {
        "title": {"type": "string"},
        "kind": {"anyOf": [{"const": "url"}, {"const": "id"}]},
        "url": {"type": "string"},
        "id": {"type": "integer"},
    }
    assert f'{{"{keyword}": [' in sent["description"]
