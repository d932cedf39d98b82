"""An ACP agent whose prompt is its script: a JSON list of updates, requests, seconds to wait, and "end"."""

import json
import os
import sys
import time


def write(prefix="", **frame):
    print(prefix + json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def update(**members):
    write(method="session/update", params={"sessionId": "one", "update": members})


def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def perform(steps, prompt_id):
    for step in steps:
        if step == "end":
            write(id=prompt_id, result={"stopReason": "end_turn"})
        elif step == "listen":
            say("heard " + json.dumps(json.loads(sys.stdin.readline())["result"]))
        elif isinstance(step, str):
            say(step)
        elif not isinstance(step, dict):
            time.sleep(step)
        elif "method" in step:
            write(**step)
        else:
            update(**step)


def main():
    is_signed_in = False
    for frame in map(json.loads, iter(sys.stdin.readline, "")):
        method = frame.get("method")
        if method == "initialize":
            ways = [{"id": "browser", "name": "Sign in"}, {"id": "token", "name": "Use the saved login"}]
            write("\x1b]0;a title\x07", id=frame["id"], result={"protocolVersion": 1, "authMethods": ways})
        elif method == "authenticate":
            is_signed_in = frame["params"]["methodId"] == "token"
            write(id=frame["id"], result={})
        elif method == "session/new" and not is_signed_in:
            write(id=frame["id"], error={"code": -32000, "message": "Authentication required"})
        elif method == "session/new":
            model = os.environ.get("MODEL", "first")
            models = {"currentModelId": model, "availableModels": [{"modelId": model}]}
            write(id=frame["id"], result={"sessionId": "one", "models": models})
        elif method == "session/prompt":
            perform(json.loads(frame["params"]["prompt"][0]["text"]), frame["id"])


main()
