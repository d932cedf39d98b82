//! Habits of ACP agents that none of the real ones here shows on demand.

use crossdex_testkit::{Process, Value, assert_has, eventually, json, programs};

use crate::acp_agents::with_agent;
use crate::manifests::created;
use crate::rig::{Rig, versions};

pub fn scripted() -> Option<Rig> {
    let command = json!([
        programs::python()?,
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/sessions/scripted_agent.py"
        ),
        "acp"
    ]);
    let rig = with_agent(versions().first()?, "scripted", command, |_| json!({}));
    rig.sessions(&["new", "work", "--agent", "scripted"]);
    Some(rig)
}

fn asking(call: &Value, kinds: &[&str]) -> Value {
    let options: Value = kinds
        .iter()
        .map(|kind| json!({ "optionId": kind, "kind": kind, "name": format!("the {kind} one") }))
        .collect();
    json!({ "id": "asked", "method": "session/request_permission", "params": { "toolCall": call, "options": options } })
}

#[test]
#[ignore = "needs real programs"]
fn late_words_plain_output_and_a_title_are_all_shown() {
    let Some(rig) = scripted() else { return };
    assert_has(
        &rig.turn("work", &json!(["end", 0.05, "LATE"]).to_string()),
        &["\nLATE\n[done]"],
    );
    let output = json!({ "exitCode": 2, "stdout": "compiling\n", "stderr": "no rule\n" });
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "kind": "execute", "status": "completed", "rawOutput": output });
    let notice = json!({ "sessionUpdate": "notice", "title": "Low", "description": "on credit" });
    assert_has(
        &rig.turn("work", &json!([call, notice, "end"]).to_string()),
        &["compiling\nno rule\n[exit code 2]\nLow: on credit"],
    );

    let id = rig.json(&["new", "--agent", "scripted"])["session_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let title = json!({ "sessionUpdate": "session_info_update", "title": "Its own title" });
    rig.turn(
        &id,
        &json!(["first", "end", 0.3, title, "unprompted"]).to_string(),
    );
    let log = || rig.sessions(&["logs", &id]);
    eventually(
        || {
            log()
                .ends_with("[done]\nunprompted\n[done]\n")
                .then_some(())
        },
        log,
    );
    assert_eq!(rig.json(&["show", &id])["title"], "Its own title");
}

#[test]
#[ignore = "needs real programs"]
fn approvals_are_withdrawn_show_a_deletion_and_never_grant_more_than_they_say() {
    let Some(rig) = scripted() else { return };
    let deleting =
        json!({ "toolCallId": "1", "kind": "delete", "locations": [{ "path": "made.txt" }] });
    let withdrawal = json!({ "method": "$/cancel_request", "params": { "requestId": "asked" } });
    let log = rig.turn(
        "work",
        &json!([
            asking(&deleting, &["allow_once", "allow_always"]),
            withdrawal,
            "listen",
            "end"
        ])
        .to_string(),
    );
    assert_has(
        &log,
        &[
            "(delete)\n-first line",
            "2 lines are lost",
            "means \"the allow_always one\"",
            "[not answered]",
            "heard {",
        ],
    );

    let (id, mut client) = (
        rig.json(&["show", "work"])["session_id"].take(),
        rig.client(),
    );
    client.call("thread/resume", json!({ "threadId": id }));
    let leaving_plan = json!({ "toolCallId": "2", "kind": "switch_mode", "title": "Approve Plan" });
    rig.sessions(&[
        "send",
        "work",
        &json!([
            asking(&leaving_plan, &["allow_always", "allow_once"]),
            "listen",
            "end"
        ])
        .to_string(),
    ]);
    let asked = client.next("item/commandExecution/requestApproval");
    assert_eq!(
        asked["params"]["availableDecisions"],
        json!(["accept", "cancel"])
    );
    client.send(json!({ "id": asked["id"], "result": { "decision": "acceptForSession" } }));
    client.next("turn/completed");
    assert_has(
        &rig.sessions(&["logs", "work"]),
        &[r#""optionId": "allow_once""#],
    );

    created(
        &rig,
        "name: free\nharness: scripted\npermissions: { default: allow }",
    );
    let log = rig.turn(
        "free",
        &json!([
            asking(&deleting, &["allow_always", "reject_once"]),
            "listen",
            "end"
        ])
        .to_string(),
    );
    assert_has(&log, &[r#""optionId": "allow_always""#]);
}

#[test]
#[ignore = "needs real programs"]
fn model_that_the_agent_no_longer_has_is_not_replaced() {
    let Some(mut rig) = scripted() else { return };
    let script = json!(["answered", "end"]).to_string();
    rig.turn("work", &script);
    rig.end_host(15);
    rig.start_with(rig.serve_command().env("MODEL", "second"));
    let refused = Process::run(&mut rig.crossdex(&["sessions", "send", "work", "--wait", &script]));
    assert!(
        refused.code == Some(1) && refused.stdout.contains("no model first"),
        "{refused:?}"
    );
    rig.end_host(15);
    assert_has(&rig.start().turn("work", &script), &["\nanswered\n"]);
}
