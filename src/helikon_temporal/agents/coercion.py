"""A model's arguments as the tool will understand them.

Validation reads "yes" as `True` and "30" as 30 where the schema asks for those types. Hooks, policies and
approvers must judge the same values, or a call could mean one thing to them and another to the tool.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from helikon_temporal.agents.items import JsonObject

_READERS: dict[str, TypeAdapter[Any]] = {
    "boolean": TypeAdapter(bool),
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
}
_FITS = {str: ("string",), bool: ("boolean",), int: ("integer", "number"), float: ("number",)}


def coerced(arguments: JsonObject, schema: JsonObject) -> JsonObject:
    """A copy, in which booleans and numbers have the types that the schema gives them."""
    definitions = schema.get("$defs", {})

    def options(schemas: Sequence[Any], seen: tuple[str, ...] = ()) -> Iterator[JsonObject]:
        for each in schemas:
            if not isinstance(each, dict):
                continue
            if "$ref" in each:
                if (name := each["$ref"].rpartition("/")[2]) not in seen:
                    yield from options([definitions.get(name)], (*seen, name))
            elif alternatives := each.get("anyOf") or each.get("oneOf"):
                yield from options(alternatives, seen)
            else:
                yield each

    def read(value: Any, shapes: Sequence[JsonObject]) -> Any:
        if isinstance(value, dict):
            return {key: read(item, [*options(_member(shapes, key))]) for key, item in value.items()}
        if isinstance(value, list):
            return [read(item, [*options(_element(shapes, index))]) for index, item in enumerate(value)]
        return _scalar(value, [shape.get("type") for shape in shapes])

    return read(arguments, [*options([schema])])  # type: ignore[no-any-return]


def _member(shapes: Sequence[JsonObject], key: str) -> list[Any]:
    return [shape.get("properties", {}).get(key, shape.get("additionalProperties")) for shape in shapes]


def _element(shapes: Sequence[JsonObject], index: int) -> list[Any]:
    return [
        next(iter(shape.get("prefixItems", ())[index : index + 1]), shape.get("items")) for shape in shapes
    ]


def _scalar(value: Any, types: Sequence[Any]) -> Any:
    fits = _FITS.get(type(value))
    # A type that is not a single name may be anything.
    if fits is None or any(not isinstance(name, str) or name in fits for name in types):
        return value
    for reader in filter(None, map(_READERS.get, types)):
        with suppress(ValidationError):
            return reader.validate_python(value)
    return value
