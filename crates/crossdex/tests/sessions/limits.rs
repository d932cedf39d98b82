//! Limits on cost, time, steps and repeats.

use crossdex_testkit::{Fake, Finished, Process, assert_has, eventually, json, refusal};

use crate::acp_agents::opencode;
use crate::rig::{Rig, on_each_version, on_newest, versions};

#[track_caller]
fn stopped_at(rig: &Rig, task: &Finished, session: &str, kind: &str) {
    assert_eq!((task.code, &*task.stdout), (Some(5), ""), "{}", task.stderr);
    assert_eq!(rig.json(&["show", session])["limit_reached"]["kind"], kind);
}

#[test]
#[ignore = "needs real programs"]
fn cost_limit_holds_over_a_restart_names_itself_and_can_be_raised() {
    for mut rig in versions().iter().map(Rig::new) {
        let webhook = Fake::saying("").taking_anything();
        rig.price("[limits]\nsession_cost = 2.5");
        let mut serve = rig.serve_command();
        rig.start_with(
            serve
                .args(["--webhook", &webhook.url()])
                .env("NO_PROXY", "127.0.0.1"),
        );
        stopped_at(
            &rig,
            &rig.task(&["--name", "job", "LOOP date +%N"]),
            "job",
            "session_cost",
        );
        assert_eq!(rig.model.fake.take_requests().len(), 3);
        assert_has(&rig.sessions(&["list"]), &["cost limit", "$3.00"]);
        let alert = eventually(|| webhook.received().pop(), String::new).body;
        assert_eq!(
            (&alert["event"], &alert["limit"]),
            (&json!("failed"), &json!("session_cost"))
        );

        rig.end_host(9);
        let id = rig.start().json(&["show", "job"])["session_id"].clone();
        let terminal = rig.attach(id.as_str().unwrap());
        terminal.submit("more please");
        rig.wait_for("job", "activity", "idle");
        terminal.see("sessions limit job");
        let mut by_the_agent = rig.crossdex(&["sessions", "limit", "job", "--max-cost", "none"]);
        assert_has(
            &refusal(by_the_agent.env("CROSSDEX_AGENT_MARK", "1")),
            &["an agent may not"],
        );
        assert_eq!(rig.model.fake.requests().len(), 0);
        drop(terminal);

        assert_has(
            &rig.sessions(&["limit", "job", "--max-cost", "$10"]),
            &["$10 in all"],
        );
        assert_has(&rig.turn("job", "again"), &["remembers LOOP"]);
        rig.sessions(&["rm", "job"]);
        assert_has(
            &rig.run(&["usage", "--by", "thread,folder"]),
            &["job", "/project"],
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn daily_limit_counts_runs_sessions_and_tokens_together() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.price("[limits]\ndaily_cost = 4");
    let token = rig.start().run(&[
        "token",
        "add",
        "ci",
        "--scope",
        "gateway",
        "--daily-cost",
        "1",
    ]);
    let ask = |model: &str| {
        rig.api_as(
            &token,
            "POST",
            "/v1/responses",
            &[],
            json!({ "model": model, "input": "hello" }).to_string(),
        )
    };
    assert_has(&ask("beta").text(), &["no known price"]);
    assert_eq!(ask("alpha").status(), 200);
    let refused = ask("alpha");
    assert_eq!(refused.status(), 402);
    assert_has(&refused.text(), &["token's daily cost limit of $1"]);

    rig.task(&["hello"]).succeeded();
    let run = [
        "run",
        "--base-url",
        &rig.model.fake.url(),
        "--",
        "exec",
        "--skip-git-repo-check",
        "LOOP date +%N",
    ];
    assert_has(
        &Process::run(&mut rig.crossdex(&run)).stderr,
        &["daily cost limit of $4"],
    );
    stopped_at(
        &rig,
        &rig.task(&["--name", "late", "hello"]),
        "late",
        "daily_cost",
    );
    assert_eq!(rig.model.fake.requests().len(), 4);
    assert_eq!(
        rig.run(&["usage", "--by", "folder"])
            .matches("/project")
            .count(),
        1
    );

    rig.price("[limits]\ndaily_cost = 40");
    assert_has(&rig.turn("late", "again"), &["remembers"]);
}

#[test]
#[ignore = "needs real programs"]
fn cost_limit_that_cannot_be_kept_is_refused() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    assert_has(
        &rig.refused(&["new", "-m", "beta", "--max-cost", "1"]),
        &["no known price", "--max-cost none"],
    );
    assert_has(
        &rig.refused(&["new", "--on", "opencode", "--max-cost", "1"]),
        &["own login", "--on opencode:MODEL"],
    );
    rig.sessions(&["new", "free", "--on", "opencode"]);
    assert_has(
        &rig.refused(&["limit", "free", "--max-cost", "1"]),
        &["own login"],
    );
    let config = rig.scratch.read("home/crossdex/config.toml");
    rig.scratch.write(
        "home/crossdex/config.toml",
        config + "[limits]\ndaily_cost = 1",
    );
    assert_has(&rig.refused(&["send", "free", "hello"]), &["own login"]);
    rig.sessions(&["limit", "free", "--max-cost", "none"]);
    assert_has(&rig.turn("free", "hello"), &["remembers hello"]);
}

fn keeps_time_steps_and_repeats(rig: &Rig, agent: &str) {
    let task = |name, more: &[&str]| {
        rig.task(&[&["--on", agent, "--approve", "all", "--name", name], more].concat())
    };
    stopped_at(
        rig,
        &task("stuck", &["LOOP echo x >> tries; echo no; false"]),
        "stuck",
        "repeats",
    );
    let tries = rig.scratch.read("project/tries").lines().count();
    assert!((10..=11).contains(&tries), "{tries}");
    assert_has(&rig.turn("stuck", "hello"), &["remembers LOOP+"]);
    task("changing", &["LOOP date +%N; false"]).succeeded();
    task("polling", &["LOOP echo same"]).succeeded();
    stopped_at(
        rig,
        &task("long", &["--max-steps", "3", "LOOP true"]),
        "long",
        "turn_steps",
    );
    stopped_at(
        rig,
        &task("slow", &["--max-time", "2s", "SLOW"]),
        "slow",
        "turn_time",
    );
}

#[test]
#[ignore = "needs real programs"]
fn codex_keeps_time_steps_and_repeats() {
    on_each_version(|rig| {
        keeps_time_steps_and_repeats(rig, "codex");
        stopped_at(
            rig,
            &rig.task(&["--name", "unseen", "BOGUS"]),
            "unseen",
            "repeats",
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn another_agent_keeps_time_steps_and_repeats() {
    if let Some(rig) = versions().first().and_then(opencode) {
        keeps_time_steps_and_repeats(&rig, "opencode");
    }
}

#[test]
#[ignore = "needs real programs"]
fn manifests_budget_is_kept_or_refused() {
    on_newest(|rig| {
        let create = |budget: &str| {
            rig.api(
                "POST",
                "/sessions",
                &[("content-type", "application/x-yaml")],
                format!("name: job\nbudget: {budget}"),
            )
        };
        assert_has(
            &create("{maxTokens: 5}").text(),
            &["cannot enforce `budget.maxTokens`"],
        );
        rig.price("");
        assert_eq!(create("{maxCostUSD: 2, onBreach: pause}").status(), 200);
        for _ in 0..2 {
            rig.sessions(&["send", "job", "LOOP true"]);
            assert_eq!(
                Process::run(&mut rig.crossdex(&["sessions", "wait", "job"])).code,
                Some(5)
            );
            assert_eq!(rig.model.fake.take_requests().len(), 2);
        }
    });
}
