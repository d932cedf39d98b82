//! Claude Code and Qwen Code: they keep to a manifest's rule, and all that they do is shown.

use std::path::Path;

use crossdex_testkit::{Value, assert_has, eventually, json};

use crate::acp_agents::{claude, qwen};
use crate::manifests::created;
use crate::rig::{Rig, versions};
use crate::shown::wait_until_none_sleeps;

fn steps(steps: &Value) -> String {
    format!("STEPS {steps}")
}

/// Reads and edits a file, and runs a command, in each agent's own words.
fn changes_in(folder: &Path, agent: &str) -> String {
    let (file, command) = (
        folder.join("made.txt"),
        "touch touched; echo ran-$((6*7)); exit 3",
    );
    let [read, edit, shell] = if agent == "claude" {
        ["Read", "Edit", "Bash"]
    } else {
        ["read_file", "edit", "run_shell_command"]
    };
    let replacing = json!({ "file_path": file, "old_string": "old", "new_string": "patched" });
    steps(
        &json!([[read, { "file_path": file }], [edit, replacing], [shell, { "command": command }]]),
    )
}

fn both() -> impl Iterator<Item = (&'static str, Rig)> {
    let rigs = versions().into_iter().take(1);
    rigs.flat_map(|codex| [("claude", claude(&codex)), ("qwen", qwen(&codex))])
        .filter_map(|(name, rig)| Some((name, rig?)))
}

fn wait_for_log(rig: &Rig, words: &str) -> String {
    let log = || rig.sessions(&["logs", "work"]);
    eventually(|| Some(log()).filter(|log| log.contains(words)), log)
}

#[test]
#[ignore = "needs real programs"]
fn deny_and_ask_hold() {
    for (agent, rig) in both() {
        let (_, folder) = created(
            &rig,
            &format!("name: denied\nharness: {agent}\npermissions: {{ default: deny }}"),
        );
        std::fs::write(folder.join("made.txt"), "first line\nold line\n").unwrap();
        std::fs::create_dir(folder.join(".claude")).unwrap();
        std::fs::write(
            folder.join(".claude/settings.local.json"),
            r#"{ "permissions": { "allow": ["Bash", "Edit"] } }"#,
        )
        .unwrap();
        rig.sessions(&["send", "denied", &changes_in(&folder, agent)]);
        rig.wait_for("denied", "activity", "idle");
        assert_has(&rig.sessions(&["logs", "denied"]), &["[rejected]"]);
        assert!(
            !folder.join("touched").exists()
                && std::fs::read_to_string(folder.join("made.txt"))
                    .unwrap()
                    .contains("old")
        );

        let (_, folder) = created(
            &rig,
            &format!("name: work\nharness: {agent}\npermissions: {{ default: ask }}"),
        );
        std::fs::write(
            folder.join("made.txt"),
            "filler\n".repeat(30) + "old line\n",
        )
        .unwrap();
        rig.sessions(&["send", "work", &changes_in(&folder, agent)]);
        for asked in [&["@@ -28,4 +28,4 @@", "-old line"][..], &["touch touched"]] {
            rig.wait_for("work", "activity", "waiting_for_approval");
            assert_has(&rig.sessions(&["show", "work"]), asked);
            rig.sessions(&["approve", "work"]);
        }
        let log = wait_for_log(&rig, "[done]");
        assert_has(&log, &["ran-42\n[exit code 3]"]);
        assert!(
            folder.join("touched").exists()
                && !log.contains("```")
                && !log.contains("Process Group"),
            "{log}"
        );
        assert_eq!(
            rig.json(&["show", "work"])["usage"]["total"]["output_tokens"]
                .as_u64()
                .map(|count| count > 0),
            Some(true)
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn what_claude_does_between_turns_is_logged_and_asked() {
    let Some(rig) = versions().first().and_then(claude) else {
        return;
    };
    let (session, folder) = created(
        &rig,
        "name: work\nharness: claude\npermissions: { default: ask }",
    );
    let terminal = rig.terminal(&["resume", session["session_id"].as_str().unwrap()]);
    terminal.see("(claude)");
    let file = folder.join("sum.py");
    std::fs::write(&file, "precious\n".repeat(32)).unwrap();
    let building =
        json!({ "command": "until [ -e go ]; do sleep 0.1; done", "run_in_background": true });
    let writing = json!({ "file_path": file, "content": "fixed\n" });
    let order = json!([["Read", { "file_path": file }], ["Bash", building], "It is building.", ["Write", writing], "BUILD FAILED, I fixed it"]);
    rig.sessions(&["send", "work", &steps(&order)]);
    rig.wait_for("work", "activity", "waiting_for_approval");
    rig.sessions(&["approve", "work"]);
    assert_has(
        &wait_for_log(&rig, "[done]"),
        &["Read {", "[still running]"],
    );
    assert_has(
        &rig.sessions(&["show", "work"]),
        &["Running", "until [ -e go ]"],
    );

    std::fs::write(folder.join("go"), "").unwrap();
    rig.wait_for("work", "activity", "waiting_for_approval");
    assert_has(
        &rig.sessions(&["show", "work"]),
        &["(overwrite)", "32 lines are lost", "-precious"],
    );
    terminal.see("32 lines are lost");
    rig.sessions(&["approve", "work"]);
    wait_for_log(&rig, "I fixed it\n[done]");
    assert_eq!(rig.json(&["show", "work"])["running_commands"], json!([]));
    terminal.submit("/compact");
    terminal.see("has compacted");
}

#[test]
#[ignore = "needs real programs"]
fn claudes_question_is_asked_and_cancel_ends_its_commands() {
    let Some(rig) = versions().first().and_then(claude) else {
        return;
    };
    let (id, mut client) = (
        rig.json(&["new", "work", "--agent", "claude"])["session_id"].take(),
        rig.client(),
    );
    assert_eq!(
        client.call("thread/resume", json!({ "threadId": id }))["reasoningEffort"],
        "default"
    );
    let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": "A colour" }));
    let question = json!({ "question": "Which colour?", "header": "Colour", "multiSelect": false, "options": options });
    let sleeping = json!({ "command": "sleep 615", "run_in_background": true });
    rig.sessions(&[
        "send",
        "work",
        &steps(&json!([["AskUserQuestion", { "questions": [question] }], ["Bash", sleeping]])),
    ]);
    let asked = client.next("item/tool/requestUserInput");
    assert_eq!(asked["params"]["questions"][0]["options"], json!(options));
    client.send(json!({ "id": asked["id"], "result": { "answers": { "question_0": { "answers": ["Blue"] } } } }));
    assert_has(
        &wait_for_log(&rig, "[done]"),
        &[r#""Which colour?"="Blue""#, "[still running]"],
    );
    rig.sessions(&["cancel", "work"]);
    wait_until_none_sleeps(&rig, "615");
    assert_eq!(rig.json(&["show", "work"])["running_commands"], json!([]));
    rig.sessions(&["pause", "work"]);
    rig.turn("work", "apple");
    assert_has(
        &json!(rig.model.fake.requests().last()).to_string(),
        &["Which colour?", "apple"],
    );
}
