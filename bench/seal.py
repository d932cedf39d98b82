"""What a seal adds to the start of a command and of an agent, against the same in a session with none. Needs bubblewrap."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from arguments import read_arguments
from gateway import table, verdict
from hosts import Server, machine
from mixed import host, new
from work import fill

TARGET_MS = 100


async def timed(server: Server, session: str, route: str, body: dict[str, object]) -> float:
    began = time.perf_counter()
    await server.api("POST", f"/sessions/{session}/{route}", body)
    return (time.perf_counter() - began) * 1e3


async def one_session(server: Server, project: Path, is_sealed: bool) -> dict[str, float]:
    """A new session each time, so that its seal's home is made anew."""
    sandbox = {"type": "workspaceWrite" if is_sealed else "dangerFullAccess"}
    session = await new(server, workspace=str(project), worktree={}, settings={"sandbox": sandbox})
    agent = await timed(server, session, "start", {})
    command = await timed(server, session, "sandbox/exec", {"argv": ["true"]})
    await server.api("POST", f"/sessions/{session}/pause", {})
    return {"an agent": agent, "a command": command}


async def main() -> None:
    arguments = read_arguments(__doc__, quick="5 sessions of each kind, in place of 30")
    samples: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        project = Path(home) / "project"
        fill(project, 100)
        async with machine(home, arguments.crossdex, arguments.codex) as place:
            # The seal is to find the toolchains and caches of whoever runs this.
            for name in (".cargo", ".rustup", ".npm", ".pyenv", ".cache"):
                if (own := Path.home() / name).exists() and not (place.home / name).exists():
                    os.symlink(own, place.home / name)
            async with host(place, place.file_store("seal")) as server:
                for _ in range(5 if arguments.quick else 30):
                    for is_sealed, rows in samples.items():
                        rows.append(await one_session(server, project, is_sealed))
    plain, sealed = ({name: statistics.median(row[name] for row in rows) for name in rows[0]} for rows in samples.values())
    table("to start, ms", {"no seal": plain, "sealed": sealed})
    for name in plain:
        verdict(f"what the seal adds to {name}, as a share of {TARGET_MS} ms", (sealed[name] - plain[name]) / TARGET_MS, 1)


if __name__ == "__main__":
    asyncio.run(main())
