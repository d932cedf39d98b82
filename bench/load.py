"""Requests shaped like a long Codex session, and a client that checks their replies."""

import asyncio
import json
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from wires import Json, read_body, read_head

TOKEN = re.compile(rb'"(?:delta|content)": ?"((?:tok\d )+)"')
TEXT_TOKEN = re.compile(rb'"text": ?"((?:tok\d )+)"')
STAMP = re.compile(rb"t(\d{6,}) ")
KEY = "bench"
WORDS = ["fn", "let", "self", "match", "{", "}", '"name"', "\n   ", "\n", "=>", "Result<()>", "config.toml", "naïve"]
WORDS += ["\t", "path\\to"]


@dataclass
class Request:
    body: bytes
    tokens: int
    path: str = "/v1/responses"
    # Any other client is sent its prompt and tools back, as the Responses API has it.
    is_from_codex: bool = False

    def count_in(self, reply: bytes) -> int:
        pattern = TOKEN if self.path.endswith(("/responses", "/completions")) else TEXT_TOKEN
        return sum(len(run) // 5 for run in pattern.findall(reply))

    def as_sent(self, port: int) -> bytes:
        mark = b"x-codex-window-id: bench\r\n" if self.is_from_codex else b""
        return (
            b"POST %s HTTP/1.1\r\nhost: 127.0.0.1:%d\r\nauthorization: Bearer %s\r\n%s"
            b"accept: text/event-stream\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
            % (self.path.encode(), port, KEY.encode(), mark, len(self.body), self.body)
        )


def codex_request(size: int, tokens: int, gap_ms: int = 0, *, step: int = 4500, tools: int = 12) -> Request:
    """A prompt and tools, then about `size` bytes of messages, calls and outputs, `step` bytes for each call."""
    rng = random.Random(1)

    def text(length: int) -> str:
        return " ".join(rng.choices(WORDS, k=length // 5))

    def message(role: str, kind: str, content: str) -> Json:
        return {"type": "message", "role": role, "content": [{"type": kind, "text": content}]}

    properties = {"cmd": {"type": "string", "description": text(200)}}
    schema = {"type": "object", "properties": properties, "required": ["cmd"], "additionalProperties": False}
    declared = [
        {"type": "function", "name": f"tool_{n}", "description": text(400), "strict": False, "parameters": schema}
        for n in range(tools)
    ]
    items = [message("user", "input_text", f"PLAN:{tokens}:{gap_ms}: fix the failing test")]
    for n in range(size // step):
        said, arguments, call_id = text(150), json.dumps({"cmd": text(80)}), f"call_{n:024}"
        items += [
            message("assistant", "output_text", said),
            {"type": "function_call", "name": "tool_0", "call_id": call_id, "arguments": arguments},
            {"type": "function_call_output", "call_id": call_id, "output": text(step - 900)},
        ]
    items.append(message("user", "input_text", "go on"))
    body: Json = {"model": "test-model", "instructions": text(min(size, 20000)), "input": items, "tools": declared}
    body |= {"tool_choice": "auto", "parallel_tool_calls": True, "reasoning": None, "include": [], "store": False}
    return Request(json.dumps(body | {"stream": True}, ensure_ascii=False, separators=(",", ":")).encode(), tokens)


async def call(port: int, request: Request, on_first: Callable[[], None] = lambda: None) -> float:
    """Sends one request, checks that every token arrives, and returns the seconds to the first."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
    try:
        began, first, parts = time.perf_counter(), 0.0, []
        writer.write(request.as_sent(port))
        status, headers = await read_head(reader)
        async for part in read_body(reader, headers):
            parts.append(part)
            if not first and b"tok0 " in part:
                first = time.perf_counter() - began
                on_first()
        reply = b"".join(parts)
        got = request.count_in(reply)
        if got != request.tokens:
            raise RuntimeError(f"{status}: {got} of {request.tokens} tokens: {reply[:200]!r}")
        return first
    finally:
        writer.close()


async def arrivals(port: int, request: Request) -> list[tuple[int, bytes]]:
    """Each part of the reply, with the time in nanoseconds at which it was read."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
    writer.write(request.as_sent(port))
    parts = [(time.monotonic_ns(), part) async for part in read_body(reader, (await read_head(reader))[1])]
    writer.close()
    return parts


def delays(parts: list[tuple[int, bytes]]) -> list[float]:
    """In milliseconds, from the provider to here, of the tokens of a plan with STAMP.

    Call it when all streams have ended: searching one reply would hold up the reading of the others.
    """
    first_seen: dict[bytes, int] = {}
    for arrived, part in parts:
        for stamp in STAMP.findall(part):
            first_seen.setdefault(stamp, arrived)
    return [(arrived / 1000 - int(stamp)) / 1000 for stamp, arrived in first_seen.items()]
