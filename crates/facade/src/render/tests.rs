//! Events in, and the frames that one client gets out. `UPDATE_EXPECT=1` rewrites the snapshots.

use crossdex_session::{Event, Fold, Session, SessionId, Snapshot, tools};
use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::{Frames, Narrator};
use crate::RawFrames;

/// An event of the run `run`, by its kind without `run.`.
fn event(kind: &str, data: Value) -> Event {
    let event = json!({
        "event_id": "", "session_id": SessionId::nil(), "run_id": "run", "seq": 1,
        "timestamp": "2026-01-01T00:00:00Z", "type": format!("run.{kind}"), "data": data,
    });
    serde_json::from_value(event).unwrap()
}

fn with_frame(mut event: Event, method: &str, params: Value) -> Event {
    event.source.frame = Some(
        json!({ "method": method, "params": params })
            .to_string()
            .into(),
    );
    event.source.turn = Some("codex-turn".to_owned());
    event
}

fn summary(frame: &str) -> String {
    let frame: Value = frame.parse().unwrap();
    let places = [
        "/native",
        "/turnId",
        "/status/type",
        "/turn/status",
        "/item/type",
        "/item/status",
        "/item/command",
        "/command",
        "/delta",
    ];
    let told = places
        .iter()
        .filter_map(|place| frame["params"].pointer(place)?.as_str());
    let words: Vec<_> = frame["method"].as_str().into_iter().chain(told).collect();
    words.join(" ") + "\n"
}

/// The client attaches after the events `before`.
fn check(before: &[Event], after: &[Event], expected: Expect) {
    let mut session = Session::default();
    session.abilities.speaks_to_the_tui = true;
    let mut open = Fold::default();
    for event in before {
        open.apply(event);
        session.apply(event, &open);
    }
    let frames = Frames::new(&session, RawFrames::All, None);
    let (mut narrator, mut told) = Narrator::new(
        frames,
        Snapshot {
            turn_count: 0,
            session,
            turns: Vec::new(),
            open,
            cursor: String::new(),
        },
    );
    told.extend(after.iter().flat_map(|event| narrator.tell(event)));
    expected.assert_eq(&told.iter().map(|frame| summary(frame)).collect::<String>());
}

fn delta(text: &str) -> Event {
    event(
        "token_delta",
        json!({ "item_id": "answer", "is_reasoning": false, "text": text }),
    )
}

#[test]
fn client_that_attaches_midway_catches_up_and_native_frames_mix_with_rebuilt_ones() {
    let native = json!({ "native": "(native)", "turnId": "codex-turn", "delta": "c" });
    let before = [event("started", json!({})), delta("a"), delta("b")];
    let after = [
        with_frame(delta("c"), "item/agentMessage/delta", native),
        delta("d"),
        event("failed", json!({ "code": 1, "message": "no" })),
    ];
    check(
        &before,
        &after,
        expect![[r#"
        item/started run agentMessage
        item/agentMessage/delta run ab
        item/agentMessage/delta (native) run c
        item/agentMessage/delta run d
        thread/status/changed systemError
        item/completed run agentMessage
        turn/completed failed
    "#]],
    );
}

#[test]
fn command_that_hides_a_character_is_rebuilt_and_stays_open_after_its_turn() {
    let command = "echo \u{202e}";
    let call =
        json!({ "tool_call_id": "call", "name": tools::COMMAND, "input": { "command": command } });
    let mut ending = call.clone();
    for (name, value) in [
        ("ok", json!(true)),
        ("declined", json!(false)),
        ("duration_ms", json!(1)),
    ] {
        ending[name] = value;
    }
    let events = [
        event("started", json!({})),
        with_frame(
            event("tool_call_started", call),
            "item/started",
            json!({ "native": "(native)" }),
        ),
        event("tool_call_outlives", json!({ "tool_call_id": "call" })),
        event(
            "completed",
            json!({ "interrupted": true, "total_tokens_in": 0, "total_tokens_out": 0 }),
        ),
        event(
            "tool_call_output",
            json!({ "tool_call_id": "call", "text": "late" }),
        ),
        event("tool_call_completed", ending),
    ];
    check(
        &[],
        &events,
        expect![[r#"
        thread/status/changed active
        turn/started inProgress
        item/started run commandExecution inProgress echo <U+202E>
        thread/status/changed idle
        turn/completed interrupted
        item/commandExecution/outputDelta run late
        item/completed run commandExecution completed echo <U+202E>
    "#]],
    );
}
