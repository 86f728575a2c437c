"""What OpenAI's two APIs have in common."""

from typing import Any

from helikon_temporal.agents.items import JsonObject
from helikon_temporal.agents.model import ToolSpec
from helikon_temporal.errors import needs_extra
from helikon_temporal.models.adapter import Adapter
from helikon_temporal.models.schemas import with_items, with_plain_root
from helikon_temporal.models.structured import OutputFormat

with needs_extra("openai"):
    import openai


class OpenAIAdapter(Adapter[openai.AsyncOpenAI]):
    provider = "openai"
    _sdk = openai
    _client_class = openai.AsyncOpenAI
    _key_variable = "OPENAI_API_KEY"

    async def _post(self, body: JsonObject, *, stream: bool, **required: Any) -> Any:
        # The SDK walks its arguments against their type hints, on the loop, which can double the cost of
        # sending a long conversation. `extra_body` overrides them, and is sent as it is.
        streaming = {"stream": True} if stream else {}
        return await self._create(model=self.model, extra_body=body, **required, **streaming, **self._options)


def function(tool: ToolSpec) -> JsonObject:
    parameters = with_items(with_plain_root(tool.parameters))
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def json_schema(output: OutputFormat) -> JsonObject:
    return {"name": "answer", "schema": with_items(output.schema), "strict": output.strict}
