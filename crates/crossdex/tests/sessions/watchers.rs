//! Many followers, the limit on agents, the webhook, the metrics and pruning.

use crossdex_testkit::{Fake, assert_has, eventually, http, json, refusal};

use crate::rig::{Rig, TOKEN, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn each_of_a_crowd_gets_the_whole_text_once() {
    on_newest(|rig| {
        let id = rig.session("work");
        let mut clients: Vec<_> = (0..12).map(|_| rig.client()).collect();
        clients
            .iter_mut()
            .for_each(|client| drop(client.call("thread/resume", json!({ "threadId": id }))));
        let (terminal, events) = (rig.attach(&id), rig.events(&id, ""));
        rig.turn("work", "STREAM on");
        let whole: String = (0..150).map(|number| format!("word{number} ")).collect();
        for client in &mut clients {
            client.next("turn/completed");
            assert_eq!(
                client
                    .heard
                    .iter()
                    .filter_map(|frame| frame["params"]["delta"].as_str())
                    .collect::<String>(),
                whole
            );
        }
        let streamed: Vec<_> = events
            .take_while(|event| event["type"] != "run.completed")
            .collect();
        assert!(
            rig.log(&id)
                .windows(streamed.len())
                .any(|logged| logged == streamed)
        );
        terminal.see("word149");
        assert_eq!(terminal.count("word77"), 1);
        rig.check_frames();
    });
}

#[test]
#[ignore = "needs real programs"]
fn agent_past_the_limit_is_refused_until_there_is_room() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.start_with(rig.serve_command().args(["--max-agents", "1"]));
    rig.turn(&rig.session("one"), "apple");
    let other = rig.session("other");
    assert_has(
        &refusal(&mut rig.crossdex(&["sessions", "send", &other, "banana"])),
        &["limit of 1 running agents"],
    );
    rig.sessions(&["pause", "one"]);
    assert_has(&rig.turn("other", "cherry"), &["remembers cherry."]);
}

#[test]
#[ignore = "needs real programs"]
fn webhook_and_metrics_tell_of_approvals_and_endings() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    let phone = Fake::saying("").page("/secret-topic", 200, json!({}));
    let url = format!("http://127.0.0.1:{}/secret-topic", phone.port);
    rig.start_with(rig.serve_command().args(["--webhook", &url]));
    let id = rig.session("work");
    rig.sessions(&["send", "work", "ASK about a private matter"]);
    let calls = |count| {
        eventually(
            || Some(phone.received()).filter(|calls| calls.len() == count),
            String::new,
        )
    };
    let metrics = || rig.api_as(TOKEN, "GET", "/metrics", &[], "").text();
    let asked = calls(1).remove(0).body;
    assert_eq!(
        [&asked["event"], &asked["text"], &asked["session_id"]],
        ["needs_approval", "work needs an approval", &id]
    );
    assert!(!asked.to_string().contains("private"));
    assert_has(
        &metrics(),
        &[
            "crossdex_host_sessions{state=\"waiting_for_approval\"} 1\n",
            "crossdex_host_agents 1\n",
        ],
    );
    rig.sessions(&["approve", "work"]);
    assert_eq!(calls(2)[1].body["event"], "completed");
    assert_has(
        &metrics(),
        &[
            "crossdex_host_runs_total{outcome=\"completed\"} 1\n",
            "requests_total{model=\"alpha\",outcome=\"answered\"} 2\n",
        ],
    );
    rig.sessions(&["send", "work", "ASK again"]);
    calls(3);
    rig.end_host(9);
    rig.start_with(rig.serve_command().env("CROSSDEX_WEBHOOK", &url));
    assert_eq!(calls(4)[3].body["event"], "interrupted");
    assert_eq!(
        ["/metrics", "/readyz"].map(|path| rig.api_as("wrong", "GET", path, &[], "").status()),
        [401, 200]
    );
}

#[test]
#[ignore = "needs real programs"]
fn prune_removes_only_old_sessions_that_are_idle() {
    on_newest(|rig| {
        let idle = rig.session("idle");
        rig.sessions(&["send", &rig.session("busy"), "ASK first"]);
        assert_eq!(
            rig.json(&["prune", "--older-than", "1h"])["removed"],
            json!([])
        );
        for more in [&["--dry-run"][..], &[]] {
            assert_eq!(
                rig.json(&[&["prune", "--older-than", "1ms"], more].concat())["removed"],
                json!([idle])
            );
        }
        assert_eq!(
            rig.json(&["list"])
                .as_array()
                .unwrap()
                .iter()
                .map(|session| &session["name"])
                .collect::<Vec<_>>(),
            ["busy"]
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn readers_that_come_at_once_all_reach_the_end_of_the_log() {
    on_newest(|rig| {
        let id = rig.session("work");
        rig.turn("work", "apple");
        let (_follower, whole) = (rig.events(&id, ""), rig.log(&id).len());
        let url = format!(
            "http://127.0.0.1:{}/v2/agents/sessions/{id}/events?replay_only=true",
            rig.port
        );
        let read = || {
            http::send(&url, &[("authorization", &format!("Bearer {TOKEN}"))], None)
                .text()
                .matches("\nid: ")
                .count()
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..50).for_each(|_| assert!(read() >= whole)));
            }
        });
    });
}

#[test]
#[ignore = "needs real programs"]
fn webhook_and_tui_tell_of_a_jobs_verdict_and_not_of_its_turn() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    let phone = Fake::saying("").page("/topic", 200, json!({}));
    let url = format!("http://127.0.0.1:{}/topic", phone.port);
    rig.start_with(rig.serve_command().args(["--webhook", &url]));
    rig.task(&[
        "--detach", "--name", "work", "--check", "exit 3", "SLOW job",
    ])
    .succeeded();
    let answer = rig.model.slow_answer();
    let terminal = rig.attach("work");
    answer.end();
    terminal.see("the check failed with code 3");
    assert_eq!(terminal.count("background Codex"), 0);
    let told = eventually(
        || phone.received().first().map(|call| call.body.clone()),
        String::new,
    );
    assert_eq!(
        [&told["event"], &told["state"], &told["text"]],
        ["failed", "failed", "work has failed its check"]
    );
}
