"""What a turn's checkpoints cost in a large repository, against `git status` there."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from arguments import read_arguments
from gateway import table, verdict
from hosts import Server, machine
from mixed import host, new

FILES_IN_A_FOLDER = 100


def git(folder: Path, *words: str) -> None:
    author = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *author, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def fill(project: Path, files: int) -> None:
    for n in range(files // FILES_IN_A_FOLDER):
        folder = project / f"part{n // 30}" / f"folder{n}"
        folder.mkdir(parents=True)
        for file in range(FILES_IN_A_FOLDER):
            (folder / f"file{file}.txt").write_text(f"text {file}\n")
    (project / "changed.txt").write_text("")
    for words in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=Files"]):
        git(project, *words)


async def one_turn(server: Server, session: str, folder: Path) -> dict[str, float]:
    """The agent's write parts the checkpoint before the turn from the one after it."""
    sent = time.time()
    await server.api("POST", f"/sessions/{session}/input", {"text": "write"})
    while (await server.api("GET", f"/sessions/{session}"))["session"]["activity"] != "idle":
        await asyncio.sleep(0.01)
    idle = time.time()
    written = float((folder / "changed.txt").read_text())
    began = time.time()
    git(folder, "--no-optional-locks", "status")
    return {"git status": time.time() - began, "before a turn": written - sent, "checkpoint": idle - written}


async def measure(server: Server, project: Path, turns: int, **members: object) -> dict[str, float]:
    session = await new(server, workspace=str(project), **members)
    folder = Path((await server.api("GET", f"/sessions/{session}"))["session"]["workspace"])
    # Git reads a file whole for as long as it is as new as the index.
    await asyncio.sleep(1.1)
    git(folder, "status")
    await one_turn(server, session, folder)
    rows = [await one_turn(server, session, folder) for _ in range(turns)]
    return {column: statistics.median(row[column] for row in rows) * 1e3 for column in rows[0]}


async def main() -> None:
    arguments = read_arguments(__doc__, quick="3 turns, in place of 15")
    turns = 3 if arguments.quick else 15
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        project = Path(home) / "project"
        fill(project, 100_000)
        async with (
            machine(home, arguments.crossdex, arguments.codex) as place,
            host(place, place.file_store("work")) as server,
        ):
            rows = {
                "in a worktree": await measure(server, project, turns, worktree={}),
                "in the checkout": await measure(server, project, turns),
            }
    table("100,000 files, ms", rows)
    for name, row in rows.items():
        verdict(f"a checkpoint {name} to git status", row["checkpoint"] / row["git status"], 2)


if __name__ == "__main__":
    asyncio.run(main())
