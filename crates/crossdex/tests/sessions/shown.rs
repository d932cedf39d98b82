//! What is shown is true: approvals, commands that run on, and how the last turn ended.

use crossdex_testkit::{Value, assert_has, eventually, json, processes_in};

use crate::rig::{Rig, on_each_version, on_newest};
use crate::tui::APPROVAL;

fn calling(tool: &str, arguments: &Value) -> String {
    format!("CALL {tool} {arguments}")
}

pub fn wait_until_none_sleeps(rig: &Rig, seconds: &str) {
    let sleepers = || processes_in(&rig.scratch.path("project"), seconds);
    eventually(
        || sleepers().is_empty().then_some(()),
        || format!("{:?} still run", sleepers()),
    );
}

#[test]
#[ignore = "needs real programs"]
fn hidden_characters_are_spelled_out_and_a_waiting_command_is_not_running() {
    on_each_version(|rig| {
        let id = rig.session("work");
        let terminal = rig.attach(&id);
        let command = json!({ "cmd": "echo ok \u{202e};txt.idib hcuot", "sandbox_permissions": "require_escalated", "justification": "May I?" });
        rig.sessions(&[
            "send",
            "work",
            &calling("exec_command", &command).replace('\u{202e}', "\\u202e"),
        ]);
        terminal.see(APPROVAL);
        terminal.see("<U+202E>;txt");
        let shown = [
            rig.sessions(&["show", "work"]),
            rig.sessions(&["logs", "work"]),
            rig.sessions(&["export", "work"]),
        ];
        assert!(
            shown
                .iter()
                .all(|text| text.contains("<U+202E>;txt") && !text.contains('\u{202e}')),
            "{shown:?}"
        );
        assert_has(&shown[2], &["waits for approval"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn approval_says_which_files_are_overwritten_or_deleted_and_what_is_lost() {
    on_each_version(|rig| {
        rig.scratch
            .write("project/kept.txt", "precious one\nprecious two\n");
        rig.scratch.write("project/gone.txt", "doomed\n");
        let id = rig.json(&["new", "work", "-s", "read-only"])["session_id"].take();
        let terminal = rig.attach(id.as_str().unwrap());
        let patch = "*** Begin Patch\n*** Add File: kept.txt\n+new\n*** Delete File: gone.txt\n*** End Patch";
        rig.sessions(&[
            "send",
            "work",
            &calling("apply_patch", &json!({ "input": patch })),
        ]);
        rig.wait_for("work", "activity", "waiting_for_approval");
        assert_has(
            &rig.sessions(&["show", "work"]),
            &[
                "(overwrite)",
                "-precious two",
                "2 lines are lost",
                "(delete)",
                "-doomed",
            ],
        );
        terminal.see("overwrites");
        terminal.see("precious two");
    });
}

#[test]
#[ignore = "needs real programs"]
fn command_that_outlives_its_turn_runs_until_it_ends_or_is_cancelled() {
    on_each_version(|rig| {
        rig.session("work");
        let start = |command: &str| {
            rig.turn(
                "work",
                &calling(
                    "exec_command",
                    &json!({ "cmd": command, "yield_time_ms": 250 }),
                ),
            )
        };
        let running = || {
            rig.json(&["show", "work"])["running_commands"]
                .as_array()
                .unwrap()
                .len()
        };
        assert_has(
            &start("until [ -e go ]; do sleep 0.1; done; exit 7"),
            &["[still running]", "[done]"],
        );
        assert_has(
            &rig.sessions(&["show", "work"]),
            &["commands running", "Running", "until [ -e go ]"],
        );
        rig.scratch.write("project/go", "");
        eventually(
            || (running() == 0).then_some(()),
            || rig.sessions(&["logs", "work"]),
        );
        assert_has(&rig.sessions(&["export", "work"]), &["exit code 7"]);

        start("sleep 611");
        assert_has(&rig.sessions(&["cancel", "work"]), &["are ended"]);
        wait_until_none_sleeps(rig, "611");
        rig.sessions(&["send", "work", "RUN sleep 612"]);
        eventually(
            || processes_in(&rig.scratch.path("project"), "612").pop(),
            String::new,
        );
        assert_eq!(rig.json(&["cancel", "work"])["outcome"], "acked");
        wait_until_none_sleeps(rig, "612");
        assert_eq!(running(), 0);

        start("sleep 613");
        rig.end_host(9);
        assert_eq!(
            rig.start().json(&["show", "work"])["running_commands"],
            json!([])
        );
        assert!(!rig.sessions(&["export", "work"]).contains("still running"));
    });
}

#[test]
#[ignore = "needs real programs"]
fn last_turns_end_is_in_the_list_the_api_and_the_tuis_overview() {
    on_newest(|rig| {
        let mut tui = rig.client_named("codex-tui", &rig.tui.version);
        tui.call("thread/list", json!({}));
        let id = rig.session("work");
        rig.sessions(&["send", "work", "FAIL now"]);
        rig.wait_for("work", "last_turn_status", "failed");
        assert_has(&rig.sessions(&["list"]), &["failed"]);
        assert_has(
            &rig.api("GET", "/sessions", &[], "").json()["sessions"][0]["last_turn_error"]
                .to_string(),
            &["the model says no"],
        );
        assert_eq!(tui.next("thread/started")["params"]["thread"]["id"], id);

        rig.sessions(&["send", "work", "ASK first"]);
        tui.until(|frame| {
            frame["params"]["threadId"] == id
                && frame["params"]["status"]["activeFlags"][0] == "waitingOnApproval"
        });
        rig.end_host(9);
        assert_has(&rig.start().sessions(&["list"]), &["interrupted"]);
        rig.turn("work", "apple");
        assert_has(&rig.sessions(&["list"]), &["idle"]);
        rig.client()
            .call("thread/archive", json!({ "threadId": id }));
        assert_has(&rig.sessions(&["list"]), &["archived"]);
    });
}
