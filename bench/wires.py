"""A scripted provider of all four wires. A request says what it wants back: PLAN:tokens:milliseconds between them:"""

import asyncio
import json
import multiprocessing
import re
import socket
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property

# With STAMP each token says when it was sent, in microseconds. With BULK each has 100 KB.
PLAN = re.compile(rb"PLAN:(\d+):(\d+):(STAMP|BULK)?")
BULK = "word " * 20_000
WORDS = [f"tok{n} " for n in range(10)]
Json = dict[str, object]


@dataclass
class Stream:
    first: bytes
    token: Callable[[str], bytes]
    last: bytes

    @cached_property
    def tokens(self) -> list[bytes]:
        return [self.token(word) for word in WORDS]


def chunked(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(body: Json) -> bytes:
    name = f"event: {body['type']}\n" if "type" in body else ""
    return chunked(f"{name}data: {json.dumps(body, separators=(',', ':'))}\n\n".encode())


def chat() -> Stream:
    def chunk(delta: Json, finish: str | None = None, **more: object) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        head = {"id": "chatcmpl-8f2c1d0e9b7a", "object": "chat.completion.chunk", "created": 1790000000}
        return event({**head, "model": "test-model", "system_fingerprint": "fp_0a1b2c3d", "choices": [choice], **more})

    last = chunk({}, "stop", usage={"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18})
    first = chunk({"role": "assistant", "content": ""})
    return Stream(first, lambda word: chunk({"content": word}), last + chunked(b"data: [DONE]\n\n"))


def anthropic() -> Stream:
    def token(word: str) -> bytes:
        return event({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}})

    first = event({"type": "message_start", "message": {"usage": {"input_tokens": 9}}})
    first += event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}})
    last = event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}})
    return Stream(first, token, last + event({"type": "message_stop"}))


def gemini() -> Stream:
    def chunk(text: str, **more: object) -> bytes:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **more}
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 9, "totalTokenCount": 18}
        return event({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "test-model"})

    return Stream(b"", chunk, chunk("", finishReason="STOP"))


def responses() -> Stream:
    place = {"sequence_number": 1, "item_id": "msg_8f2c1d0e9b7a8f2c1d0e9b7a", "output_index": 0, "content_index": 0}

    def token(word: str) -> bytes:
        return event({"type": "response.output_text.delta", **place, "delta": word})

    last = event({"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 9}}})
    return Stream(event({"type": "response.created", "response": {"id": "resp_1"}}), token, last)


# Any other path gets Chat, which is what nginx relays.
STREAMS = {"/messages": anthropic(), ":streamGenerateContent": gemini(), "/native/responses": responses(), "": chat()}
MODELS = json.dumps({"object": "list", "data": [{"id": "test-model", "object": "model"}]}).encode()


async def read_head(reader: asyncio.StreamReader) -> tuple[str, dict[str, str]]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
    return first, {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


async def read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> AsyncIterator[bytes]:
    if "chunked" not in headers.get("transfer-encoding", ""):
        yield await reader.readexactly(int(headers.get("content-length", 0)))
        return
    while size := int(await reader.readline(), 16):
        yield (await reader.readexactly(size + 2))[:-2]
    await reader.readline()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        while True:
            line, headers = await read_head(reader)
            plan = PLAN.search(b"".join([part async for part in read_body(reader, headers)]))
            if not plan:
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n")
                writer.write(b"content-length: %d\r\n\r\n%s" % (len(MODELS), MODELS))
                continue
            stream = next(stream for mark, stream in STREAMS.items() if mark in line)
            head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            writer.write(head + stream.first)
            began = time.monotonic()
            for n in range(int(plan[1])):
                if plan[3]:
                    writer.write(stream.token(BULK if plan[3] == b"BULK" else f"t{time.monotonic_ns() // 1000} "))
                else:
                    writer.write(stream.tokens[n % 10])
                await writer.drain()
                if int(plan[2]):
                    # By the clock. After a fixed pause, streams that one stall had bunched would stay bunched.
                    await asyncio.sleep(began + (n + 1) * int(plan[2]) / 1000 - time.monotonic())
            writer.write(stream.last + chunked(b""))
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def start() -> int:
    """In a process of its own. Returns its port."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    multiprocessing.get_context("spawn").Process(target=serve, args=(listener,), daemon=True).start()
    return int(listener.getsockname()[1])


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener, limit=1 << 22, backlog=1024)).serve_forever()

    asyncio.run(forever())
