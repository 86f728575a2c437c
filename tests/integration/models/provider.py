"""A strict provider on a loopback port, which plays a script."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from helikon_temporal.agents.items import UserMessage
from helikon_temporal.agents.model import ModelRequest, ToolSpec
from helikon_temporal.models.anthropic import AnthropicModel
from helikon_temporal.models.openai import OpenAIChatModel, OpenAIResponsesModel
from tests.integration.models.dialects import Chat, Messages, Refused, Responses, Say, require

APIS = {
    "chat": (OpenAIChatModel, Chat()),
    "responses": (OpenAIResponsesModel, Responses()),
    "anthropic": (AnthropicModel, Messages()),
}
KEY = "sk-planted-0123456789"
WEATHER = ToolSpec(
    "get_weather",
    "Get the weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@dataclass(frozen=True)
class Raw:
    """A response as it stands. A list is a stream of events; `torn` drops the connection after it."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    torn: bool = False


def failure(status, message="No.", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


@dataclass(frozen=True)
class Received:
    path: str
    headers: object
    body: dict
    at: float


class Pieces(list):
    write = list.append
    discard = list.clear


def ask(*items, **fields):
    return ModelRequest(items=items or [UserMessage("Hello")], **fields)


class Provider(ThreadingHTTPServer):
    """Demands back every signature that it has given. With `strict` off, it takes any request."""

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = api
        self.model_class, self.dialect = APIS[api]
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.strict = True
        self.script = []
        self.received = []
        self._signatures = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, *script, name="test", **options):
        self.script += script
        return self.model_class(name, base_url=self.url, **{"api_key": KEY} | options)

    @property
    def last(self):
        return self.received[-1].body

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        self.received.append(request)
        try:
            if self.strict:
                require(request.path == self.dialect.path, f"no such path: {request.path}")
                self.dialect.check(request.body)
                require(self.dialect.signatures(request.body) == self._signatures, "signatures differ")
            require(self.script, "the script has ended")
        except (Refused, LookupError, ValueError) as error:
            return failure(400, repr(error))
        step = self.script.pop(0)
        if not isinstance(step, Say):
            return step
        self._signatures += [step.signature] * bool(step.signature)
        return Raw(self.dialect.events(step) if request.body.get("stream") else self.dialect.whole(step))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.answer(Received(self.path, self.headers, body, time.monotonic()))
        if isinstance(reply.body, list):
            kind, text = "text/event-stream", "".join(map(_event, reply.body))
        elif isinstance(reply.body, str):
            kind, text = "text/html", reply.body
        else:
            kind, text = "application/json", json.dumps(reply.body)
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": len(text) + reply.torn,
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
