"""The host's own CPU for one job, with few jobs queued and with many. Needs Linux and bubblewrap."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from arguments import read_arguments
from gateway import table, verdict
from hosts import Server, machine
from mixed import host
from work import fill

FEW = 10
MEASURED = 40
# So many are queued while that is measured.
LATE = 40
# The allowance for noise, as a share.
NOISE = 0.2


def cpu_ms(server: Server) -> float:
    """Without that of its children, which are git, the seal and the agent."""
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) * 1e3 / os.sysconf("SC_CLK_TCK")


async def give(server: Server, project: Path, label: str, count: int, check: str = "true") -> list[str]:
    tasks = [{"label": f"{label}{number}", "prompt": "write"} for number in range(count)]
    entrant = {"agent": "heavy", "workspace": str(project), "worktree": {}, "may_edit": True}
    reply = await server.api("POST", "/jobs", {"tasks": tasks, "entrants": [entrant], "check": check})
    return [entrant["session"]["session_id"] for entrant in reply["entrants"]]


async def wait_until_done(server: Server, session: str) -> None:
    while (state := (await server.api("GET", f"/sessions/{session}"))["session"]["state"]) != "done":
        if state not in ("queued", "running", "checking"):
            raise RuntimeError(f"a job ended as {state}")
        await asyncio.sleep(0.25)


@dataclass
class Queue:
    """A host whose four places are held by endless checks, so that the others wait."""

    server: Server
    project: Path
    holders: list[str] = field(default_factory=list)
    last: str = ""

    async def fill(self, queued: int) -> None:
        """The measured jobs come first, and `queued` others behind them."""
        self.holders = await give(self.server, self.project, "holder", 4, check="sleep 3000")
        self.last = (await give(self.server, self.project, "measured", MEASURED))[-1]
        await give(self.server, self.project, "behind", queued)

    async def measure(self) -> dict[str, float]:
        before = cpu_ms(self.server)
        await give(self.server, self.project, "late", LATE)
        queued = cpu_ms(self.server)
        for holder in self.holders:
            await self.server.api("POST", f"/sessions/{holder}/cancel", {})
        await wait_until_done(self.server, self.last)
        ran = cpu_ms(self.server)
        return {"to queue it": (queued - before) / LATE, "to run it": (ran - queued) / MEASURED}


async def main() -> None:
    arguments = read_arguments(__doc__, quick="200 queued, in place of 1,000")
    many = 200 if arguments.quick else 1000
    queues = {}
    async with AsyncExitStack() as stack:
        for queued in (many, FEW):
            home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            project = Path(home) / "project"
            fill(project, 100)
            place = await stack.enter_async_context(machine(home, arguments.crossdex, arguments.codex))
            queue = Queue(await stack.enter_async_context(host(place, place.file_store("jobs"))), project)
            await queue.fill(queued)
            queues[f"{queued} queued"] = queue
        # At the same time, so that both have the same noise.
        rows = dict(zip(queues, await asyncio.gather(*(queue.measure() for queue in queues.values())), strict=True))
    table("the host's CPU for a job, ms", rows)
    with_many, with_few = (sum(row.values()) for row in rows.values())
    verdict(f"CPU for a job with {many} queued, against {FEW}", with_many / with_few, 1 + NOISE)


if __name__ == "__main__":
    asyncio.run(main())
