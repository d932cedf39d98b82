"""Triggers, with deliveries that Python's own HMAC has signed."""

import hmac
import json
import re
import time
import uuid

import requests
from common import ALLOWED, agents, eventually, listen, refused

triggers = agents.triggers
FRESH = {"session_mode": "fresh", "session_template": ALLOWED, "prompt_template": "SAY got {{payload}}"}


def add(name, provider, **more):
    added = triggers.create({"name": name, "kind": "webhook", "webhook": {"provider": provider}, **FRESH, **more})
    return added["trigger"]["trigger_id"], added["trigger"]["webhook"]["webhook_url"], added["webhook_secret"]


def signed(secret, text):
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()


def from_github(address, secret, body, event="push"):
    headers = {"x-hub-signature-256": f"sha256={signed(secret, body)}", "x-github-event": event}
    return requests.post(address, body, headers={**headers, "x-github-delivery": str(uuid.uuid4())})


def from_a_program(address, secret, body, age=0):
    now = int(time.time()) - age
    return requests.post(address, body, headers={"x-digitalocean-signature": f"t={now},v1={signed(secret, f'{now}.{body}')}"})


def ended(trigger, delivered):
    assert delivered.status_code == 202, delivered.text

    def shown():
        return triggers.get_execution(trigger, delivered.json()["execution_id"])["execution"]

    eventually(lambda: shown()["status"] in ("succeeded", "failed"))
    return shown()


assert [provider["key"] for provider in triggers.list_webhook_providers()["providers"]] == ["github", "gitlab", "custom"]

# A delivery runs once, sealed, with its payload marked, and Slack gets the answer as plain text.
told = []
slack = {"mode": "slack", "slack": {"webhook_url": f"http://{listen(lambda _, body: told.append(body))}/hook-secret"}}
ci, address, secret = add("ci", "github", output=slack)
assert address.startswith("https://")
body = json.dumps({"title": "<!channel> $(touch owned) ../.."})
first = from_github(address, secret, body)
run = ended(ci, first)
assert (run["status"], run["payload"]) == ("succeeded", body), run
assert re.search(rf"<(untrusted-[\w-]+)>\s*{re.escape(body)}\s*</\1>", run["output_text"]), run["output_text"]
session = agents.sessions.get(run["session_id"])["session"]
assert session["name"] == "ci-1" and session["confinement"]["kind"] == "sealed", session
assert triggers.get_by_session(run["session_id"])["trigger"]["trigger_id"] == ci
assert "&lt;!channel&gt;" in eventually(lambda: told)[0]["text"]
assert from_github(address, secret, body).json() == first.json()
assert from_github(address, secret, "{}", event="ping").status_code == 202
assert len(triggers.list_executions(ci)["executions"]) == 1
shown = json.dumps([triggers.get(ci), triggers.list()])
assert secret not in shown and "hook-secret" not in shown and triggers.get(ci)["trigger"]["daily_cost"] == 10

# Strangers all get one answer.
strangers = [
    from_github(address, "guess", body),
    requests.post(address, body),
    from_github(address.replace(ci, str(uuid.uuid4())), secret, body),
    from_github(address.replace(ci, "nonsense"), secret, body),
    from_a_program(address, secret, body),
]
assert {(answer.status_code, answer.json()["message"]) for answer in strangers} == {(401, "the signature is missing, wrong or old")}

# An old secret works for its grace and no longer.
second = triggers.rotate_secret(ci, grace_period_seconds=600)["webhook_secret"]
assert [from_github(address, key, body).status_code for key in (secret, second)] == [202, 202]
third = triggers.rotate_secret(ci, grace_period_seconds=0)["webhook_secret"]
assert [from_github(address, key, body).status_code for key in (secret, second, third)] == [401, 401, 202]
assert triggers.update(ci, {"status": "paused"})["trigger"]["status"] == "paused"
assert from_github(address, third, '{"while": "paused"}').text == ""
assert [trigger["name"] for trigger in triggers.list(status="paused")["triggers"]] == ["ci"]

lab, address, secret = add("lab", "gitlab")
assert requests.post(address, "{}", headers={"x-gitlab-token": secret + "x"}).status_code == 401
assert ended(lab, requests.post(address, "{}", headers={"x-gitlab-token": secret}))["status"] == "succeeded"

# One runs at a time, and both what waits and what runs can be cancelled.
own, address, secret = add("own", "custom", prompt_template="RUN sleep 600")
assert [from_a_program(address, secret, "late", age).status_code for age in (400, -400)] == [401, 401]
running, waiting = (from_a_program(address, secret, text) for text in ("one", "two"))
eventually(lambda: [run for run in triggers.list_executions(own, status="running")["executions"] if run["sessions"]])
assert [run["status"] for run in triggers.list_executions(own)["executions"]] == ["pending", "running"]
for delivered in (waiting, running):
    triggers.cancel_execution(own, delivered.json()["execution_id"])
    assert "cancelled" in ended(own, delivered)["failure_reason"]
eventually(lambda: agents.attach_by_name("own-1").refresh()["state"] == "interrupted")

# A session that is reused remembers, and is paused between its runs.
kept = agents.start("name: kept\negress: [example.com]\n" + ALLOWED).wait_until_ready()
kept.run("apple")
kept.pause()
assert [session["name"] for session in triggers.list_reusable_sessions()["sessions"]] == ["kept"]
reuse = {"session_mode": "reuse", "session_template": None, "bound_session_id": kept.info["session_id"]}
again, address, secret = add("again", "custom", **reuse, prompt_template="cherry")
assert ended(again, from_a_program(address, secret, "{}"))["output_text"] == "alpha remembers apple+cherry."
assert kept.refresh()["status"] == "SESSION_STATUS_PAUSED"

# All is checked when a trigger is added.
schedule = {"cron_expr": "0 3 * * 1", "timezone": "Asia/Tokyo"}
nightly = {"name": "nightly", "kind": "cron", "cron": schedule, **FRESH, "prompt_template": "SAY good night"}
for words, change in [
    ("email", {"output": {"mode": "email", "email": "me@example.com"}}),
    ("Mars/Base", {"cron": {**schedule, "timezone": "Mars/Base"}}),
    ("6 fields", {"cron": {**schedule, "cron_expr": "* * * * * *"}}),
    ("never", {"cron": {**schedule, "cron_expr": "0 0 30 2 *"}}),
    ("payload", {"prompt_template": "{{payload}}"}),
    ("no such agent", {"session_template": "harness: nobody"}),
]:
    refused(400, words, triggers.create, {**nightly, **change})
added = triggers.create(nightly)["trigger"]
assert "T18:00:00" in added["cron"]["next_run_at"]
refused(409, "already", triggers.create, nightly)

names, page = [], {"next_page_token": None}
while page["next_page_token"] != "":
    page = triggers.list(page_size=2, page_token=page["next_page_token"])
    names += [trigger["name"] for trigger in page["triggers"]]
assert sorted(names) == ["again", "ci", "lab", "nightly", "own"]
for trigger in triggers.list()["triggers"]:
    triggers.delete(trigger["trigger_id"])
    refused(404, "trigger", triggers.get, trigger["trigger_id"])
assert from_a_program(address, secret, "gone").status_code == 401
