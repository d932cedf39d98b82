"""Checkpoints, rollback and fork, in a folder and in a repository. `find` and `sha256sum` judge the files."""

import requests
from common import ALLOWED, agents, refused, token, url

LISTING = "find . -path ./.git -prune -o -type l -printf '%p %l\\n' -o -type f -printf '%m ' -exec sha256sum {} ';' | sort"
REPOSITORY = "git init -q . && git -c user.name=U -c user.email=u@example.com commit -q --allow-empty -m start"


def shell(session, script):
    ran = session.exec("sh", "-c", script)
    assert ran["exit_code"] == 0, ran
    return ran.get("stdout", "")


for name, set_up in [("folder", "true"), ("repository", REPOSITORY)]:
    session = agents.start(f"name: {name}\n{ALLOWED}").wait_until_ready()
    shell(session, set_up)
    session.run("RUN mkdir deep; echo one > deep/a; echo two > b; chmod +x b; ln -s b link")
    shell(session, "echo by hand > c")
    early, early_files = session.create_checkpoint(label="early")["checkpoint"], shell(session, LISTING)
    assert (early["status"], early["kind"], early["label"]) == ("READY", "explicit", "early"), early
    assert session.get_checkpoint(early["checkpoint_id"])["checkpoint"] == early

    session.run("RUN rm -r deep link; echo file > deep; chmod -x b; echo more >> c; echo new > d")
    session.run("banana")
    late_files = shell(session, LISTING)
    kinds = [checkpoint["kind"] for checkpoint in session.list_checkpoints()["checkpoints"]]
    assert kinds == ["implicit", "implicit", "explicit", "implicit"], kinds

    forks = session.fork(from_checkpoint_id=early["checkpoint_id"], count=2)["sessions"]
    assert len(forks) == 2
    for made in forks:
        fork = agents.attach(made["session_id"])
        assert shell(fork, LISTING) == early_files
        assert fork.run("cherry").final_output == "alpha remembers RUN+cherry."
        shell(fork, "echo apart > c")
    assert shell(agents.attach(session.fork()["sessions"][0]["session_id"]), LISTING) == late_files
    assert shell(session, LISTING) == late_files

    # The SDK passes on only what has an id, so the stream's own state is read without it.
    events = session.stream()
    address = f"{url}/v2/agents/sessions/{session.info['session_id']}/events"
    lines = requests.get(address, headers={"authorization": f"Bearer {token}"}, stream=True).iter_lines(chunk_size=None)
    session.rollback(early["checkpoint_id"])
    assert shell(session, LISTING) == early_files
    assert any(b'"stream.state"' in line and b'"rolled_back"' in line for line in lines)
    assert any("rolled_back" in str(event) for event in events)
    assert session.run("damson").final_output == "alpha remembers RUN+damson."

    # A rollback loses nothing: there is a checkpoint from just before it.
    (before,) = [point for point in session.list_checkpoints()["checkpoints"] if "rollback" in point["label"]]
    session.rollback(before["checkpoint_id"])
    assert shell(session, LISTING) == late_files
    assert session.run("elder").ok

    assert session.delete_checkpoint(early["checkpoint_id"])["deleted"]
    refused(404, "checkpoint", session.rollback, early["checkpoint_id"])
    refused(404, "checkpoint", session.fork, from_checkpoint_id=early["checkpoint_id"])
    session.destroy()
    assert shell(fork, "cat c") == "apart\n"
