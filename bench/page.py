"""The page's first view of few jobs and of many, and the first file of a large diff. Needs Linux and bubblewrap."""

import asyncio
import html
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from arguments import read_arguments
from backlog import give, wait_until_done
from gateway import table, verdict
from hosts import Server, machine
from mixed import host
from work import fill

FEW = 100
DONE = 0.4
FILES = 300
LINES = 200
VIEWS = 50


async def timed(server: Server, path: str) -> tuple[float, str]:
    began = time.perf_counter()
    page = await server.fetch("GET", path)
    return (time.perf_counter() - began) * 1e3, page.decode()


async def leave_jobs(server: Server, project: Path, count: int) -> str:
    """Some are ready to land, four are at work for ever, and the rest are queued. Gives one that is ready."""
    done = await give(server, project, "done", int(count * DONE))
    for session in done:
        await wait_until_done(server, session)
    await give(server, project, "holder", 4, check="sleep 3000")
    await give(server, project, "queued", count - len(done) - 4)
    return done[0]


async def diff(server: Server, session: str) -> dict[str, float]:
    """The requests that the page makes, one after another."""
    folder = Path((await server.api("GET", f"/sessions/{session}"))["session"]["workspace"])
    for number in range(FILES - 1):
        lines = (f'const WORD_{line}: &str = "word {number}"; // A remark\n' for line in range(LINES))
        (folder / f"a{number}.rs").write_text("".join(lines))
    await server.api("POST", f"/sessions/{session}/look", {})
    frame, _ = await timed(server, f"/ui/sessions/{session}/review")
    outline, page = await timed(server, f"/ui/sessions/{session}/diff")
    files = [(await timed(server, "/" + html.unescape(path)))[0] for path in re.findall(r'"(ui/[^"]*/file\?[^"]*)"', page)]
    if len(files) != FILES:
        raise RuntimeError(f"the diff has {len(files)} files")
    return {"the list": frame + outline, "first file": frame + outline + files[0], "all files": frame + outline + sum(files)}


async def main() -> None:
    arguments = read_arguments(__doc__, quick="200 jobs, in place of 1,000")
    many = 200 if arguments.quick else 1000
    servers = {}
    async with AsyncExitStack() as stack:
        for count in (many, FEW):
            home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            fill(Path(home) / "project", 100)
            place = await stack.enter_async_context(machine(home, arguments.crossdex, arguments.codex))
            servers[count] = await stack.enter_async_context(host(place, place.file_store("page")))
            ready = await leave_jobs(servers[count], Path(home) / "project", count)
        # In turns, so that both have the same noise.
        views = [[(await timed(server, "/ui/sessions"))[0] for server in servers.values()] for _ in range(VIEWS)]
        with_many, with_few = map(statistics.median, zip(*views, strict=True))
        times = await diff(servers[FEW], ready)
    table("the first view, ms", {"the list": {f"{FEW} jobs": with_few, f"{many} jobs": with_many}})
    table("a diff, ms until", {f"{FILES} files": times})
    verdict(f"the first view of {many} jobs, against {FEW}", with_many / with_few, 2)
    verdict("a diff's first file, against all", times["first file"] / times["all files"], 0.1)


if __name__ == "__main__":
    asyncio.run(main())
