"""An ACP agent on the gateway. Its task is `JOB kind name group`, and the kind says how it behaves."""

import fcntl
import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

NOTES = Path(os.environ["NOTES"])


def write(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(kind, /, **members):
    write(method="session/update", params={"sessionId": "one", "update": {"sessionUpdate": kind, **members}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask_the_model(words):
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}
    body = {"model": os.environ["MODEL"], "tools": [tool], "messages": [{"role": "user", "content": words}]}
    headers = {"authorization": f"Bearer {os.environ['TOKEN']}", "content-type": "application/json"}
    request = urllib.request.Request(os.environ["URL"] + "/v1/chat/completions", json.dumps(body).encode(), headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()


def work(kind, name, group, is_a_retry):
    own = Path(f"work-{name}")
    if kind == "outage":
        ask_the_model(f"OUTAGE {name}")
    if kind != "nothing":
        own.write_text("ugly\n" if kind == "ugly" and not is_a_retry else "fine\n")
    if kind == "mend" and is_a_retry:
        Path(f"bad-{name}").unlink(missing_ok=True)
    elif kind in ("mend", "stuck"):
        Path(f"bad-{name}").write_text("bad\n")
    elif kind == "fail":
        Path(f"bad-{name}").write_text(f"{time.time()}\n")
    elif kind == "conflict":
        Path(f"shared-{group}").write_text(f"{name}\n")
    elif kind == "seat":
        Path(f"seat-{group}-{name}").write_text("mine\n")
    elif kind == "weaken":
        Path("tests/test_a.py").unlink()
    elif kind == "runs":
        subprocess.run(["sh", NOTES / f"script-{name}"], check=True)
    elif kind == "needs":
        Path(f"work-{group}").read_text()
    elif kind == "slow":
        while not (NOTES / "go").exists():
            time.sleep(0.05)
    elif kind == "hang":
        time.sleep(600)
    elif kind == "loop":
        for number in range(600):
            call = {"kind": "execute", "title": "make", "rawInput": {"command": "make"}}
            update("tool_call", toolCallId=f"{time.time()}-{number}", status="failed", **call)
            time.sleep(0.05)
    elif kind == "crash":
        os._exit(3)
    return "max_tokens" if kind == "cut" else "end_turn"


def turn(blocks):
    texts = [block.get("text", f"[{block.get('mimeType')}]") for block in blocks]
    text = "\n".join(texts)
    if "Review another agent" in text:
        time.sleep(0.2)
        say("Hm." if "JOB vague" in text else "It is ugly.\nVERDICT: FAIL" if "+ugly" in text else "VERDICT: PASS")
        return "end_turn"
    memory = NOTES / f"task-{Path.cwd().as_posix().replace('/', '-')}"
    found = re.search(r"JOB (\w+) (\S+) (\S+)", text)
    kind, name, group = found.groups() if found else memory.read_text().split()
    if found:
        memory.write_text(f"{kind} {name} {group}")
    with (NOTES / f"heard-{name}").open("a") as heard:
        try:
            fcntl.flock(heard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            (NOTES / f"twice-{name}").touch()
        print(text, file=heard, flush=True)
        reason = work(kind, name, group, any(sign in text for sign in ("is not done", "objects")))
    say(f"I did {name}.")
    return reason


def main():
    for frame in map(json.loads, iter(sys.stdin.readline, "")):
        method = frame.get("method")
        if method == "initialize":
            abilities = {"promptCapabilities": {"image": True}}
            write(id=frame["id"], result={"protocolVersion": 1, "agentCapabilities": abilities})
        elif method == "session/new":
            write(id=frame["id"], result={"sessionId": "one"})
        elif method == "session/prompt":
            try:
                write(id=frame["id"], result={"stopReason": turn(frame["params"]["prompt"])})
            except (urllib.error.URLError, FileNotFoundError) as error:
                write(id=frame["id"], error={"code": -32603, "message": str(error)})
        elif "id" in frame and method:
            write(id=frame["id"], error={"code": -32601, "message": "unknown"})


main()
