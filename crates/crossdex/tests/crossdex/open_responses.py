"""Validates streams, a whole reply and a compaction against the Open Responses types."""

import json
import sys
import urllib.request

from openresponses_types import types

EVENTS = {
    next(iter(model.model_fields["type"].annotation)).value: model
    for name, model in vars(types).items()
    if name.endswith("StreamingEvent")
}
TOOL = {"type": "function", "name": "look", "parameters": {"type": "object", "properties": {"at": {"type": "string"}}}}
ASKED = {"model": "test-model", "input": "Look.", "tools": [TOOL]}


def post(path, body, headers):
    request = urllib.request.Request(sys.argv[1] + path, json.dumps(body).encode(), headers)
    return urllib.request.urlopen(request).read().decode()


seen = set()
for client in [{}, {"x-codex-window-id": "a"}]:
    for more in [
        {},
        {"model": "cut", "temperature": 0.2, "metadata": {"a": "b"}, "reasoning": {"effort": "max"}},
        {"model": "broken"},
        {"tool_choice": {"type": "function", "name": "look"}},
        {"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "look"}]}},
        {"text": {"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}}},
    ]:
        stream = post("/v1/responses", ASKED | more | {"stream": True}, client | {"OpenResponses-Version": "2026-04-24"})
        *events, last = [line.removeprefix("data: ") for line in stream.splitlines() if line.startswith("data: ")]
        assert last == "[DONE]", last
        for event in events:
            kind = json.loads(event)["type"]
            EVENTS[kind].model_validate_json(event)
            seen.add(kind)
assert len(seen) == 17, sorted(seen)

types.ResponseResource.model_validate_json(post("/v1/responses", ASKED, {}))
history = {"model": "test-model", "input": [{"role": "user", "content": "Look."}]}
types.CompactResource.model_validate_json(post("/v1/responses/compact", history, {}))
