//! Threads that move: import, hand-over and search.

use crossdex_testkit::{Postgres, Process, assert_has, json};

use crate::acp_agents::opencode;
use crate::model::on_responses_wire;
use crate::rig::{Rig, on_each_version, versions};

#[test]
#[ignore = "needs real programs"]
fn thread_of_run_becomes_a_session_and_stays_as_it_was() {
    on_each_version(|rig| {
        let url = rig.model.fake.url();
        let run = |words: &[&str]| {
            Process::run(
                rig.crossdex(&[
                    "run",
                    "--base-url",
                    &url,
                    "-m",
                    "beta",
                    "--",
                    "exec",
                    "--skip-git-repo-check",
                ])
                .args(words),
            )
            .succeeded()
        };
        assert_has(
            &rig.refused(&["import", "--last"]),
            &["has a thread of this folder"],
        );
        run(&["WORK first"]);
        run(&["resume", "--last", "apple"]);
        let thread = rig
            .scratch
            .files("home/crossdex/thread-providers")
            .into_keys()
            .next()
            .unwrap();
        run(&[
            "fork",
            thread.file_name().unwrap().to_str().unwrap(),
            "banana",
        ]);
        let original = rig.scratch.files("home/crossdex/codex/sessions");
        let id = rig.json(&["import", "--last", "--name", "moved"])["session_id"].clone();
        rig.attach(id.as_str().unwrap())
            .see("remembers WORK+apple+banana.");
        rig.end_host(9);
        assert_has(
            &rig.start().turn("moved", "cherry"),
            &["beta remembers WORK+apple+banana+cherry."],
        );
        assert_has(
            &rig.sessions(&["export", "moved"]),
            &["WORK first", "work is done", "apple"],
        );
        rig.sessions(&["import", "--last", "--name", "again"]);
        assert_has(&rig.turn("again", "damson"), &["banana+damson."]);
        assert_eq!(rig.scratch.files("home/crossdex/codex/sessions"), original);
    });
}

#[test]
#[ignore = "needs real programs"]
fn thread_of_plain_codex_moves_only_to_a_model_that_is_named() {
    on_each_version(|rig| {
        let own = on_responses_wire();
        let config = format!(
            "model = 'theirs'\nmodel_provider = 'own'\nmodel_providers.own = {{ name = 'own', base_url = '{}' }}",
            own.url()
        );
        rig.scratch.write("home/.codex/config.toml", config);
        Process::run(
            rig.scratch
                .command(&rig.agent.path)
                .args(["exec", "--skip-git-repo-check", "apple"])
                .env("NO_PROXY", "127.0.0.1"),
        )
        .succeeded();
        assert_has(&rig.refused(&["import", "--last"]), &["theirs", "--model"]);
        rig.sessions(&["import", "--last", "--name", "moved", "--model", "alpha"]);
        assert_has(
            &rig.turn("moved", "banana"),
            &["alpha remembers apple+banana."],
        );
        assert_eq!(own.requests().len(), 1);
        let file = json!({ "name": "rollout-2026-01-01/../../../x.jsonl", "text": "" });
        assert_eq!(
            rig.post(
                "/sessions/import",
                &json!({ "thread_id": uuid::Uuid::nil(), "files": [file] })
            )
            .status(),
            400
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn conversation_goes_to_another_agent_and_back() {
    for mut rig in versions().iter().filter_map(opencode) {
        rig.session("first");
        rig.turn("first", "RUN echo ran-$((6*7))");
        for _ in 0..4 {
            rig.turn("first", &format!("filler {}", "x".repeat(50_000)));
        }
        rig.turn("first", "SAY the word is apple");
        let second = rig.json(&["fork", "first", "second", "--on", "opencode"]);
        assert_eq!(second["permission"], "ask");
        rig.end_host(9);
        rig.start().turn("second", "banana");
        let told = rig.model.last_request()["messages"][1].to_string();
        assert_has(
            &told,
            &[
                "User: RUN echo",
                "left out here",
                "Agent: the word is apple",
                "banana",
            ],
        );
        assert!(told.len() < 110_000);

        let third = rig.json(&["fork", "second", "third", "--on", "codex:beta"]);
        assert_eq!(third["settings"]["sandbox"]["type"], "readOnly");
        let terminal = rig.attach(third["session_id"].as_str().unwrap());
        terminal.submit("cherry now");
        terminal.see("beta remembers cherry.");
        rig.turn("third", "damson");
        assert_eq!(
            rig.model
                .last_request()
                .to_string()
                .matches("User: banana")
                .count(),
            1
        );
        let history = rig.sessions(&["export", "third"]);
        assert_has(
            &history,
            &["ran-42", "the word is apple", "banana", "cherry now"],
        );
        assert!(!history.contains("earlier_conversation"));
        rig.withheld = "all";
        rig.check_frames();
    }
}

fn finds_what_was_said(rig: &Rig) {
    let found = |words: &str| {
        let sessions = rig.json(&["search", words]);
        sessions
            .as_array()
            .unwrap()
            .iter()
            .map(|session| session["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let id = rig.session("one");
    rig.session("two");
    rig.turn("one", "hello");
    rig.turn("two", "hello");
    rig.turn("one", "SAY first line\nDie Straße nach 東京タワー, ПРИВЕТ");
    rig.sessions(&["fork", "one", "copy"]);
    rig.sessions(&["rename", "two", "parser-work"]);
    assert_has(&rig.refused(&["rename", "one", "COPY"]), &["already"]);
    for words in [
        "STRASSE",
        "привет nach",
        "京タ",
        "東",
        "stra\" OR * 'x",
        "first",
    ] {
        assert_eq!(
            found(words),
            if words.contains("OR") { "" } else { "copy one" },
            "{words}"
        );
    }
    assert_eq!(
        (found("HELLO"), found("parser")),
        ("copy parser-work one".to_owned(), "parser-work".to_owned())
    );
    assert_eq!(
        rig.json(&["search", "привет"])[0]["matching_line"],
        "Die Straße nach 東京タワー, ПРИВЕТ"
    );
    let run = rig
        .log(&id)
        .into_iter()
        .rfind(|event| event["type"] == "run.started")
        .unwrap()["run_id"]
        .clone();
    rig.post(
        &format!("/sessions/{id}/roll-back"),
        &json!({ "before_run_id": run }),
    );
    assert_eq!(found("nach"), "copy");
    let picked = rig
        .client()
        .call("thread/list", json!({ "searchTerm": "привет" }));
    assert_eq!(picked["data"].as_array().unwrap().len(), 1);
    rig.sessions(&["rm", "copy"]);
    assert_eq!(found("nach"), "");
}

#[test]
#[ignore = "needs real programs"]
fn search_finds_the_same_in_both_databases() {
    let Some(codex) = versions().into_iter().next() else {
        return;
    };
    finds_what_was_said(Rig::new(&codex).start());
    let Some(postgres) = Postgres::new() else {
        return;
    };
    let mut rig = Rig::new(&codex);
    finds_what_was_said(rig.start_with(rig.serve_command().env("CROSSDEX_STORE", postgres.url())));
}
