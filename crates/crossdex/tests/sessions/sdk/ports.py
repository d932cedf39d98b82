"""Port forwarding into a seal, and commands whose output comes as it is written."""

import asyncio
import base64
import json
import random

import requests
from common import ALLOWED, agents, eventually, listen, token, url
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

AUTHORIZED = {"authorization": f"Bearer {token}"}
ECHO = """
import socket, struct
server = socket.create_server(("127.0.0.1", 8123))
print("ready", flush=True)
while True:
    with server.accept()[0] as peer:
        said = peer.makefile("rb").read()
        peer.sendall(said[::-1])
        if said == b"break":
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
"""


def streamed(session, **request):
    address = f"{url}/v2/agents/sessions/{session.info['session_id']}/sandbox/exec"
    reply = requests.post(f"{address}?stream=1", json=request, headers=AUTHORIZED, stream=True)
    lines = reply.iter_lines(chunk_size=None)
    return address, reply, (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))


def through(session, port, data=b"", headers=AUTHORIZED):
    """What comes back, or the code of a refusal or of a bad end.

    The library's threaded client reads and writes one TLS socket at once, and so loses requests.
    """

    async def exchange():
        async with connect(session.port_forward_url(port), additional_headers=headers, proxy=None) as socket:
            await socket.send(data)
            await socket.send(b"")
            return b"".join([piece async for piece in socket])

    try:
        return asyncio.run(exchange())
    except InvalidStatus as refusal:
        return refusal.response.status_code
    except ConnectionClosed as end:
        return end.rcvd and end.rcvd.code


sealed, neighbour = (agents.start(f"name: {name}\negress: [example.com]\n{ALLOWED}") for name in ("sealed", "neighbour"))
_, server, events = streamed(sealed, argv=["python3", "-c", ECHO])
assert next(events)["text"] == "ready\n"
data = random.Random(1).randbytes(3_000_000)
echoed = through(sealed, 8123, data)
assert echoed == data[::-1], repr(echoed)[:100]
assert through(sealed, 8123, b"break") == 1011

# It leads into this session's network and no other: not a neighbour's, and not the machine's.
neighbour.run("apple")
of_the_machine = int(listen(lambda *_: None).split(":")[1])
assert through(neighbour, 8123) == through(sealed, of_the_machine) == 502
assert through(sealed, 8123, headers={}) == 401
server.close()
eventually(lambda: through(sealed, 8123, b"x") == 502)

# What the agent itself has started is reached too.
sealed.upload_file(path="/workspace/echo.py", data=ECHO.encode())
sealed.send_input("RUN python3 echo.py")
eventually(lambda: through(sealed, 8123, b"ab") == b"ba")

address, _, events = streamed(neighbour, argv=["sh", "-c", "cat; echo oops >&2; exit 7"], keep_stdin_open=True)
stdin = f"{address}/{next(events)['exec_id']}/stdin"
for offset, piece, eof in [(0, b"one\n", False), (0, b"one\n", False), (4, b"\xff\n", True)]:
    sent = requests.post(stdin, json={"offset": offset, "data": base64.b64encode(piece).decode(), "eof": eof}, headers=AUTHORIZED)
    assert sent.ok, sent.text
*pieces, last = events
outputs = [b"".join(base64.b64decode(piece["data"]) for piece in pieces if piece["type"] == kind) for kind in ("stdout", "stderr")]
assert (outputs, last["exit_code"]) == ([b"one\n\xff\n", b"oops\n"], 7), (outputs, last)
