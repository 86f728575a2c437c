"""From a function to what the model is shown."""

from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from helikon_temporal import InvalidArguments, RunContext, tool

CTX = RunContext(user_ctx="acme")


@tool
def search(
    ctx: RunContext[str],
    query: str,
    limit: Annotated[int, Field(ge=1)] = 5,
    order: Literal["new", "old"] = "new",
):
    """Search the orders.

    Args:
        query: Words to look for.
    """
    return ctx.user_ctx, query, limit, order


def test_the_schema_comes_from_the_signature_and_the_docstring():
    assert (search.spec.name, search.spec.description) == ("search", "Search the orders.")
    assert search.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["query"],
        "properties": {
            "query": {"type": "string", "description": "Words to look for."},
            "limit": {"type": "integer", "minimum": 1, "default": 5},
            "order": {"type": "string", "enum": ["new", "old"], "default": "new"},
        },
    }


def test_a_tool_can_be_called_directly_or_with_a_models_arguments():
    assert search(CTX, "hats") == search.bind(CTX, {"query": "hats"})() == ("acme", "hats", 5, "new")


def test_every_problem_with_the_arguments_is_named():
    with pytest.raises(InvalidArguments, match=r"(?=.*query: Field required)(?=.*limit: )(?=.*ctx: Extra)"):
        search.bind(CTX, {"limit": 0, "ctx": "other"})


def test_parameters_may_have_names_that_pydantic_reserves():
    odd = tool(lambda schema, json, _id, model_config: (schema, json, _id, model_config), name="odd")
    assert odd.bind(CTX, {"schema": 1, "json": 2, "_id": 3, "model_config": 4})() == (1, 2, 3, 4)


def test_methods_and_partials_hide_what_is_already_bound():
    class Shop:
        def price(self, item: str, currency: str) -> str:
            return f"{item} in {currency}"

    price = tool(partial(Shop().price, currency="EUR"), name="price")
    assert list(price.spec.parameters["properties"]) == ["item"]
    assert price.bind(CTX, {"item": "hat"})() == "hat in EUR"


class Line(BaseModel):
    cents: int
    gift: bool | None = None
    parts: list["Line"] = []


@pytest.mark.parametrize(
    ("hint", "written", "understood"),
    [
        (bool, "no", False),
        (bool, 1, True),
        (int, True, 1),
        (int | None, " 30 ", 30),
        (float, "1e3", 1000.0),
        (str, "30", "30"),
        (int | str, "30", "30"),
        (object, "30", "30"),
        (list[int], (1, 2), (1, 2)),  # A hook's replacement may hold whatever `json` can write.
        (tuple[str, int], ["1", "2"], ["1", 2]),
        (dict[str, list[bool]], {"a": ["on"]}, {"a": [True]}),
        (
            Line,
            {"cents": "5", "parts": [{"cents": 1, "gift": "true"}]},
            {"cents": 5, "parts": [{"cents": 1, "gift": True}]},
        ),
    ],
)
def test_arguments_are_shown_with_the_types_that_validation_gives_them(hint, written, understood):
    @tool
    def echo(value: hint):
        return value

    assert repr(echo.understood({"value": written})) == repr({"value": understood})
    assert echo.bind(CTX, {"value": written})() == echo.bind(CTX, {"value": understood})()
