"""OpenAI's two APIs, and the many servers that speak them."""

from helikon_temporal.models.openai.chat import OpenAIChatModel
from helikon_temporal.models.openai.responses import OpenAIResponsesModel

__all__ = ["OpenAIChatModel", "OpenAIResponsesModel"]
