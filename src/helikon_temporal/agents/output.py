"""Typed final answers."""

import re
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from helikon_temporal.agents.items import JsonObject, UserMessage
from helikon_temporal.agents.signature import WithoutTitles

# Models without structured output like to fence their JSON.
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)

REPAIR_HEADING = "Your answer does not fit the required schema: "


def is_structured(output_type: Any) -> bool:
    return output_type not in (None, str)


def output_schema(output_type: Any) -> JsonObject | None:
    return _compiled(output_type)[1] if is_structured(output_type) else None


def parse_output(output_type: Any, text: str) -> Any:
    """The answer as an `output_type`. Raises pydantic's `ValidationError`."""
    if not is_structured(output_type):
        return text
    fenced = _FENCED.fullmatch(text.strip())
    return _compiled(output_type)[0].validate_json(fenced[1] if fenced else text)


def repair_request(problems: str) -> UserMessage:
    return UserMessage(f"{REPAIR_HEADING}{problems}\nReply again, with only the corrected JSON.")


@lru_cache(maxsize=256)
def _compiled(output_type: Any) -> tuple[TypeAdapter[Any], JsonObject]:
    adapter: TypeAdapter[Any] = TypeAdapter(output_type)
    return adapter, adapter.json_schema(schema_generator=WithoutTitles)
