"""Measures sessions beside the stock `codex app-server --listen`, in one run, on loopback. Needs Linux."""

import asyncio
import statistics
import tempfile
import time
from contextlib import closing

from arguments import read_arguments
from gateway import verdict
from hosts import Client, Machine, Server, machine

DELTAS = 10_000


async def opened(server: Server, thread: str) -> Client:
    client = await Client.connect(server)
    await client.call("thread/resume", {"threadId": thread})
    return client


async def long_turn(server: Server, watchers: int = 0) -> float:
    """Until the sender and every watcher but the stalled one have the turn's end."""
    client = await Client.connect(server)
    thread = await client.start()
    await client.turn(thread, 1)
    crowd = [await opened(server, thread) for _ in range(watchers)]
    for stalled in crowd[:1]:
        stalled.writer.transport.pause_reading()  # type: ignore[attr-defined]
    began = time.perf_counter()
    client.begin_turn(thread, DELTAS)
    counts = await asyncio.gather(*(reader.until_the_end() for reader in [client, *crowd[1:]]))
    seconds = time.perf_counter() - began
    if min(counts) < (1 if watchers else DELTAS):
        raise RuntimeError(f"only {min(counts)} deltas came")
    for each in [client, *crowd]:
        each.writer.close()
    return seconds


async def attach(server: Server, turns: int, deltas: int) -> float:
    client = await Client.connect(server)
    thread = await client.start()
    for _ in range(turns):
        await client.turn(thread, deltas)
    await server.api("POST", f"/sessions/{thread}/pause")
    waits = []
    for _ in range(21):
        with closing((other := await Client.connect(server)).writer):
            began = time.perf_counter()
            await other.call("thread/resume", {"threadId": thread})
            waits.append(time.perf_counter() - began)
    return statistics.median(waits)


async def paused_mb(place: Machine) -> float:
    async with place.host(place.file_store("paused")) as server:
        before = server.resident_mb()
        for _ in range(1000):
            session = (await server.api("POST", "/sessions", {}))["session"]["session_id"]
            await server.api("POST", f"/sessions/{session}/pause")
        return server.resident_mb() - before


async def agent_mb(server: Server) -> float:
    client = await Client.connect(server)
    await client.turn(await client.start(), 1)
    return server.descendants_mb()


async def main() -> None:
    arguments = read_arguments(__doc__, quick="one pass, in place of the median of 21")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        async with machine(home, arguments.crossdex, arguments.codex) as place:
            async with place.stock() as stock, place.host(place.file_store("turns")) as ours:
                print(f"one idle Codex agent: {await agent_mb(ours):.0f} MB")
                passes = [
                    (await long_turn(stock), await long_turn(ours), await long_turn(ours, 100))
                    for _ in range(1 if arguments.quick else 21)
                ]
                theirs, alone, watched = map(statistics.median, zip(*passes, strict=True))
                print(f"a turn of {DELTAS} deltas: stock {theirs:.2f} s, ours {alone:.2f} s, watched {watched:.2f} s")
                verdict("long turn to stock", alone / theirs, 1.25)
                verdict("100 watchers to none", watched / alone, 2)
                few, many = await attach(ours, 3, 10), await attach(ours, 3, DELTAS)
                short, long = await attach(ours, 10, 1), await attach(ours, 100, 1)
                print(f"attach to the same text: from 30 deltas {few * 1e3:.1f} ms, from 30,000 {many * 1e3:.1f} ms")
                print(f"attach: 10 turns {short * 1e3:.1f} ms, 100 turns {long * 1e3:.1f} ms")
                verdict("attach with ten times the history", long / short, 12)
            print(f"1,000 paused sessions add {await paused_mb(place):.1f} MB (at most 10)")


if __name__ == "__main__":
    asyncio.run(main())
