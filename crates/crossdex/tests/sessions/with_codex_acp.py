"""An editor's side of one turn through codex-acp. It prints all that it is told."""

import json
import os
import subprocess
import sys

adapter = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), file=adapter.stdin, flush=True)


def call(method, **params):
    send(id=method, method=method, params=params)
    for line in adapter.stdout:
        print(line, end="")
        frame = json.loads(line)
        if frame.get("method") == "session/request_permission":
            option = next(option for option in frame["params"]["options"] if option["kind"] == "allow_once")
            send(id=frame["id"], result={"outcome": {"outcome": "selected", "optionId": option["optionId"]}})
        elif frame.get("id") == method:
            return frame["result"]
    sys.exit("codex-acp ended")


call("initialize", protocolVersion=1, clientCapabilities={})
session = call("session/new", cwd=os.getcwd(), mcpServers=[])["sessionId"]
call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "PATCH it"}])
adapter.stdin.close()
adapter.wait()
