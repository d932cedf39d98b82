"""Each wire's types in its maker's SDK, and how a few members become a whole request."""

import copy
from dataclasses import dataclass
from typing import Literal

from anthropic import types as anthropic
from anthropic.types import beta
from google.genai import types as gemini
from openai.types import ErrorObject, chat, responses
from pydantic.alias_generators import to_snake

from shapes import ListOf, Member, Record, Scalar, record_of, shape_of
from values import TOOL

SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
# The members of Google's config that stand beside `generationConfig`, and those that only its SDK reads.
BESIDE_THE_CONFIG = {"systemInstruction", "safetySettings", "tools", "toolConfig", "labels", "cachedContent"} | {
    "serviceTier",
    "continuationToken",
    "store",
    "cacheControl",
    "modelArmorConfig",
}
FOR_THE_SDK = {"httpOptions", "shouldReturnHttpResponse", "automaticFunctionCalling", "automaticContinuation"}


@dataclass(frozen=True)
class Wire:
    """`name` is the wire's name in the config file."""

    name: str
    request: Record
    reply: object
    event: object
    error: object
    # The list of the conversation.
    turns: str


def record(name, **members):
    return Record(name, lambda: {key: Member(shape_of(hint), True) for key, hint in members.items()})


def request_of(kind, **more):
    """`more` has members that the API takes and its SDK has dropped."""
    members = record_of(kind).members | {key: Member(shape_of(hint)) for key, hint in more.items()}
    return Record(kind.__name__, lambda: members | {"stream": Member(shape_of(bool))})


def gemini_request():
    fields = {field.alias: field.annotation for field in gemini.GenerateContentConfig.model_fields.values()}
    # The SDK takes these in several forms, and sends one.
    fields |= {"systemInstruction": gemini.Content, "responseSchema": gemini.Schema}
    fields |= {"tools": list[gemini.Tool], "speechConfig": gemini.SpeechConfig}
    fields |= {"responseModalities": list[Literal["TEXT", "IMAGE", "AUDIO"]]}
    members = {key: Member(shape_of(hint)) for key, hint in fields.items() if key not in FOR_THE_SDK}
    config = Record("Config", lambda: {key: members[key] for key in members if key not in BESIDE_THE_CONFIG})
    root = {key: members[key] for key in members if key in BESIDE_THE_CONFIG}
    root |= {"contents": Member(ListOf(record_of(gemini.Content)), True), "generationConfig": Member(config)}
    return Record("Request", lambda: root)


SAMPLING = {"temperature": float, "top_p": float, "top_k": int}
OPENAI_ERROR = record("Error", error=ErrorObject)
GEMINI_STATUS = Record("Status", lambda: {key: Member(Scalar(object), True) for key in ("code", "message", "status")})

CHAT = Wire(
    "chat",
    request_of(chat.completion_create_params.CompletionCreateParamsBase),
    shape_of(chat.ChatCompletion),
    shape_of(chat.ChatCompletionChunk),
    OPENAI_ERROR,
    "messages",
)
RESPONSES = Wire(
    "responses",
    request_of(responses.response_create_params.ResponseCreateParamsBase),
    shape_of(responses.Response),
    shape_of(responses.ResponseStreamEvent),
    OPENAI_ERROR,
    "input",
)
ANTHROPIC = Wire(
    "anthropic",
    request_of(anthropic.message_create_params.MessageCreateParamsBase, **SAMPLING),
    shape_of(anthropic.Message),
    shape_of(anthropic.RawMessageStreamEvent),
    shape_of(anthropic.ErrorResponse),
    "messages",
)
ANTHROPIC_BETA = Wire(
    "anthropic",
    request_of(beta.message_create_params.MessageCreateParamsBase, **SAMPLING),
    shape_of(beta.BetaMessage),
    shape_of(beta.BetaRawMessageStreamEvent),
    shape_of(anthropic.BetaErrorResponse),
    "messages",
)
GEMINI = Wire(
    "gemini",
    gemini_request(),
    shape_of(gemini.GenerateContentResponse),
    shape_of(gemini.GenerateContentResponse),
    Record("Error", lambda: {"error": Member(GEMINI_STATUS, True)}),
    "contents",
)
CLIENTS = {"chat": CHAT, "responses": RESPONSES, "anthropic": ANTHROPIC, "beta": ANTHROPIC_BETA, "gemini": GEMINI}
PROVIDERS = [CHAT, RESPONSES, ANTHROPIC_BETA, GEMINI]


def whole_request(wire, fragments):
    """A short conversation with one tool, and the fragments in it."""
    fragments = copy.deepcopy(fragments)
    body = {wire.turns: [said(wire, "user", "first0x")], "tools": [declared(wire, TOOL)]}
    if wire.name == "anthropic":
        body["max_tokens"] = 30_000
    for fragment in fragments:
        if isinstance(fragment.get(wire.turns), list):
            for turn in fragment.pop(wire.turns):
                body[wire.turns] += IN_CONTEXT[wire.name](turn)
        body["tools"] += fragment.pop("tools", [])
    body[wire.turns].append(said(wire, "user", "last0x"))
    for fragment in fragments:
        merge(body, fragment)
    if {"responseSchema", "responseJsonSchema"} & set(body.get("generationConfig", ())):
        body["generationConfig"]["responseMimeType"] = "application/json"
    if wire.name == "chat" and {"functions", "function_call"} & set(body):
        body["functions"] = [tool["function"] for tool in body.pop("tools")[:1]] + body.get("functions", [])
    return body


def merge(body, fragment):
    for key, value in fragment.items():
        if key == "generationConfig":
            body.setdefault(key, {}).update(value)
        else:
            body[key] = value


def as_googles_sdk_spells(value, depth=0):
    """It sends many inner members in snake_case, which the API takes as well."""
    if isinstance(value, list):
        return [as_googles_sdk_spells(entry, depth) for entry in value]
    if not isinstance(value, dict):
        return value
    return {
        to_snake(key) if depth >= 2 and not key.startswith("mk") else key: as_googles_sdk_spells(member, depth + 1)
        for key, member in value.items()
    }


def said(wire, role, text):
    if wire.name == "gemini":
        return {"role": role, "parts": [{"text": text}]}
    return {"role": role, "content": text}


def declared(wire, name):
    function = {"name": name, "parameters": SCHEMA}
    return {
        "chat": {"type": "function", "function": function},
        "responses": {"type": "function", **function, "strict": False},
        "anthropic": {"name": name, "input_schema": SCHEMA},
        "gemini": {"functionDeclarations": [{"name": name, "parametersJsonSchema": SCHEMA}]},
    }[wire.name]


# Each of these gives a turn with what must stand around it: a call has a result, and a result has a call.


def in_chat(turn):
    if turn["role"] == "tool":
        call = {"id": turn["tool_call_id"], "type": "function", "function": {"name": TOOL, "arguments": "{}"}}
        return [{"role": "assistant", "tool_calls": [call]}, turn]
    if turn["role"] == "function":
        return [{"role": "assistant", "function_call": {"name": turn["name"], "arguments": "{}"}}, turn]
    if "function_call" in turn:
        return [turn, {"role": "function", "name": turn["function_call"]["name"], "content": "result0x"}]
    calls = turn.get("tool_calls", [])
    return [turn, *({"role": "tool", "tool_call_id": call["id"], "content": "result0x"} for call in calls)]


def in_responses(item):
    kind = item.get("type")
    if kind in ("function_call", "custom_tool_call"):
        return [item, {"type": f"{kind}_output", "call_id": item["call_id"], "output": "result0x"}]
    if kind == "function_call_output":
        names = {"name": item.get("name", TOOL)} | {key: item[key] for key in ["namespace"] if key in item}
        return [{"type": "function_call", "call_id": item["call_id"], "arguments": "{}", **names}, item]
    if kind == "custom_tool_call_output":
        return [{"type": "custom_tool_call", "call_id": item["call_id"], "name": TOOL, "input": "input0x"}, item]
    return [item]


def in_anthropic(turn):
    block = turn["content"][0] if isinstance(turn["content"], list) else {"type": "text"}
    if block["type"] == "text" or block["type"] in ("tool_addition", "tool_removal"):
        return [turn]
    is_the_users = block["type"] in ("image", "document", "search_result", "tool_result", "container_upload")
    turn["role"] = "user" if is_the_users else "assistant"
    if block["type"] == "tool_result":
        call = {"type": "tool_use", "id": block["tool_use_id"], "name": TOOL, "input": {}}
        return [{"role": "assistant", "content": [call]}, turn]
    if block["type"] == "tool_use":
        result = {"type": "tool_result", "tool_use_id": block["id"], "content": "result0x"}
        return [turn, {"role": "user", "content": [result]}]
    return [turn]


def in_gemini(turn):
    part = turn["parts"][0]
    the_models = {"functionCall", "executableCode", "codeExecutionResult", "toolCall", "toolResponse"}
    turn["role"] = "model" if set(part) & (the_models | {"thought", "thoughtSignature"}) else "user"
    if call := part.get("functionCall"):
        result = {key: call[key] for key in ("name", "id") if key in call} | {"response": {"output": "result0x"}}
        return [turn, {"role": "user", "parts": [{"functionResponse": result}]}]
    if result := part.get("functionResponse"):
        call = {key: result[key] for key in ("name", "id") if key in result}
        return [{"role": "model", "parts": [{"functionCall": call}]}, turn]
    return [turn]


IN_CONTEXT = {"chat": in_chat, "responses": in_responses, "anthropic": in_anthropic, "gemini": in_gemini}
