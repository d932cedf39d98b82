//! Codex's frames in, and events out. `UPDATE_EXPECT=1` rewrites the snapshots.

use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::listener::CodexListener;
use super::memory::CodexMemory;
use crate::peer::Heard;
use crate::peer::testing::{files_in, hear, transcript};

/// A frame of the session's own thread, unless `params` name another.
fn frame(method: &str, turn: &str, params: Value) -> Value {
    let mut frame = json!({ "method": method, "params": { "threadId": "own", "turnId": turn } });
    frame["params"]
        .as_object_mut()
        .unwrap()
        .extend(params.as_object().unwrap().clone());
    frame
}

fn request(method: &str, params: Value) -> Value {
    let mut request = frame(method, "first", params);
    request["id"] = json!(7);
    request
}

/// The run `run` has been asked for, and the folder has the file `old.txt`.
fn check(frames: &Value, expected: Expect) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.txt"), "precious\n").unwrap();
    let memory = CodexMemory {
        thread: Some("own".to_owned()),
        ..CodexMemory::default()
    };
    let mut listener = CodexListener::new(memory, files_in(folder.path()));
    listener.expect_run("run");
    let mut heard = Heard::default();
    hear(&mut listener, frames, &mut heard);
    expected.assert_eq(&transcript(&heard, folder.path()));
}

#[test]
fn turns_are_bound_to_runs_and_other_threads_and_unknown_frames_are_only_logged() {
    let frames = json!([
        frame("turn/started", "first", json!({})),
        frame(
            "item/agentMessage/delta",
            "first",
            json!({ "itemId": "answer", "delta": "ours" })
        ),
        frame(
            "item/agentMessage/delta",
            "other",
            json!({ "threadId": "helper", "itemId": "x", "delta": "theirs" })
        ),
        frame("invented/later", "first", json!({})),
        request("attestation/generate", json!({})),
        frame(
            "turn/completed",
            "first",
            json!({ "turn": { "status": "failed", "error": { "message": "no" } } })
        ),
        frame("turn/started", "codexs-own", json!({})),
        frame(
            "turn/completed",
            "codexs-own",
            json!({ "turn": { "status": "interrupted" } })
        ),
    ]);
    check(
        &frames,
        expect![[r#"
        run run.log unhandled:turn/started
        run run.token_delta ours
        - run.log unhandled:item/agentMessage/delta
        run run.log unhandled:invented/later
        run run.log unhandled:attestation/generate
        run run.failed no
        codexs-own run.started
        codexs-own run.completed interrupted: true
        to the agent: {"id":7,"error":{"code":-32601,"message":"crossdex does not answer this request"}}
    "#]],
    );
}

#[test]
fn patch_that_adds_an_existing_file_is_shown_as_overwriting_it() {
    let change = json!({ "path": "old.txt", "kind": { "type": "add" }, "diff": "new\n" });
    let frames = json!([
        frame(
            "item/started",
            "first",
            json!({ "item": { "type": "fileChange", "id": "patch", "changes": [change] } })
        ),
        request(
            "item/fileChange/requestApproval",
            json!({ "itemId": "patch" })
        ),
    ]);
    check(
        &frames,
        expect![[r#"
        run run.tool_call_started {"changes":[{"path":"old.txt","kind":"update","move_to":null,"diff":"@@ -1 +1 @@\n-precious\n+new\n","overwrites":true}]}
        run run.human_input_requested "This overwrites old.txt: 1 line is lost."
    "#]],
    );
}
