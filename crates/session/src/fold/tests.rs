//! Events in, and what each did to the history out. `UPDATE_EXPECT=1` rewrites the snapshots.

use expect_test::{Expect, expect};
use serde_json::{Value, json};

use super::{Change, Fold};
use crate::{Content, Event, Item};

fn describe(item: &Item) -> String {
    let what = match &item.content {
        Content::Tool(tool) => format!("{:?} {:?}", tool.status, tool.output),
        content => format!("{:?}", content.text()),
    };
    format!("{}@{} {what}", item.id, item.position)
}

/// Each event is its run, its kind without `run.`, and its data.
fn check(events: Value, expected: Expect) {
    let mut fold = Fold::default();
    let mut lines = String::new();
    for (seq, event) in (1..).zip(events.as_array().unwrap()) {
        let kind = event[1].as_str().unwrap();
        let event = json!({
            "event_id": "", "session_id": uuid::Uuid::nil(), "run_id": event[0], "seq": seq,
            "timestamp": "2026-01-01T00:00:00Z", "type": format!("run.{kind}"), "data": event[2],
        });
        let changes = fold.apply(&serde_json::from_value::<Event>(event).unwrap());
        lines += &format!(
            "{kind}: {:?}, {} running\n",
            fold.activity(),
            fold.running_commands().count()
        );
        for change in changes {
            lines += &match change {
                Change::RunBegan(turn) => format!("  began {}\n", turn.id),
                Change::RunEnded(turn) => format!("  ended {} {:?}\n", turn.id, turn.status),
                Change::ItemOpened(item) => format!("  opened {}\n", describe(&item)),
                Change::ItemFinished { item, cut: true } => format!("  cut {}\n", describe(&item)),
                Change::ItemFinished { item, cut: false } => {
                    format!("  finished {}\n", describe(&item))
                }
            };
        }
    }
    expected.assert_eq(&lines);
}

fn completed(interrupted: bool) -> Value {
    json!({ "interrupted": interrupted, "total_tokens_in": 0, "total_tokens_out": 0 })
}

fn command() -> Value {
    json!({ "tool_call_id": "call", "name": crate::tools::COMMAND, "input": { "command": "make" } })
}

#[test]
fn interrupted_run_keeps_its_half_answer_and_says_what_the_agent_never_got() {
    let events = json!([
        ["a", "started", { "agent": "hello" }],
        ["a", "user_message", { "item_id": "user", "text": "hello", "images": [] }],
        ["a", "token_delta", { "item_id": "answer", "is_reasoning": false, "text": "half " }],
        ["a", "token_delta", { "item_id": "answer", "is_reasoning": false, "text": "of it" }],
        ["a", "input_added", { "text": "and more" }],
        ["a", "completed", completed(true)],
        ["b", "started", { "agent": "unconfirmed" }],
        ["b", "failed", { "code": 4, "message": "the agent ended" }],
    ]);
    check(
        events,
        expect![[r#"
        started: Running, 0 running
          began a
        user_message: Running, 0 running
          finished user@1 "hello"
        token_delta: Running, 0 running
          opened answer@3 ""
        token_delta: Running, 0 running
        input_added: Running, 0 running
        completed: Idle, 0 running
          cut answer@3 "half of it"
          cut notice-5@5 "The turn ended before the agent got this message: and more"
          ended a Interrupted
        started: Running, 0 running
          began b
        failed: Idle, 0 running
          cut b-prompt@7 "unconfirmed"
          cut notice-8@8 "The turn ended before the agent confirmed this message, so it may not have it."
          ended b Failed
    "#]],
    );
}

#[test]
fn command_runs_only_once_it_is_approved_and_may_outlive_its_run() {
    let mut ending = command();
    for (name, value) in [
        ("ok", json!(false)),
        ("declined", json!(false)),
        ("duration_ms", json!(1)),
    ] {
        ending[name] = value;
    }
    let events = json!([
        ["a", "started", {}],
        ["a", "tool_call_started", command()],
        ["a", "human_input_requested", { "hitl_id": "ask", "payload": { "kind": "command_execution", "itemId": "call" } }],
        ["a", "human_input_received", { "hitl_id": "ask", "outcome": 1 }],
        ["a", "tool_call_outlives", { "tool_call_id": "call" }],
        ["a", "completed", completed(false)],
        ["a", "tool_call_output", { "tool_call_id": "call", "text": "late" }],
        ["a", "tool_call_completed", ending],
    ]);
    check(
        events,
        expect![[r#"
        started: Running, 0 running
          began a
        tool_call_started: Running, 1 running
          opened call@2 Running ""
        human_input_requested: WaitingForApproval, 0 running
        human_input_received: Running, 1 running
        tool_call_outlives: Running, 1 running
          cut call@2 Running ""
        completed: Idle, 1 running
          ended a Completed
        tool_call_output: Idle, 1 running
        tool_call_completed: Idle, 0 running
          finished call@2 Failed "late"
    "#]],
    );
}

#[test]
fn command_that_was_never_approved_ends_as_declined() {
    let events = json!([
        ["a", "started", {}],
        ["a", "tool_call_started", command()],
        ["a", "human_input_requested", { "hitl_id": "ask", "payload": { "kind": "command_execution", "itemId": "call" } }],
        ["b", "started", {}],
    ]);
    check(
        events,
        expect![[r#"
        started: Running, 0 running
          began a
        tool_call_started: Running, 1 running
          opened call@2 Running ""
        human_input_requested: WaitingForApproval, 0 running
        started: Running, 0 running
          cut call@2 Declined ""
          ended a Interrupted
          began b
    "#]],
    );
}
