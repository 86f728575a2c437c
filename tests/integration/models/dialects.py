"""The three APIs from the server's side: what each refuses, and how each words a reply."""

import json
import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from anthropic.types.message_create_params import MessageCreateParamsBase
from jsonschema import Draft202012Validator
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Say:
    """A reply. Each call is `(id, name, arguments)`; `stop` is "end", "length" or "refusal"."""

    text: str = ""
    calls: tuple = ()
    signature: str = ""
    stop: str = "end"


class Refused(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Refused(complaint)


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema, error_info):
        return {"not": {}}  # File objects, which have no JSON form.


@cache
def _validator(params):
    return Draft202012Validator(TypeAdapter(params).json_schema(schema_generator=_Lenient))


def check_types(params, body):
    """Against the request types that the provider publishes in its SDK."""
    validator = _validator(params)
    require(body.keys() <= {"stream", *validator.schema["properties"]}, f"unknown field in {list(body)}")
    for error in validator.iter_errors(body):
        raise Refused(f"{error.json_path}: {error.message}")


def check_calls(calls, answered):
    ids = [call_id for call_id, _, _ in calls]
    require(len(set(ids)) == len(ids), "call ids must be unique")
    require(ids == answered, f"calls {ids} do not match results {answered}")
    for call_id, name, arguments in calls:
        require(NAME.fullmatch(call_id) and len(call_id) <= 40, f"bad id {call_id!r}")
        require(NAME.fullmatch(name), f"bad name {name!r}")
        require(isinstance(json.loads(arguments), dict), "arguments must be an object")


def check_strict(schema):
    allowed = {"type", "description", "enum", "format", "anyOf", "items"}
    require(
        schema.keys() <= allowed | {"properties", "required", "additionalProperties"}, f"keywords: {schema}"
    )
    require(("type" in schema) != ("anyOf" in schema), f"needs a type: {schema}")
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "objects must be closed")
        require(schema["required"] == list(schema["properties"]), "every property must be required")
    items = [schema["items"]] if schema.get("type") == "array" else []
    for inner in (*items, *schema.get("anyOf", ()), *schema.get("properties", {}).values()):
        check_strict(inner)


def check_format(wanted):
    if wanted:
        require(wanted["schema"].get("type") == "object", "the root must be an object")
        if wanted.get("strict", True):
            check_strict(wanted["schema"])


def check_arrays(value):
    """OpenAI's demand, strict or not."""
    if isinstance(value, dict):
        require(value.get("type") != "array" or "items" in value, "array schema missing items")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            check_arrays(inner)


def check_parameters(schemas):
    for schema in schemas:
        require(not schema.keys() & {"allOf", "anyOf", "enum", "not", "oneOf"}, "a choice at the top level")


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


class Chat:
    path = "/chat/completions"

    def check(self, body):
        check_types(CompletionCreateParamsBase, body)
        check_format(body.get("response_format", {}).get("json_schema"))
        check_arrays([body.get("tools"), body.get("response_format")])
        check_parameters(tool["function"]["parameters"] for tool in body.get("tools", ()))
        require(body.get("tools") or not body.keys() & {"tools", "tool_choice"}, "tools must not be empty")
        messages = body["messages"]
        for message in messages:
            require(message["content"] or message.get("tool_calls"), "empty message")
        for first, second in pairwise(messages):
            require(first["role"] != second["role"] or first["role"] == "tool", "roles must alternate")
            require(second["role"] != "tool" or first["role"] != "user", "results must follow their calls")
        calls = [call for message in messages for call in message.get("tool_calls", ())]
        check_calls(
            [(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls],
            [message["tool_call_id"] for message in messages if message["role"] == "tool"],
        )

    def signatures(self, body):
        signed = [part for m in body["messages"] for part in (m, *m.get("tool_calls", ()))]
        return [
            part["extra_content"]["google"]["thought_signature"] for part in signed if "extra_content" in part
        ]

    def whole(self, say):
        message = {"role": "assistant", "content": say.text or None}
        if say.calls:
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for call_id, name, arguments in say.calls
            ]
        if say.signature:
            signed = message.get("tool_calls", [message])[0]
            signed["extra_content"] = {"google": {"thought_signature": say.signature}}
        if say.stop == "refusal":
            message |= {"content": None, "refusal": say.text}
        reason = "length" if say.stop == "length" else "tool_calls" if say.calls else "stop"
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
        return {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}

    def events(self, say):
        whole = self.whole(say)
        [choice] = whole["choices"]
        text, calls = choice["message"].pop("content"), choice["message"].pop("tool_calls", ())
        deltas = [choice["message"], *({"content": piece} for piece in halves(text or ""))]
        for index, call in enumerate(calls):
            pieces = halves(call["function"].pop("arguments"))
            deltas.append({"tool_calls": [{"index": index, **call}]})
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in pieces]
        return [
            {"choices": []},
            *({"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
            {"choices": [], "usage": whole["usage"]},
        ]

    def overloaded(self):
        return {"error": {"type": "server_error", "message": "Overloaded"}}


class Responses:
    path = "/responses"

    def check(self, body):
        # The types want an id on every reply; the API takes one without, as the SDK's own agents send it.
        named = [{"id": "msg", **item} if item.get("role") == "assistant" else item for item in body["input"]]
        check_types(ResponseCreateParamsBase, body | {"input": named})
        check_format(body.get("text", {}).get("format"))
        check_arrays([body.get("tools"), body.get("text")])
        check_parameters(tool["parameters"] for tool in body.get("tools", ()))
        require(body["store"] is False, "nothing should be stored")
        items = body["input"]
        for first, second in pairwise([*items, {}]):
            require(first["type"] != "reasoning" or second.get("id"), "reasoning without its following item")
        require(all(item["content"] for item in items if item["type"] == "message"), "empty message")
        check_calls(
            [(i["call_id"], i["name"], i["arguments"]) for i in items if i["type"] == "function_call"],
            [item["call_id"] for item in items if item["type"] == "function_call_output"],
        )

    def signatures(self, body):
        return [item["encrypted_content"] for item in body["input"] if item["type"] == "reasoning"]

    def whole(self, say):
        output = []
        if say.signature:
            output.append(
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": say.signature}
            )
        if say.text:
            refusal = {"type": "refusal", "refusal": say.text}
            content = refusal if say.stop == "refusal" else {"type": "output_text", "text": say.text}
            output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [content]})
        output += [
            {
                "type": "function_call",
                "id": f"fc_{n}",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }
            for n, (call_id, name, arguments) in enumerate(say.calls)
        ]
        usage = {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}
        response = {"status": "completed", "output": output, "usage": usage}
        if say.stop == "length":
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return response

    def events(self, say):
        whole = self.whole(say)
        return [
            {"type": "response.created", "response": {"status": "in_progress", "output": []}},
            *({"type": "response.output_text.delta", "delta": piece} for piece in halves(say.text)),
            *({"type": "response.output_item.done", "item": item} for item in whole["output"]),
            {"type": f"response.{whole['status']}", "response": whole},
        ]

    def overloaded(self):
        error = {"code": "server_error", "message": "Overloaded"}
        return {"type": "response.failed", "response": {"status": "failed", "error": error}}


class Messages:
    path = "/v1/messages"

    def check(self, body):
        check_types(MessageCreateParamsBase, body)
        check_format(body.get("output_config", {}).get("format"))
        check_parameters(tool["input_schema"] for tool in body.get("tools", ()))
        require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
        roles = [message["role"] for message in body["messages"]]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate")
        for message in body["messages"]:
            require(message["content"], "empty message")
            results = [block["type"] == "tool_result" for block in message["content"]]
            require(results == sorted(results, reverse=True), "results must come first")
        require(all(block["text"].strip() for block in self.blocks(body, "text")), "blank text")
        require(all(block["content"] for block in self.blocks(body, "tool_result")), "empty result")
        for result in self.blocks(body, "tool_result"):
            if result["is_error"] and isinstance(result["content"], list):
                require(all(block["type"] == "text" for block in result["content"]), "an error must be text")
        check_calls(
            [
                (block["id"], block["name"], json.dumps(block["input"]))
                for block in self.blocks(body, "tool_use")
            ],
            [block["tool_use_id"] for block in self.blocks(body, "tool_result")],
        )

    def blocks(self, body, kind):
        return [
            block for message in body["messages"] for block in message["content"] if block["type"] == kind
        ]

    def signatures(self, body):
        require(
            all(block["thinking"] == "Hmm." for block in self.blocks(body, "thinking")), "thinking changed"
        )
        return [block["signature"] for block in self.blocks(body, "thinking")]

    def whole(self, say):
        content = [{"type": "thinking", "thinking": "Hmm.", "signature": say.signature}] * bool(say.signature)
        content += [{"type": "text", "text": say.text}] * bool(say.text)
        content += [
            {"type": "tool_use", "id": call_id, "name": name, "input": _parsed(arguments)}
            for call_id, name, arguments in say.calls
        ]
        usual = "tool_use" if say.calls else "end_turn"
        usage = {"input_tokens": 30, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 60}
        return {
            "content": content,
            "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(say.stop, usual),
            "stop_details": {"type": "refusal", "explanation": say.text} if say.stop == "refusal" else None,
            "usage": usage | {"output_tokens": 7},
        }

    def events(self, say):
        whole = self.whole(say)
        arguments = (arguments for _, _, arguments in say.calls)
        start = {"content": [], "stop_reason": None, "usage": whole.pop("usage") | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": start}]
        for index, block in enumerate(whole.pop("content")):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(next(arguments))]
            else:
                empty = {name: "" for name in block if name != "type"}
                deltas = [{"type": f"{name}_delta", name: p} for name in empty for p in halves(block[name])]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        usage = {"output_tokens": 7, "input_tokens": None}
        return [*events, {"type": "message_delta", "delta": whole, "usage": usage}, {"type": "message_stop"}]

    def overloaded(self):
        return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def _parsed(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments
