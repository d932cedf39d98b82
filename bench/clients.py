"""A request of Codex's, as a client of each other wire would send it."""

import json
from collections.abc import Callable
from typing import Any

from load import Request
from wires import Json


def said(item: Any) -> str:
    return str(item["content"][0]["text"])


def turns(items: list[Any], part: Callable[[Any], Json], assistant: str, member: str) -> list[Json]:
    """Items of one side, in a row, are one turn."""
    joined: list[tuple[str, list[Json]]] = []
    for item in items:
        role = assistant if item.get("role") == "assistant" or "arguments" in item else "user"
        if not joined or joined[-1][0] != role:
            joined.append((role, []))
        joined[-1][1].append(part(item))
    return [{"role": role, member: parts} for role, parts in joined]


def messages(body: Any) -> tuple[str, Json]:
    def part(item: Any) -> Json:
        if "arguments" in item:
            return {
                "type": "tool_use",
                "id": item["call_id"],
                "name": item["name"],
                "input": json.loads(item["arguments"]),
            }
        if "output" in item:
            return {"type": "tool_result", "tool_use_id": item["call_id"], "content": item["output"]}
        return {"type": "text", "text": said(item)}

    tools = [
        {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]} for t in body["tools"]
    ]
    history = turns(body["input"], part, "assistant", "content")
    head = {"model": body["model"], "max_tokens": 4096, "stream": True, "system": body["instructions"]}
    return "/v1/messages", {**head, "tools": tools, "messages": history}


def chat(body: Any) -> tuple[str, Json]:
    history: list[Json] = [{"role": "system", "content": body["instructions"]}]
    for item in body["input"]:
        if "arguments" in item:
            function = {"name": item["name"], "arguments": item["arguments"]}
            history[-1]["tool_calls"] = [{"id": item["call_id"], "type": "function", "function": function}]
        elif "output" in item:
            history.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        else:
            history.append({"role": item["role"], "content": said(item)})
    tools = [{"type": "function", "function": function} for function in functions(body)]
    return "/v1/chat/completions", {"model": body["model"], "stream": True, "tools": tools, "messages": history}


def functions(body: Any) -> list[Json]:
    return [{member: tool[member] for member in ("name", "description", "parameters")} for tool in body["tools"]]


def gemini(body: Any) -> tuple[str, Json]:
    def part(item: Any) -> Json:
        if "arguments" in item:
            return {
                "functionCall": {"id": item["call_id"], "name": item["name"], "args": json.loads(item["arguments"])}
            }
        if "output" in item:
            return {
                "functionResponse": {"id": item["call_id"], "name": "tool_0", "response": {"output": item["output"]}}
            }
        return {"text": said(item)}

    return f"/v1beta/models/{body['model']}:streamGenerateContent?alt=sse", {
        "systemInstruction": {"parts": [{"text": body["instructions"]}]},
        "tools": [{"functionDeclarations": functions(body)}],
        "contents": turns(body["input"], part, "model", "parts"),
    }


WIRES = {"messages": messages, "chat": chat, "gemini": gemini}


def on_wire(wire: str, request: Request) -> Request:
    path, body = WIRES[wire](json.loads(request.body))
    return Request(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(), request.tokens, path)
