"""Output schemas in the narrow form that providers can enforce.

The runtime validates every answer against the real type, so what is sent may be looser than that type.
It must never be narrower in kind: closing an open `dict` would force the model to answer `{}`.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from helikon_temporal.agents.items import JsonObject

_WRAPPED = re.compile(r'\s*(?:```(?i:json)?\s*)?\{\s*"value"\s*:(.*)\}\s*(?:```\s*)?', re.DOTALL)
_FORMATS = {"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"}
_INEXPRESSIBLE = {"allOf", "if", "not", "patternProperties", "prefixItems"}
_NOISE = {"$defs", "additionalProperties", "discriminator", "required", "title"}
# OpenAI's limits.
_DEEPEST = 10
_MOST_NODES = 5000
_MOST_ENUM_VALUES = 1000


@dataclass(frozen=True, slots=True)
class OutputFormat:
    """A schema with an object at its root. `unions` counts the choices in a strict one."""

    schema: JsonObject
    strict: bool
    wrapped: bool
    unions: int


def output_format(schema: JsonObject) -> OutputFormat:
    wrapped = schema.get("type") != "object"
    if wrapped:
        inner = dict(schema)
        definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
        schema = _closed({"value": inner}) | definitions
    rewriter = _StrictRewriter(schema.get("$defs", {}))
    try:
        return OutputFormat(rewriter.rewrite(schema, 0), True, wrapped, rewriter.unions)
    except _Inexpressible:
        return OutputFormat(schema, False, wrapped, 0)


def unwrap(text: str) -> str:
    # Cut out rather than parsed, so that a long decimal keeps its digits.
    match = _WRAPPED.fullmatch(text)
    return match[1].strip() if match else text


def with_schema(instructions: str, schema: JsonObject) -> str:
    """Many compatible servers ignore a format without a word, or enforce it without showing it."""
    ask = "Give your final answer as JSON that fits this JSON Schema, and nothing else:"
    return f"{instructions}\n\n{ask}\n{json.dumps(schema, ensure_ascii=False)}".lstrip()


class _Inexpressible(Exception):
    pass


class _StrictRewriter:
    """Inlines references, so a recursive type ends at the depth limit. Constraints become descriptions."""

    def __init__(self, definitions: JsonObject) -> None:
        self._definitions = {f"#/$defs/{name}": schema for name, schema in definitions.items()}
        self._nodes = 0
        self._enum_values = 0
        self.unions = 0

    def rewrite(self, schema: Any, depth: int) -> JsonObject:
        self._nodes += 1
        if not isinstance(schema, dict) or depth > _DEEPEST or self._nodes > _MOST_NODES:
            raise _Inexpressible
        rest = dict(schema)
        if "$ref" in rest:
            rest = self._definitions.get(rest.pop("$ref"), {}) | rest
        if _INEXPRESSIBLE & rest.keys():
            raise _Inexpressible
        strict = self._structure(rest, depth + 1)
        notes = {key: value for key, value in rest.items() if key not in _NOISE and key != "description"}
        words = (rest.get("description", ""), json.dumps(notes, ensure_ascii=False) if notes else "")
        if description := " ".join(filter(None, words)):
            strict["description"] = description
        return strict

    def _structure(self, rest: JsonObject, depth: int) -> JsonObject:
        """Takes from `rest` the keywords that it uses."""
        if choices := rest.pop("anyOf", None) or rest.pop("oneOf", None):
            self.unions += 1
            return {"anyOf": [self.rewrite(choice, depth) for choice in choices]}
        kind = rest.pop("type", None)
        if kind == "object" and "properties" in rest and not rest.get("additionalProperties"):
            return _closed({name: self.rewrite(of, depth) for name, of in rest.pop("properties").items()})
        if kind == "array":
            return {"type": kind, "items": self.rewrite(rest.pop("items", None), depth)}
        if kind not in ("boolean", "integer", "null", "number", "string"):
            raise _Inexpressible
        return self._scalar(kind, rest)

    def _scalar(self, kind: str, rest: JsonObject) -> JsonObject:
        strict: JsonObject = {"type": kind}
        if values := [rest.pop("const")] if "const" in rest else rest.pop("enum", None):
            strict["enum"] = values
            self._enum_values += len(values)
        if self._enum_values > _MOST_ENUM_VALUES:
            raise _Inexpressible
        if rest.get("format") in _FORMATS:
            strict["format"] = rest.pop("format")
        return strict


def _closed(properties: JsonObject) -> JsonObject:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
