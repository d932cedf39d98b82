"""A session's whole life through DigitalOcean's SDK."""

from azure.core.exceptions import ResourceNotFoundError
from common import agents

session = agents.start("name: from-sdk\nharness: codex\n").wait_until_ready()

first = session.run("apple")
assert (first.final_output, first.usage["tokens_in"]) == ("alpha remembers apple.", 100)
second = session.run("ASK first", hitl="approve")
assert second.ok and second.final_output.endswith("work is done"), second.final_output
assert "hitl_requested" in [event.type for event in second.events]

two_parts = bytes(range(256)) * 70_000
session.upload_file(path="/workspace/in/data.bin", data=two_parts)
ran = session.exec("sh", "-c", "ls allowed && cp in/data.bin out.bin")
assert (ran["exit_code"], ran["stdout"]) == (0, "allowed\n")
download = session.download_file(path="/workspace/out.bin", require_checksum=True)
assert download.read() == two_parts

everything = [e["event_id"] for e in session.stream(replay_only=True) if "event_id" in e]
paged, has_more = everything[-1:], True
while has_more:
    page = session.history(before=paged[0], limit=7)
    paged[:0] = [event["event_id"] for event in page.events if "event_id" in event]
    has_more = page.has_more
assert paged == everything and len(paged) > 14

session.pause()
assert session.refresh()["status"] == "SESSION_STATUS_PAUSED"
session.resume()
assert agents.attach_by_name("from-sdk").run("cherry").final_output.endswith("+cherry.")
session.destroy()
try:
    session.refresh()
except ResourceNotFoundError:
    pass
else:
    raise AssertionError("the session is still there")
