//! An ACP agent's frames in, and events out. `UPDATE_EXPECT=1` rewrites the snapshots.

use std::time::Duration;

use crossdex_session::lenient::read;
use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::listener::{AcpListener, AcpMemory, Replay};
use super::prompt::Prompt;
use crate::files::disk::StoreFiles;
use crate::peer::Listener;
use crate::peer::testing::{files_in, hear, transcript};

fn update(update: Value) -> Value {
    json!({ "method": "session/update", "params": { "update": update } })
}

fn says(text: &str) -> Value {
    update(
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
    )
}

fn call(members: Value) -> Value {
    let mut call = update(members);
    call["params"]["update"]["sessionUpdate"] = json!("tool_call_update");
    call["params"]["update"]["toolCallId"] = json!("call");
    call
}

fn prompt_returns() -> Value {
    json!({ "id": "prompt", "result": { "stopReason": "end_turn" } })
}

/// The prompt of the run `run` has gone out, and the folder has the file `old.txt`. A long silence
/// follows each burst.
fn check(bursts: &[Value], expected: Expect) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.txt"), "1\n2\n3\n4\n5\nsix\n").unwrap();
    let mut listener = AcpListener::new(
        "agent".to_owned(),
        String::new(),
        AcpMemory::default(),
        files_in(folder.path()),
    );
    listener.replay = Replay::Over;
    let turn = json!({ "input": [{ "type": "text", "text": "go" }] });
    let mut heard = listener.expect("run");
    listener.send_prompt(
        Prompt::from_turn(&read(&turn), false, &StoreFiles::default()).unwrap(),
        &mut heard,
    );
    heard.frames.clear();
    for frames in bursts {
        hear(&mut listener, frames, &mut heard);
        listener.hear_quiet(Duration::from_secs(60), &mut heard);
    }
    expected.assert_eq(&transcript(&heard, folder.path()));
}

#[test]
fn late_answer_stays_in_its_run_and_later_words_get_a_run_of_their_own() {
    let unknown = update(json!({ "sessionUpdate": "invented_later" }));
    check(
        &[
            json!([prompt_returns(), says("late")]),
            json!([unknown, says("unprompted")]),
        ],
        expect![[r#"
        run run.user_message go
        run run.log unhandled:session/prompt
        run run.token_delta late
        run run.text_completed late
        run run.completed interrupted: false
        - run.log unhandled:session/update
        new run.started
        new run.token_delta unprompted
        new run.text_completed unprompted
        new run.completed interrupted: false
    "#]],
    );
}

#[test]
fn background_command_ends_under_the_run_that_started_it() {
    let started = json!({ "kind": "execute", "status": "completed", "rawInput": { "command": "make" }, "_meta": { "terminal_info": {} } });
    let ended = json!({ "_meta": { "terminal_exit": { "exit_code": 2 } } });
    check(
        &[
            json!([call(started), prompt_returns()]),
            json!([call(ended)]),
        ],
        expect![[r#"
        run run.user_message go
        run run.tool_call_started {"command":"bash -lc make","cwd":""}
        run run.completed interrupted: false
        run run.tool_call_completed [false,2,null]
    "#]],
    );
}

#[test]
fn fragment_is_shown_in_its_place_and_a_lasting_yes_is_quoted() {
    let fragment = json!({ "type": "diff", "path": "old.txt", "oldText": "six", "newText": "6" });
    let asked = json!({
        "toolCall": { "toolCallId": "call", "kind": "edit", "content": [fragment] },
        "options": [{ "optionId": "all", "kind": "allow_always", "name": "Allow all edits" }],
    });
    let withdrawn = json!({ "method": "$/cancel_request", "params": { "requestId": 7 } });
    check(
        &[
            json!([{ "id": 7, "method": "session/request_permission", "params": asked }]),
            json!([withdrawn]),
        ],
        expect![[r#"
            run run.user_message go
            run run.tool_call_started {"changes":[{"path":"/old.txt","kind":"update","diff":"@@ -3,4 +3,4 @@\n 3\n 4\n 5\n-six\n+6\n"}]}
            run run.human_input_requested "To this agent, \"don't ask again\" means \"Allow all edits\", and it may keep that after the session."
            run run.human_input_received
            to the agent: {"id":7,"result":{"outcome":{"outcome":"cancelled"}}}
        "#]],
    );
}
