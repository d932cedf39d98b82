"""Events a second and delivery delay on SQLite, and on PostgreSQL with one node and three. Needs Linux.

Three sessions run at once. With three nodes, each client is on another node than its agent.
"""

import asyncio
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from arguments import read_arguments
from hosts import Client, Machine, Server, free_port, machine
from sessions import DELTAS, opened

SESSIONS = 3
NOBODY = 65534


@contextlib.contextmanager
def postgres() -> Iterator[str]:
    """With its default durability."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        raise SystemExit("pg_ctl is missing; install PostgreSQL")
    user, port = NOBODY if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:

        def control(*words: str) -> None:
            subprocess.run([found, "--silent", "--pgdata=data", *words], cwd=folder, user=user, check=True)

        os.chown(folder, os.geteuid() if user is None else user, -1)
        control("initdb", "-o", "--no-sync --auth=trust --username=crossdex --encoding=UTF8")
        control("start", "--log=log", "-o", f"-p {port} -h 127.0.0.1 -k ''")
        try:
            yield f"postgres://crossdex@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "--mode=immediate")


async def seated(owner: Server, front: Server) -> tuple[Client, str]:
    with contextlib.closing((first := await Client.connect(owner)).writer):
        thread = await first.start()
        await first.turn(thread, 1)
    return await opened(front, thread), thread


async def measure(place: Machine, store: str, count: int, passes: int) -> str:
    async with contextlib.AsyncExitStack() as stack:
        nodes = [await stack.enter_async_context(place.host(store)) for _ in range(count)]
        seats = [await seated(nodes[n % count], nodes[(n + 1) % count]) for n in range(SESSIONS)]
        rates = []
        delays: list[float] = []
        for _ in range(passes):
            began = time.perf_counter()
            for client, thread in seats:
                client.begin_turn(thread, DELTAS)
            if sum(await asyncio.gather(*(client.until_the_end() for client, _ in seats))) != SESSIONS * DELTAS:
                raise RuntimeError("deltas were lost")
            rates.append(SESSIONS * DELTAS / (time.perf_counter() - began))
            for client, thread in seats:
                client.begin_turn(thread, 200, 20)
            await asyncio.gather(*(client.until_the_end(delays) for client, _ in seats))
        percentiles = statistics.quantiles(delays, n=100)
        return f"{statistics.median(rates):14.0f}{percentiles[49]:14.1f}{percentiles[98]:14.1f}"


async def main() -> None:
    arguments = read_arguments(__doc__, quick="one pass, in place of three")
    print(f"{'':22}{'events/s':>14}{'delay_p50_ms':>14}{'delay_p99_ms':>14}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, postgres() as url:
        async with machine(home, arguments.crossdex, arguments.codex) as place:
            for name, store, count in [
                ("SQLite", place.file_store("one"), 1),
                ("PostgreSQL, 1 node", url, 1),
                ("PostgreSQL, 3 nodes", url, 3),
            ]:
                print(f"{name:22}{await measure(place, store, count, 1 if arguments.quick else 3)}")


if __name__ == "__main__":
    asyncio.run(main())
