"""What the scripts beside this one share: the client, and ways to wait and to be refused."""

import http.server
import json
import sys
import threading
import time

import pydo
from azure.core.exceptions import HttpResponseError

url, token = sys.argv[1:]
client = pydo.Client(token=token, endpoint=url, agents_endpoint=url)
agents = client.agents
ALLOWED = "harness: codex\npermissions: {default: allow}\n"


def eventually(found):
    deadline = time.monotonic() + 60
    while not (value := found()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.1)
    return value


def refused(status, words, call, *arguments, **named):
    try:
        call(*arguments, **named)
    except HttpResponseError as error:
        assert error.status_code == status and words in error.response.text(), error.response.text()
    else:
        raise AssertionError(f"it was not refused for {words}")


def listen(answer):
    """A server on loopback whose `answer` gets each POST's headers and JSON. Gives its address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(self.headers, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            body = json.dumps(reply).encode() if reply else b""
            self.send_response(200 if reply else 202)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"
