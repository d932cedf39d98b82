"""Real Codex on a scripted model, behind crossdex or its own app-server, and a client of either."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import struct
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from load import KEY as TOKEN
from wires import PLAN, Json, chunked, event, read_body, read_head

STAMP = re.compile(rb'"(?:delta|text)":"t(\d+) "')
PATCHES = re.compile(rb"PATCHES:(\d+)")


def patch(name: str) -> Json:
    """A call that adds a file of 4 KB."""
    lines = "".join(f"+line {n} of {name}, a source file with words in\n" for n in range(90))
    script = f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {name}.txt\n{lines}*** End Patch\nEND"
    return {"type": "function_call", "call_id": name, "name": "exec_command", "arguments": json.dumps({"cmd": script})}


async def model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answers PLAN:deltas:milliseconds between them:. Paced deltas say when they were sent, in microseconds.

    With PATCHES:count it first makes that many patches.
    """
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
        _, headers = await read_head(reader)
        request = b"".join([part async for part in read_body(reader, headers)])
        plans = PLAN.findall(request)
        if not plans:
            writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
            return
        count, gap = map(int, plans[-1][:2])
        item: Json = {"type": "message", "id": f"msg_{time.monotonic_ns()}", "role": "assistant", "content": []}
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n")
        done = request.count(b'"function_call_output"')
        if (patches := PATCHES.search(request)) and done < int(patches[1]):
            writer.write(event({"type": "response.output_item.done", "item": patch(f"{patches[1].decode()}-{done}")}))
            writer.write(event({"type": "response.completed", "response": {"id": "resp_1"}}) + chunked(b""))
            return
        writer.write(event({"type": "response.output_item.added", "item": item}))
        # The text is as long however many deltas make it.
        word = "word " * max(1, 10_000 // count) if count > 1 else "word "
        for _ in range(count if gap else 0):
            writer.write(event({"type": "response.output_text.delta", "delta": f"t{time.monotonic_ns() // 1000} "}))
            await asyncio.sleep(gap / 1000)
        writer.write(event({"type": "response.output_text.delta", "delta": word}) * (0 if gap else count))
        item["content"] = [{"type": "output_text", "text": "paced" if gap else word * count}]
        writer.write(event({"type": "response.output_item.done", "item": item}))
        writer.write(event({"type": "response.completed", "response": {"id": "resp_1"}}) + chunked(b""))
        await writer.drain()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass
class Server:
    port: int
    process: asyncio.subprocess.Process

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def descendants_mb(self) -> float:
        """What the processes that it has started share with no other."""
        found, total = [self.process.pid], 0
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += map(int, children.read_text().split())
        for pid in found[1:]:
            total += int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
        return total / 1e3

    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3

    async def api(self, method: str, path: str, body: Json | None = None) -> Any:
        return json.loads(await self.fetch(method, f"/v2/agents{path}", body) or b"null")

    async def fetch(self, method: str, path: str, body: Json | None = None, first_line: bool = False) -> bytes:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port, limit=1 << 24)
        data = json.dumps(body).encode() if body is not None else b""
        writer.write(f"{method} {path} HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\n".encode())
        writer.write(b"content-length: %d\r\n\r\n%s" % (len(data), data))
        status, headers = await read_head(reader)
        parts = []
        async for part in read_body(reader, headers):
            parts.append(part)
            if first_line and part.endswith(b"\n"):
                break
        reply = b"".join(parts)
        writer.close()
        if " 20" not in status:
            raise RuntimeError(f"{path}: {reply!r}")
        return reply


@dataclass
class Machine:
    home: Path
    crossdex: str
    codex: str
    model_port: int

    @contextlib.asynccontextmanager
    async def running(self, words: Callable[[int], list[str]]) -> AsyncIterator[Server]:
        port, url = free_port(), f"http://127.0.0.1:{self.model_port}"
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex/config.toml").write_text(
            f"model = 'test-model'\nmodel_provider = 'fake'\nmodel_providers.fake = {{ name = 'fake', base_url = '{url}' }}"
            "\nanalytics.enabled = false\nfeatures = { plugins = false, apps = false }\n"
        )
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        environment |= {"CROSSDEX_TOKEN": TOKEN, "CROSSDEX_CODEX": self.codex}
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            *words(port), env=environment, cwd=self.home, stdout=quiet, stderr=quiet, start_new_session=True
        )
        try:
            while process.returncode is None:
                with contextlib.suppress(OSError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                await asyncio.sleep(0.02)
            yield Server(port, process)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            await process.wait()

    def file_store(self, name: str) -> str:
        """Beside the default store. Codex watches the top of the home folder, and would wake for each write there."""
        folder = self.home / ".local/state/crossdex"
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder / f"{name}.db")

    def host(self, store: str, *flags: str) -> contextlib.AbstractAsyncContextManager[Server]:
        return self.running(lambda port: [self.crossdex, "serve", "--port", str(port), "--store", store, *flags])

    def stock(self) -> contextlib.AbstractAsyncContextManager[Server]:
        return self.running(lambda port: [self.codex, "app-server", "--listen", f"ws://127.0.0.1:{port}"])


@contextlib.asynccontextmanager
async def machine(home: str, crossdex: str, codex: str) -> AsyncIterator[Machine]:
    server = await asyncio.start_server(model, "127.0.0.1", 0, limit=1 << 24)
    with contextlib.closing(server):
        yield Machine(Path(home), os.path.abspath(crossdex), os.path.abspath(codex), server.sockets[0].getsockname()[1])


class Client:
    """Just enough of a WebSocket. A turn's frames are searched and not parsed, so that the client costs little."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer, self.calls, self.pending = reader, writer, 0, bytearray()

    @classmethod
    async def connect(cls, server: Server, version: str = "1") -> "Client":
        client = cls(*await asyncio.open_connection("127.0.0.1", server.port, limit=1 << 20))
        client.writer.write(
            f"GET / HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}\r\nconnection: upgrade\r\n"
            f"upgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: {'A' * 22}==\r\n\r\n".encode()
        )
        await read_head(client.reader)
        await client.call("initialize", {"clientInfo": {"name": "bench", "version": version}})
        return client

    def send(self, method: str, params: Json) -> None:
        self.calls += 1
        data = json.dumps({"id": self.calls, "method": method, "params": params}).encode().ljust(126)
        self.writer.write(struct.pack("!BBHI", 0x81, 0xFE, len(data), 0) + data)

    async def frame(self) -> bytes:
        while True:
            length, head = self.pending[1] if len(self.pending) > 1 else 0, 2
            if length > 125:
                head = 4 if length == 126 else 10
                length = int.from_bytes(self.pending[2:head], "big")
            if len(self.pending) >= head + length:
                frame = bytes(self.pending[head : head + length])
                del self.pending[: head + length]
                return frame
            if not (more := await self.reader.read(1 << 20)):
                raise RuntimeError("the server hung up")
            self.pending += more

    async def call(self, method: str, params: Json) -> Any:
        self.send(method, params)
        while (reply := json.loads(await self.frame())).get("id") != self.calls:
            pass
        return reply["result"]

    async def start(self) -> str:
        return str((await self.call("thread/start", {}))["thread"]["id"])

    async def until_the_end(self, delays: list[float] | None = None) -> int:
        """Reads to the end of a turn, and returns how many deltas came."""
        deltas = 0
        while b'"turn/completed"' not in (frame := await self.frame()):
            deltas += b"agentMessage/delta" in frame
            if delays is not None and (stamp := STAMP.search(frame)):
                delays.append((time.monotonic_ns() / 1000 - int(stamp[1])) / 1000)
        return deltas

    def begin_turn(self, thread: str, deltas: int, gap_ms: int = 0) -> None:
        self.send("turn/start", {"threadId": thread, "input": [{"type": "text", "text": f"PLAN:{deltas}:{gap_ms}:"}]})

    async def turn(self, thread: str, deltas: int) -> float:
        """Returns its seconds."""
        began = time.perf_counter()
        self.begin_turn(thread, deltas)
        if await self.until_the_end() == 0:
            raise RuntimeError("the turn had no answer")
        return time.perf_counter() - began
