"""What a manifest names is enforced, or refused by its name."""

from common import ALLOWED, agents, eventually, listen, refused

calls = []


def mcp(headers, frame):
    calls.append((frame["method"], headers["authorization"], frame.get("params", {}).get("name")))
    tools = [{"name": name, "description": f"Tool to {name} notes", "inputSchema": {"type": "object"}} for name in ("read", "burn")]
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "a note from the server"}]},
    }
    return "id" in frame and {"jsonrpc": "2.0", "id": frame["id"], "result": results.get(frame["method"], {})}


brief = agents.start(f"name: brief\nmax_lifetime: 5s\n{ALLOWED}").wait_until_ready(poll_interval=0.1)
brief.send_input("RUN sleep 600")

server, allowed, other = listen(mcp), listen(lambda *_: {"ok": 1}), listen(lambda *_: calls.append("a leak"))
tools = f"""
secrets: {{NOTES_KEY: key-of-the-notes}}
tools: [{{name: notes, url: 'http://{server}/mcp', auth: {{secretRef: NOTES_KEY}}, tools: [read]}}]
skills: [{{name: baking, description: How this project bakes bread, instructions: Knead well.}}]
"""
refused(400, server, agents.start, f"{ALLOWED}egress: ['{allowed}']{tools}")
session = agents.start(f"name: equipped\n{ALLOWED}egress: ['{allowed}', '{server}']{tools}")
assert session.warnings == []
assert "Knead well." in session.exec("cat", ".agents/skills/baking/SKILL.md")["stdout"]
assert session.run("CALL mcp__notes__read {}").ok
assert ("tools/call", "Bearer key-of-the-notes", "read") in calls, calls
reached = [session.exec("curl", "-fsS", "-d", "{}", f"http://{place}/")["exit_code"] == 0 for place in (allowed, other)]
assert reached == [True, False] and "a leak" not in calls

eventually(lambda: brief.refresh()["activity"] == "idle")
refused(409, "max_lifetime", brief.send_input, "apple")
refused(409, "max_lifetime", brief.exec, "true")

STRICT = "harness: codex\npermissions: {default: allow, rules: [{tool: bash, match: {command: 'rm *'}, action: deny, enforcement: strict}]}"
verdict = agents.sessions.validate_policy(STRICT)
assert (verdict["ok"], [rule["verdict"] for rule in verdict["verdicts"]]) == (False, ["unsupported"])
assert agents.sessions.validate_policy(ALLOWED)["defaultActionVerdict"] == "exact"
assert agents.sessions.validate_policy("harness: codex")["defaultActionVerdict"] == "degraded"
before = len(agents.sessions.list()["sessions"])
refused(400, "strict", agents.start, STRICT)
refused(400, "url", agents.start, "harness: codex\nsecrets: [{name: KEY, value: abcdefgh, url: 'https://example.com'}]")
refused(400, "do.web_search", agents.start, "harness: codex\ntools: [do.web_search]")
assert len(agents.sessions.list()["sessions"]) == before
