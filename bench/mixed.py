"""What one client's heavy work does to the others, and how the store and its reads grow. Needs Linux and PostgreSQL."""

import asyncio
import base64
import json
import multiprocessing
import os
import socket
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, closing
from pathlib import Path

import wires
from arguments import read_arguments
from cluster import postgres
from gateway import verdict
from hosts import Client, Machine, Server, machine
from load import KEY, Request

TIME_TO_PACK = 20
Work = Callable[[], Awaitable[object]]


def host(place: Machine, store: str, provider: int | None = None) -> AbstractAsyncContextManager[Server]:
    """With the scripted ACP agent. With no provider, Codex is on its own settings."""
    command = json.dumps([sys.executable, "-S", str(Path(__file__).resolve().with_name("agent.py"))])
    config = place.home / "bench.toml"
    config.write_text(f"[agents.heavy]\nprotocol = 'acp'\ncommand = {command}\n")
    gateway = ["--base-url", f"http://127.0.0.1:{provider}/v1"] if provider else []
    return place.host(store, "--config", str(config), *gateway)


async def new(server: Server, **members: object) -> str:
    return str((await server.api("POST", "/sessions", {"agent": "heavy", **members}))["session"]["session_id"])


async def turn(server: Server, session: str, text: str, **members: object) -> None:
    await server.api("POST", f"/sessions/{session}/input", {"text": text, **members})
    wait = 0.003
    while (shown := (await server.api("GET", f"/sessions/{session}"))["session"])["activity"] != "idle":
        await asyncio.sleep(wait := min(wait * 2, 0.2))
    if shown["last_turn_status"] != "completed":
        raise RuntimeError(shown["last_turn_error"])


def planned(plan: str) -> Request:
    return Request(json.dumps({"model": "test-model", "stream": True, "input": f"PLAN:{plan}"}).encode(), 0)


def listen(port: int, request: bytes, record: Path) -> None:
    """Notes when each piece of the reply comes."""
    with socket.create_connection(("127.0.0.1", port)) as link, record.open("w", buffering=1) as times:
        link.sendall(request)
        while link.recv(1 << 16):
            print(time.monotonic(), file=times)


class Bystanders:
    """A token every 10 ms, in three processes: straight from the provider, through the gateway, and in a session."""

    def __init__(self, folder: Path, provider: int, server: Server, session: str) -> None:
        ticks = planned("100000:10:")
        events = f"GET /v2/agents/sessions/{session}/events HTTP/1.1\r\nauthorization: Bearer {KEY}\r\n\r\n".encode()
        links = [(provider, ticks.as_sent(provider)), (server.port, ticks.as_sent(server.port)), (server.port, events)]
        self.records = [folder / name for name in ("direct", "gateway", "session")]
        for link, record in zip(links, self.records, strict=True):
            multiprocessing.get_context("spawn").Process(target=listen, args=(*link, record), daemon=True).start()

    async def during(self, name: str, work: Work) -> None:
        began = time.monotonic()
        await work()
        await asyncio.sleep(1)
        worst = []
        for record in self.records:
            times = [*map(float, record.read_text().split("\n")[:-1]), time.monotonic()]
            worst.append(max(b - a for a, b in zip(times, times[1:], strict=False) if b >= began) * 1e3)
        figures = "machine {:.0f}, gateway {:.0f}, session {:.0f} ms".format(*worst)
        print(f"{name:46}{figures:48}{'met' if max(worst) <= max(150, 5 * worst[0]) else 'MISSED'}")


async def reads(server: Server, session: str) -> dict[str, float]:
    client = await Client.connect(server, "0.177.3")
    page = {"threadId": session, "limit": 100, "sortDirection": "desc"}
    ways: dict[str, Work] = {
        "show": lambda: server.fetch("GET", f"/v2/agents/sessions/{session}/snapshot?turns=1&items=0"),
        "a page of history": lambda: client.call("thread/items/list", page),
        "attaching": lambda: client.call("thread/resume", {"threadId": session, "excludeTurns": True}),
        "the page's first view": lambda: server.fetch("GET", f"/ui/sessions/{session}", first_line=True),
    }
    with closing(client.writer):
        return await medians(ways)


async def medians(ways: dict[str, Work]) -> dict[str, float]:
    async def seconds(work: Work) -> float:
        began = time.perf_counter()
        await work()
        return time.perf_counter() - began

    return {name: statistics.median([await seconds(work) for _ in range(101)]) for name, work in ways.items()}


async def drain(port: int, request: Request) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
    with closing(writer):
        writer.write(request.as_sent(port))
        tail = b""
        while not tail.endswith(b"\r\n0\r\n\r\n") and (piece := await reader.read(1 << 20)):
            tail = (tail + piece[-8:])[-8:]


async def stalls(place: Machine, provider: int) -> None:
    async with host(place, place.file_store("stalls"), provider) as server:
        flooded, edited, large, long, pictured, ticking = [await new(server) for _ in range(6)]
        await server.api("POST", f"/sessions/{ticking}/input", {"text": "say 100000 1 10"})
        others = Bystanders(place.home, provider, server, ticking)
        await asyncio.sleep(2)
        await others.during("200 frames of 1 MB", lambda: turn(server, flooded, "say 200 209716"))
        print(f"peak memory so far: {server.peak_mb():.0f} MB (at most 200)")
        await others.during("an edit of ten files of 20,000 lines", lambda: turn(server, edited, "edit 10 20000"))
        await others.during(
            "the page opens that", lambda: server.fetch("GET", f"/ui/sessions/{edited}", first_line=True)
        )
        await turn(server, large, "say 300000")
        await others.during("a fork of 300,000 tokens", lambda: new(server, fork={"session_id": large}))
        await others.during("deleting them", lambda: server.api("DELETE", f"/sessions/{large}"))
        for _ in range(1000):
            await turn(server, long, "run 250 250")
        await others.during(
            "exporting 1,000 turns", lambda: server.fetch("GET", f"/v2/agents/sessions/{long}/snapshot")
        )
        await others.during("a reply of 30 MB", lambda: drain(server.port, planned("300:0:BULK")))
        await others.during("a reply of 250 MB", lambda: drain(server.port, planned("2500:0:BULK")))
        images = ["data:image/png;base64," + base64.b64encode(os.urandom(3_750_000)).decode()] * 10
        await others.during("50 MB of images", lambda: turn(server, pictured, "say 1", images=images))
        codex = await new(server, agent="codex")
        await others.during("the same to Codex", lambda: turn(server, codex, "PLAN:1:0:", images=images))
        await others.during("packing them", lambda: asyncio.sleep(TIME_TO_PACK))


async def history(place: Machine) -> None:
    async with host(place, place.file_store("history")) as server:
        session, costs = await new(server), []
        for more in (100, 900):
            for _ in range(more):
                await turn(server, session, "run 50 50")
            await asyncio.sleep(TIME_TO_PACK / 2)
            costs.append(await reads(server, session))
        for name in costs[0]:
            verdict(f"{name}, 1,000 turns to 100", costs[1][name] / costs[0][name], 2)


async def finding(place: Machine, kind: str, store: str) -> None:
    async with host(place, store) as server:
        first, costs = await new(server, name="first"), []
        await server.api("PATCH", f"/sessions/{first}", {"title": "a rare pomelo"})
        queries = {
            "name": "name=first",
            "id": f"id_start={first[:8]}",
            "rare word": "words=pomelo",
            "common word": "words=parser",
        }

        def asking(query: str) -> Work:
            return lambda: server.fetch("GET", f"/v2/agents/sessions?page_size=20&{query}")

        for numbers in (range(500), range(500, 5000)):
            for n in numbers:
                await server.api("PATCH", f"/sessions/{await new(server)}", {"title": f"mend the parser for case{n}"})
            await asyncio.sleep(TIME_TO_PACK / 2)
            costs.append(await medians({name: asking(query) for name, query in queries.items()}))
        for name in costs[0]:
            verdict(f"{kind} by {name}, 5,000 to 500", costs[1][name] / costs[0][name], 3 if "word" in name else 1.5)


async def sizes(place: Machine) -> None:
    store = place.file_store("sizes")

    async def growth(session: str, order: str) -> int:
        used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        with closing(sqlite3.connect(store)) as database:
            before = database.execute(used).fetchall()[0][0]
            await turn(server, session, order)
            await asyncio.sleep(TIME_TO_PACK)
            return int(database.execute(used).fetchall()[0][0] - before)

    def on_disk() -> int:
        return sum(file.stat().st_size for file in Path(store).parent.glob("sizes.db*"))

    async with host(place, store) as server:
        free = {"sandbox": {"type": "dangerFullAccess"}, "approval_policy": "never"}
        codex = [await new(server, agent="codex", settings=free) for _ in range(3)]
        print(
            f"stored for a token of Codex's: {await growth(codex[0], 'PLAN:10000:0:') / 10000:.1f} bytes (at most 50)"
        )
        heavy = await new(server)
        verdict("stored for 80 KB printed line by line", await growth(heavy, "run 1000 1") / 80_000, 15)
        few, many = await growth(codex[1], "PLAN:1:0: PATCHES:10"), await growth(codex[2], "PLAN:1:0: PATCHES:100")
        verdict("stored for 100 patches, to 10", many / few, 12)
        await growth(heavy, "run 250000 250000")
        full = on_disk()
        for session in [*codex, heavy]:
            await server.api("DELETE", f"/sessions/{session}")
        verdict("the files after deleting all, to before", on_disk() / full, 0.25)


async def main() -> None:
    arguments = read_arguments(__doc__, quick="only the waits between tokens")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        async with machine(home, arguments.crossdex, arguments.codex) as place:
            await stalls(place, wires.start())
            if not arguments.quick:
                await sizes(place)
                await history(place)
                await finding(place, "SQLite", place.file_store("finding"))
                with postgres() as url:
                    await finding(place, "PostgreSQL", url)


if __name__ == "__main__":
    asyncio.run(main())
