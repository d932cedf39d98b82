"""An ACP agent that does heavy things. Its prompt is a word of ORDERS, and that order's numbers."""

import json
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path


def write(**frame: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(kind: str, /, **members: object) -> None:
    write(method="session/update", params={"sessionId": "one", "update": {"sessionUpdate": kind, **members}})


def text(words: str) -> dict[str, str]:
    return {"type": "text", "text": words}


def say(count: int, repeats: int = 1, gap_ms: int = 0) -> None:
    for n in range(count):
        update("agent_message_chunk", content=text(f"w{n % 1000:03} " * repeats))
        if gap_ms:
            time.sleep(gap_ms / 1000)


def run(lines: int, each_update: int) -> None:
    """A command with lines of 80 bytes. As with OpenCode, each update repeats all of its output so far."""
    update(
        "tool_call", toolCallId="c", title="make", kind="execute", status="in_progress", rawInput={"command": "make"}
    )
    output = [f"[{n:6}] compiling src/part_{random.getrandbits(32):08x}.c".ljust(79, ".") + "\n" for n in range(lines)]
    for end in range(each_update, lines + 1, each_update):
        content = [{"type": "content", "content": text("".join(output[:end]))}]
        update(
            "tool_call_update", toolCallId="c", status="completed" if end == lines else "in_progress", content=content
        )
    say(20)


def edit(files: int, lines: int) -> None:
    def version() -> str:
        return "".join(f"{random.getrandbits(64):x}\n" if n % 2 else f"pkg{n}\n" for n in range(lines))

    diffs = [{"type": "diff", "path": f"f{n}", "oldText": version(), "newText": version()} for n in range(files)]
    update("tool_call", toolCallId="e", title="edit", kind="edit", status="completed", content=diffs)


def write_the_time() -> None:
    Path("changed.txt").write_text(str(time.time()))
    say(1)


ORDERS: dict[str, Callable[..., None]] = {"say": say, "run": run, "edit": edit, "write": write_the_time}
ABILITIES = {"promptCapabilities": {"image": True}, "sessionCapabilities": {"fork": {}, "resume": {}}}

for request in map(json.loads, sys.stdin):
    if request["method"] == "session/prompt":
        word, *numbers = request["params"]["prompt"][0]["text"].split()
        ORDERS[word](*map(int, numbers))
        write(id=request["id"], result={"stopReason": "end_turn"})
    elif "id" in request:
        write(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": ABILITIES, "sessionId": "one"})
