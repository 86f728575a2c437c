"""From a function's signature and docstring to a JSON Schema, and from JSON arguments back to a call."""

import inspect
import json
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Annotated, Any, TypeAlias, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from helikon_temporal.agents.context import RunContext
from helikon_temporal.agents.items import BASE64_BYTES, JsonObject


class ArgumentRole(Enum):
    """What an argument means to the worker's rules and guards."""

    COMMAND = "command"
    PATH = "path"


ShellCommand: TypeAlias = Annotated[str, ArgumentRole.COMMAND]
FilePath: TypeAlias = Annotated[str, ArgumentRole.PATH]

_MOST_ERRORS_QUOTED = 20
_PLAIN_TYPES = (str, int, float, bool, ShellCommand, FilePath)


class InvalidArguments(ValueError):
    """The model's arguments do not fit the tool. The message is written for the model."""


class WithoutTitles(GenerateJsonSchema):
    """A field's title only repeats its name, at the price of tokens on every call."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """Raises `TypeError`, `NameError` or one of pydantic's errors for a function that has no schema."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        source = _source_of(function)
        if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise TypeError("it is a generator, and a tool returns one result")
        hints = get_type_hints(source, include_extras=True)
        docstring = docstring_parser.parse(inspect.getdoc(source) or "")
        notes = {parameter.arg_name: parameter.description for parameter in docstring.params}
        preset = function.keywords if isinstance(function, partial) else {}

        self._parameters = [
            p for p in inspect.signature(function).parameters.values() if p.name not in preset
        ]
        self._context = next((p.name for p in self._parameters if _is_context(p.name, hints)), None)
        # Fields go by alias, since a parameter may be called `schema`, `json` or `_id`.
        fields: dict[str, Any] = {
            f"arg_{p.name}": _field(p, hints.get(p.name, Any), notes.get(p.name))
            for p in self._parameters
            if p.name != self._context
        }
        self._model = create_model(
            "Arguments", __config__=ConfigDict(extra="forbid") | BASE64_BYTES, **fields
        )
        self.schema = self._model.model_json_schema(schema_generator=WithoutTitles)
        del self.schema["title"]
        self.description = (docstring.description or "").strip()
        self.roles = {p.name: role for p in self._parameters if (role := _role_in(hints.get(p.name)))}
        self.is_plain = all(
            hints.get(p.name, str) in _PLAIN_TYPES and not isinstance(p.default, FieldInfo)
            for p in self._parameters
            if p.name != self._context
        )
        """Whether validation is sure to run no code but pydantic's."""

    def bind(self, ctx: RunContext[Any], arguments: JsonObject) -> Callable[[], Any]:
        try:
            # As JSON, so that strict types accept the only form that a model can send.
            validated = self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise InvalidArguments(explain(error)) from None
        positional, named = [], {}
        for parameter in self._parameters:
            value = ctx if parameter.name == self._context else getattr(validated, f"arg_{parameter.name}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        return partial(self._function, *positional, **named)


def explain(error: ValidationError) -> str:
    """Validation errors as a model can act on them: where and what, without the input or links."""
    problems = error.errors(include_url=False, include_input=False)[:_MOST_ERRORS_QUOTED]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'the value'}: {p['msg']}" for p in problems)


def _source_of(function: Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(function, partial):
        return _source_of(function.func)
    return function if inspect.isroutine(function) else type(function).__call__


def _is_context(name: str, hints: dict[str, Any]) -> bool:
    if name not in hints:
        return name == "ctx"
    return (get_origin(hints[name]) or hints[name]) is RunContext


def _field(parameter: inspect.Parameter, hint: Any, note: str | None) -> tuple[Any, Any]:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError(f"it takes {parameter}, and every argument needs a name")
    info = Field(alias=parameter.name, description=note) if note else Field(alias=parameter.name)
    return Annotated[hint, info], ... if parameter.default is parameter.empty else parameter.default


def _role_in(hint: Any) -> ArgumentRole | None:
    """Looks inside containers too, for `list[FilePath]` and `FilePath | None`."""
    if isinstance(hint, ArgumentRole):
        return hint
    return next(filter(None, map(_role_in, get_args(hint))), None)
