"""Saved configs, and sessions from them."""

import json

from common import ALLOWED, agents, client, refused

SECRET = "the-first-secret"
configs = agents.configs
manifest = ALLOWED + f"env: {{COLOUR: teal}}\nsecrets: {{API_KEY: {SECRET}}}\n"
added = configs.create({"name": "usual", "manifest_yaml": manifest})
config = added["config"]["id"]
refused(409, "usual", configs.create, {"name": "usual", "manifest_yaml": manifest})
refused(400, "no such agent", configs.create, {"name": "other", "manifest_yaml": "harness: nobody"})


def knows(config_id, name, secret):
    made = agents.sessions.create_from_config(name=name, config_id=config_id)["session"]
    session = agents.attach(made["session_id"])
    assert made["config_id"] == config_id
    assert session.exec("sh", "-c", f'test "$COLOUR $API_KEY" = "teal {secret}"')["exit_code"] == 0
    return session


session = knows(config, "from-config", SECRET)
listed = configs.list_sessions(config)
assert [session["name"] for session in listed["sessions"]] == ["from-config"]

clone = client.harness.create_config_clone
assert "API_KEY" in clone(config, {"name": "copy"})["message"]
cloned = clone(config, {"name": "copy", "secrets": {"API_KEY": "the-second-secret"}})
assert cloned["config"]["content_hash"] == added["config"]["content_hash"]
knows(cloned["config"]["id"], "from-clone", "the-second-secret")
shown = json.dumps([added, cloned, listed, configs.get(config), configs.list(), session.refresh()])
assert "API_KEY" in shown and "-secret" not in shown, shown

refused(409, "from-config", configs.delete, config)
session.destroy()
configs.delete(config)
refused(404, "config", agents.sessions.create_from_config, name="late", config_id=config)
assert [config["name"] for config in configs.list()["configs"]] == ["copy"]
