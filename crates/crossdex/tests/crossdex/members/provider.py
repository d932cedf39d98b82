"""A provider on all four wires, which takes any request and obeys its choice of tool."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import meaning

# It fits every schema of the test, as text and as a call's arguments.
WORD = "reply0x"
ANSWER = {"answer": WORD}
TEXT = json.dumps(ANSWER)
THOUGHT = "thought0x"
# A member of the reply that no SDK knows yet.
NEWS = {"member_of_next_year": "news0x"}


def chat(call, thinks):
    message = {"role": "assistant", "content": None if call else TEXT}
    if thinks:
        message["reasoning_content"] = THOUGHT
    if call:
        function = {"name": call, "arguments": TEXT}
        message["tool_calls"] = [{"index": 0, "id": "call_1", "type": "function", "function": function}]
    head = {"id": "chatcmpl-1", "created": 1, "model": "m", **NEWS}
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [
        {**chunk, "choices": [{"index": 0, "delta": message}]},
        {**chunk, "choices": [{**end, "delta": {}}]},
        {**chunk, "choices": [], "usage": usage},
    ]
    return {**head, "object": "chat.completion", "choices": [{**end, "message": message}], "usage": usage}, events


def responses(call, thinks):
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    if call:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": call, "arguments": TEXT}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": THOUGHT}]}
    output = [{**thought, "encrypted_content": "c2VhbGVk"}, item] if thinks else [item]
    begun = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "in_progress", **NEWS}
    begun |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {**begun, "status": "completed", "output": output, "usage": usage}
    events = [{"type": "response.created", "response": begun}]
    for index, each in enumerate(output):
        is_text = each["type"] == "message"
        opened = {**each, "content": []} if is_text else each
        events.append({"type": "response.output_item.added", "output_index": index, "item": opened})
        if is_text:
            place = {"output_index": index, "item_id": each["id"], "content_index": 0}
            events.append({"type": "response.content_part.added", **place, "part": {**part, "text": ""}})
            events.append({"type": "response.output_text.delta", **place, "delta": TEXT, "logprobs": []})
        events.append({"type": "response.output_item.done", "output_index": index, "item": each})
    events.append({"type": "response.completed", "response": whole})
    return whole, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def anthropic(call, thinks):
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": TEXT}])]
    if call:
        block = {"type": "tool_use", "id": "toolu_1", "name": call, "input": {}}
        blocks = [(block, [{"type": "input_json_delta", "partial_json": TEXT}])]
    if thinks:
        deltas = [{"type": "thinking_delta", "thinking": THOUGHT}, {"type": "signature_delta", "signature": "c2ln"}]
        blocks.insert(0, ({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    usage = {"input_tokens": 100, "output_tokens": 20}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": message | NEWS}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": "tool_use" if call else "end_turn"}
    return None, [*events, {"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]


def gemini(call, thinks):
    parts = [{"functionCall": {"name": call, "args": ANSWER}} if call else {"text": TEXT}]
    if thinks:
        parts = [{"text": THOUGHT, "thought": True}, {**parts[0], "thoughtSignature": "c2ln"}]
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1] |= {"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20}, **NEWS}
    return None, events


REPLIES = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini}


class Provider(ThreadingHTTPServer):
    """Each wire is under a path of its name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bodies = []
        self.likes_to_call = False
        self.thinks = False
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, wire):
        return f"http://127.0.0.1:{self.server_port}/{wire}/v1"

    def handle_error(self, request, address):
        """The gateway hangs up once it has read enough."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def send(self, status, kind, text):
        self.send_response_only(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        is_the_list = self.path.split("?")[0].endswith("/v1/models")
        self.send(200 if is_the_list else 404, "application/json", json.dumps({"data": [{"id": "m"}]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wire = self.path.split("/")[1]
        if wire not in REPLIES:
            return self.send(404, "application/json", "{}")
        self.server.bodies.append(body)
        must_call, names = meaning.calling(wire, body)
        call = names[0] if names and (must_call or self.server.likes_to_call) else None
        whole, events = REPLIES[wire](call, self.server.thinks)
        if whole and not body.get("stream"):
            return self.send(200, "application/json", json.dumps(whole))
        lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]
        self.send(200, "text/event-stream", "".join(lines) + ("data: [DONE]\n\n" if wire == "chat" else ""))
