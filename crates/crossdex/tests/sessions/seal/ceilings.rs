//! Nothing in a seal runs away.

use crossdex_testkit::{assert_has, eventually, json, processes_in};

use super::{configure, rig};
use crate::rig::Rig;

/// It leaves its session, its parent, its pipes and its variables. Codex runs it outside its own sandbox.
fn daemon(then: &str) -> String {
    let command =
        format!("(setsid env -i /bin/sleep 98765 < /dev/null > /dev/null 2>&1 &); {then}");
    let call = json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?" });
    format!("CALL exec_command {call}")
}

fn wait_for_daemons(rig: &Rig, count: usize) {
    let daemons = || processes_in(&rig.scratch.path("project"), "98765");
    eventually(
        || (daemons().len() == count).then_some(()),
        || format!("{:?}", daemons()),
    );
}

#[test]
#[ignore = "needs real programs"]
fn a_cancel_a_limit_and_the_hosts_death_end_detached_processes() {
    let Some(mut rig) = rig() else { return };
    rig.price("");
    rig.start();
    let start = |rig: &Rig, name: &str, then: &str| {
        rig.task(&[
            "--detach",
            "--approve",
            "all",
            "--name",
            name,
            &daemon(then),
        ])
        .succeeded();
        wait_for_daemons(rig, 1);
    };
    for (name, then) in [("working", "sleep 600"), ("idle", "sleep 1")] {
        start(&rig, name, then);
        if name == "idle" {
            rig.wait_for(name, "activity", "idle");
        }
        rig.sessions(&["cancel", name]);
        wait_for_daemons(&rig, 0);
        assert_has(&rig.turn(name, "cherry"), &["remembers CALL+cherry."]);
    }
    for (limit, value, kind) in [
        ("--max-time", "1s", "turn_time"),
        ("--max-cost", "0.5", "session_cost"),
    ] {
        start(&rig, kind, "while [ ! -e go ]; do sleep 0.1; done");
        rig.sessions(&["limit", kind, limit, value]);
        if kind == "session_cost" {
            rig.scratch.write("project/go", "");
        }
        rig.wait_for(kind, "activity", "idle");
        wait_for_daemons(&rig, 0);
        assert_eq!(rig.json(&["show", kind])["limit_reached"]["kind"], kind);
    }
    start(&rig, "orphan", "sleep 600");
    rig.end_host(9);
    wait_for_daemons(&rig, 0);
}

#[test]
#[ignore = "needs real programs"]
fn a_job_stops_at_ten_dollars_unless_told_otherwise() {
    let Some(mut rig) = rig() else { return };
    rig.price("");
    rig.start();
    let stopped = rig.task(&["--name", "loop", "LOOP true"]);
    assert_eq!(stopped.code, Some(5));
    assert_has(
        &stopped.stderr,
        &["limits: $10 in all, 2h a turn", "cost limit of $10"],
    );
    assert_eq!(rig.json(&["show", "loop"])["cost_usd"], 10.0);
    let unpriced = rig.task(&["--model", "beta", "SAY hello"]).succeeded();
    assert_has(&unpriced.stderr, &["limits: 2h a turn", "none on cost"]);
    rig.task(&["--max-cost", "none", "LOOP true"]).succeeded();
    assert_eq!(
        rig.json(&["new"])["limits_in_force"]["session_cost"],
        json!(null)
    );
    configure(&rig, "[limits]\nsession_cost = 20\nturn_time = 'none'");
    assert_has(
        &rig.task(&["SAY hello"]).succeeded().stderr,
        &["limits: $20 in all, 10 like"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn memory_and_processes_are_enforced_or_refused() {
    let Some(mut rig) = rig() else { return };
    rig.start();
    let hogs = [
        (
            "memory = '400M'",
            "python3 -c 'b\"x\" * (NUMBER << 20)'",
            ["50", "900"],
        ),
        (
            "processes = 150",
            "for n in $(seq NUMBER); do sleep 2 & done; wait",
            ["20", "300"],
        ),
    ];
    for (setting, hog, [modest, greedy]) in hogs {
        rig.scratch
            .write("home/crossdex/config.toml", format!("[sandbox]\n{setting}"));
        let job = |size| rig.task(&["--check", &hog.replace("NUMBER", size), "SAY hello"]);
        let modest = job(modest);
        if modest.stderr.contains("cannot be enforced") {
            assert_eq!((modest.code, modest.stdout.as_str()), (Some(1), ""));
            continue;
        }
        modest.succeeded();
        assert_has(&job(greedy).stderr, &["the check failed"]);
    }
}
