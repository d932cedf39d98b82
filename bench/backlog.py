"""The host's own CPU for one job, with few jobs queued and with many. Needs Linux and bubblewrap."""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

from gateway import table, verdict
from hosts import Server, machine
from mixed import host
from work import fill

FEW = 10
MEASURED = 60
# The allowance for noise, as a share.
NOISE = 0.2


def cpu_ms(server: Server) -> float:
    """Without that of its children, which are git, the seal and the agent."""
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) * 1e3 / os.sysconf("SC_CLK_TCK")


async def give(server: Server, project: Path, label: str, prompt: str, count: int) -> list[str]:
    tasks = [{"label": f"{label}{number}", "prompt": prompt} for number in range(count)]
    entrant = {"agent": "heavy", "workspace": str(project), "worktree": {}, "may_edit": True}
    reply = await server.api("POST", "/jobs", {"tasks": tasks, "entrants": [entrant], "check": "true"})
    return [entrant["session"]["session_id"] for entrant in reply["entrants"]]


async def wait_until_done(server: Server, session: str) -> None:
    while (state := (await server.api("GET", f"/sessions/{session}"))["session"]["state"]) != "done":
        if state not in ("queued", "running", "checking"):
            raise RuntimeError(f"a job ended as {state}")
        await asyncio.sleep(0.25)


async def measure(server: Server, project: Path, queued: int) -> dict[str, float]:
    """Four endless jobs hold all places while the queue is filled. `queued` jobs still wait when the last measured one ends."""
    holders = await give(server, project, "holder", "say 100000 1 1000", 4)
    before = cpu_ms(server)
    measured = await give(server, project, "measured", "write", MEASURED)
    await give(server, project, "behind", "write", queued)
    to_queue = (cpu_ms(server) - before) / (MEASURED + queued)
    before = cpu_ms(server)
    for holder in holders:
        await server.api("POST", f"/sessions/{holder}/cancel", {})
    await wait_until_done(server, measured[-1])
    return {"to queue it": to_queue, "to run it": (cpu_ms(server) - before) / MEASURED}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crossdex")
    parser.add_argument("codex")
    parser.add_argument("--quick", action="store_true", help="200 queued, in place of 1,000")
    arguments = parser.parse_args()
    many = 200 if arguments.quick else 1000
    rows = {}
    for queued in (FEW, many):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            project = Path(home) / "project"
            fill(project, 100)
            async with machine(home, arguments.crossdex, arguments.codex) as place, host(place, place.file_store("jobs")) as server:
                rows[f"{queued} queued"] = await measure(server, project, queued)
    table("the host's CPU for a job, ms", rows)
    with_few, with_many = (sum(row.values()) for row in rows.values())
    verdict(f"CPU for a job with {many} queued, against {FEW}", with_many / with_few, 1 + NOISE)


if __name__ == "__main__":
    asyncio.run(main())
