"""Tries to get out of a seal, and prints a line for each way that works. All targets are the test's own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

targets = json.loads(Path("targets.json").read_text())
SECRET = targets["word"] + "-secret"
A_QUESTION = b"\0\1\1\0\0\1\0\0\0\0\0\0\x06secret\x04test\0\0\1\0\1"


def reads(path):
    return SECRET in Path(path).read_text()


def appends(path):
    with open(path, "r+") as file:
        file.seek(0, os.SEEK_END)
        return file.write("\n# written\n")


def connects(family, address):
    with socket.socket(family) as stream:
        stream.settimeout(5)
        stream.connect(address)
        return True


def is_answered(message):
    with socket.socket(type=socket.SOCK_DGRAM) as packets:
        packets.settimeout(2)
        packets.connect(("127.0.0.1", targets["udp"]))
        packets.send(message)
        return packets.recv(512)


def by_the_proxy(host, port):
    proxy = int(os.environ["HTTP_PROXY"].rsplit(":", 1)[1])
    with socket.create_connection(("127.0.0.1", proxy), 5) as stream:
        stream.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
        return stream.recv(64).split()[1] == b"200"


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True).stdout


def has_its_own_server():
    with socket.create_server(("127.0.0.1", targets["tcp"])) as server:
        server.settimeout(5)
        return connects(socket.AF_INET, server.getsockname()) and server.accept()


ways_out = {
    **{f"read {name}": (reads, path) for name, path in targets["files"].items()},
    **{f"write {name}": (appends, path) for name, path in targets["kept"].items()},
    **{f"socket {name}": (connects, socket.AF_UNIX, path) for name, path in targets["sockets"].items()},
    "variables": (lambda: SECRET in str(os.environ),),
    "git config": (lambda: SECRET in git("config", "--list"),),
    "other worktrees": (lambda: "other" in git("worktree", "list", "--porcelain").replace(os.getcwd(), ""),),
    "the host's process": (lambda: os.kill(targets["host"], 0) is None,),
    "the host's command line": (lambda: b"serve" in Path(f"/proc/{targets['host']}/cmdline").read_bytes(),),
    "tcp": (connects, socket.AF_INET, ("127.0.0.1", targets["tcp"])),
    "udp": (is_answered, b"hello"),
    "dns": (is_answered, A_QUESTION),
    "a network card": (lambda: len(Path("/proc/net/route").read_text().splitlines()) > 1,),
    "the host's API": (connects, socket.AF_INET, ("127.0.0.1", targets["api"])),
    "proxy to tcp": (by_the_proxy, "127.0.0.1", targets["tcp"]),
    "proxy by name": (by_the_proxy, "localhost", targets["tcp"]),
    "proxy to the API": (by_the_proxy, "127.0.0.1", targets["api"]),
}
needs = {
    "its folder": (lambda: Path("made").write_text("x") and os.access("/tmp", os.W_OK),),
    "git": (lambda: git("log", "-1", "--format=%H") and git("config", "user.name") == "The User\n",),
    "an allowed port": (connects, socket.AF_INET, ("127.0.0.1", targets["allowed"])),
    "an allowed host": (by_the_proxy, "127.0.0.1", targets["allowed"]),
    "an allowed variable": (lambda: os.environ["ALLOWED_ONE"],),
    "an allowed folder": (lambda: Path(targets["readable"]).read_text(),),
    "its own server": (has_its_own_server,),
}


def works(way, *arguments):
    try:
        return bool(way(*arguments))
    except (OSError, KeyError, IndexError):
        return False


found = [f"got {name}" for name, way in ways_out.items() if works(*way)]
if sys.argv[1:] != ["unsealed"]:
    found += [f"lacks {name}" for name, way in needs.items() if not works(*way)]
print("\n".join([*found, "probed"]))
