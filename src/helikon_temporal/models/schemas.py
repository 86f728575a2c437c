"""Valid JSON Schemas, reworded where a provider would refuse the whole request for them.

Arguments and answers are checked against the original, so what is sent may be looser.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from helikon_temporal.agents.items import JsonObject

_CHOICES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_ROOT = (*_CHOICES, "enum", "not")
_SCHEMAS_BY_NAME = ("$defs", "definitions", "patternProperties", "properties")
_SCHEMAS = (*_CHOICES, "additionalProperties", "items", "prefixItems")


def with_plain_root(schema: JsonObject) -> JsonObject:
    """A tool's parameters as one object that has every choice's properties, and the rule in words."""
    rules = {keyword: schema[keyword] for keyword in _REFUSED_AT_ROOT if keyword in schema}
    if not rules:
        return schema
    forms: dict[str, list[Any]] = {}
    for choice in _choices(schema, schema, set()):
        for name, form in (choice.get("properties") or {}).items():
            forms.setdefault(name, []).append(form)
    properties = {name: _any_of(found) for name, found in forms.items()} | (schema.get("properties") or {})
    words = f"The arguments must also fit this JSON Schema: {json.dumps(rules, ensure_ascii=False)}"
    rest = {keyword: value for keyword, value in schema.items() if keyword not in rules}
    return rest | {"properties": properties, "description": f"{rest.get('description', '')} {words}".lstrip()}


def with_items(schema: Any) -> Any:
    """OpenAI wants `items` in every array, and a tuple has only `prefixItems`."""
    if isinstance(schema, list):
        return list(map(with_items, schema))
    if not isinstance(schema, dict):
        return schema
    mended = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SCHEMAS:
            mended[keyword] = with_items(value)
        elif keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            mended[keyword] = {name: with_items(inner) for name, inner in value.items()}
    kind = schema.get("type")
    if "items" not in schema and "array" in (kind if isinstance(kind, list) else [kind]):
        # Servers that make a grammar of a schema may read `items` alone.
        places = mended.get("prefixItems")
        mended["items"] = _any_of(places) if places and schema.get("maxItems") == len(places) else {}
    return mended


def _choices(schema: JsonObject, root: JsonObject, followed: set[str]) -> Iterator[JsonObject]:
    inner = [choice for keyword in _CHOICES for choice in schema.get(keyword) or ()]
    if (reference := schema.get("$ref")) and reference not in followed:
        followed.add(reference)
        section, _, name = reference.removeprefix("#/").partition("/")
        inner.append(root.get(section, {}).get(name) if section in _SCHEMAS_BY_NAME else None)
    for choice in inner:
        if isinstance(choice, dict):
            yield choice
            yield from _choices(choice, root, followed)


def _any_of(schemas: Iterable[Any]) -> Any:
    distinct = list({json.dumps(schema, sort_keys=True): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
