//! A conversation goes only where its user sent it, and its commands get only their own project's
//! variables.

use crossdex_testkit::{Fake, Process, Terminal, assert_has, eventually, json, refusal};

use crate::acp_agents::claude;
use crate::model::Model;
use crate::rig::{Rig, Stop, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn session_whose_model_is_gone_refuses_input_until_it_is_back() {
    for mut rig in versions().iter().map(Rig::new) {
        let (local, hosted) = (Model::new(), Model::new());
        rig.start_on(&[("hosted", &hosted), ("local", &local)])
            .sessions(&["new", "work", "-m", "local/beta"]);
        rig.turn("work", "apple");
        let with_local = |table: &str| {
            format!(
                "[providers.hosted]\nbase_url = '{}'\n{table}",
                hosted.fake.url()
            )
        };
        let lacks_its_key = format!(
            "[providers.local]\nbase_url = '{}'\napi_key_env = 'UNSET_KEY'",
            local.fake.url()
        );
        for (config, cause) in [
            (with_local(""), "not among the host's providers"),
            (with_local(&lacks_its_key), "UNSET_KEY is not set"),
            (
                with_local("[providers.local]\nbase_url = 'http://127.0.0.1:1/v1'"),
                "127.0.0.1:1",
            ),
            (
                with_local("[providers.local]\nbase_url = 'http://elsewhere.test/v1'"),
                "is now at http://elsewhere.test",
            ),
            (String::new(), "the host has no provider"),
        ] {
            rig.end_host(15);
            rig.scratch.write("home/crossdex/config.toml", config);
            rig.start_with(&mut rig.crossdex(&["serve", "--port", "0"]));
            // As when a TUI attaches.
            Process::run(&mut rig.crossdex(&["sessions", "resume", "work"]));
            assert_has(
                &rig.refused(&["send", "work", "--wait", "banana"]),
                &["beta, is not available", cause],
            );
        }
        rig.end_host(15);
        assert_has(
            &rig.start_on(&[("local", &local)]).turn("work", "cherry"),
            &["beta remembers apple+cherry."],
        );
        rig.end_host(15);
        rig.start_on(&[("hosted", &hosted), ("local", &local)]);
        assert_has(
            &rig.turn("work", "damson"),
            &["beta remembers apple+cherry+damson."],
        );
        assert_has(
            &rig.refused(&["new", "vague", "-m", "beta"]),
            &["several providers"],
        );
        assert_eq!(hosted.fake.requests().len(), 0);
    }
}

#[test]
#[ignore = "needs real programs"]
fn first_provider_takes_nothing_from_a_session_on_codexs_own_login() {
    for mut rig in versions().iter().map(Rig::new) {
        let (own, added) = (crate::model::on_responses_wire(), Model::new());
        let config = format!(
            "model = 'theirs'\nmodel_provider = 'own'\nmodel_providers.own = {{ name = 'own', base_url = '{}' }}",
            own.url()
        );
        rig.scratch.write("home/.codex/config.toml", config);
        rig.start_on(&[]).session("work");
        rig.turn("work", "apple");
        rig.configure(&[("added", &added)]);
        rig.sessions(&["new", "probe", "-m", "added/alpha"]);
        rig.end_host(15);
        assert!(
            !rig.start_on(&[("added", &added)])
                .turn("work", "banana")
                .contains("memory")
        );
        assert_has(
            &own.requests().last().unwrap().to_string(),
            &["apple", "banana"],
        );
        assert_eq!(added.fake.requests().len(), 0);
    }
}

#[test]
#[ignore = "needs real programs"]
fn run_does_not_take_up_a_sessions_thread_nor_move_its_own() {
    for mut rig in versions().iter().map(Rig::new) {
        let other = Model::new();
        rig.start().session("work");
        rig.turn("work", "apple");
        rig.sessions(&["pause", "work"]);
        let exec = |arguments: &[&str]| {
            let mut command = rig.crossdex(&["run", "--", "exec", "--skip-git-repo-check"]);
            Process::run(command.args(arguments))
        };
        rig.configure(&[("one", &rig.model), ("two", &other)]);
        assert_has(
            &exec(&["resume", "--last", "banana"]).succeeded().stdout,
            &["remembers banana."],
        );
        rig.configure(&[("two", &other)]);
        assert_has(
            &exec(&["resume", "--last", "cherry"]).stderr,
            &["one/alpha, is not available", "--model"],
        );
        // The same id on another provider, which only the gateway can tell apart.
        Process::run(&mut rig.crossdex(&[
            "run",
            "--base-url",
            &rig.model.fake.url(),
            "--",
            "exec",
            "--skip-git-repo-check",
            "elder",
        ]))
        .succeeded();
        assert_has(
            &exec(&["resume", "--last", "fig"]).stderr,
            &["this thread was on alpha at", "nothing was sent"],
        );
        assert_eq!(other.fake.requests().len(), 0);
        assert_has(&rig.turn("work", "damson"), &["remembers apple+damson."]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn words_after_attach_never_become_a_prompt_by_accident() {
    on_newest(|rig| {
        assert_has(
            &refusal(&mut rig.crossdex(&["attach", "--last"])),
            &["no session yet"],
        );
        rig.turn(&rig.session("work"), "apple");
        for (words, advice) in [
            ("--last", "attach --last"),
            ("resume", "attach --last"),
            ("--no-alt-screen work", "before `--`"),
            ("-C /", "no effect"),
        ] {
            assert_has(
                &refusal(rig.crossdex(&["attach", "--"]).args(words.split(' '))),
                &[advice],
            );
        }
        let terminal = Terminal::spawn(&rig.crossdex(&[
            "attach",
            "--last",
            "--",
            "--no-alt-screen",
            "banana now",
        ]));
        terminal.see("remembers apple+banana.");
        let _named = Terminal::spawn(&rig.crossdex(&["attach", "--name", "second"]));
        eventually(
            || rig.sessions(&["list"]).contains("second").then_some(()),
            String::new,
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn background_host_gives_each_session_its_own_projects_variables() {
    let Some(rig) = versions().first().map(Rig::new) else {
        return;
    };
    let _stop = Stop(&rig);
    rig.configure(&[("lab", &rig.model)]);
    let in_shell = |value: &str, arguments: &[&str]| {
        Process::run(
            rig.crossdex(&["sessions"])
                .args(arguments)
                .env("PROJECT_DB", value)
                .env("SHELL", "/bin/sh"),
        )
        .succeeded()
        .stdout
    };
    let printing = ["send", "work", "--wait", "RUN printenv PROJECT_DB | rev"];
    in_shell("ledger-prod", &["list"]);
    in_shell("other-test", &["new", "work"]);
    assert_has(&in_shell("other-test", &printing), &["tset-rehto"]);
    assert_has(&in_shell("third-one", &printing), &["eno-driht"]);

    let terminal = Terminal::spawn(
        rig.crossdex(&["attach", "work", "--", "--no-alt-screen"])
            .env("PROJECT_DB", "of-the-tui")
            .env("SHELL", "/bin/sh"),
    );
    terminal.see("eno-driht");
    terminal.submit(printing[3]);
    terminal.see("iut-eht-fo");
    rig.wait_for("work", "activity", "idle");
    in_shell(
        "of-the-tui",
        &[
            "send",
            "work",
            "--wait",
            r#"CALL exec_command {"cmd":"sleep 616","yield_time_ms":250}"#,
        ],
    );
    assert_has(
        &rig.refused(&["send", "work", "apple"]),
        &["PROJECT_DB", "still run"],
    );
    terminal.submit("banana");
    terminal.see("+banana.");

    // Nothing is lent through --url, and the starter's variables do not stand in.
    let status: serde_json::Value = serde_json::from_str(&rig.run(&["status", "--json"])).unwrap();
    let url = status["url"].as_str().unwrap();
    in_shell("", &["--url", url, "new", "remote"]);
    assert_has(
        &in_shell(
            "",
            &[
                "--url",
                url,
                "send",
                "remote",
                "--wait",
                "RUN echo [$PROJECT_DB]",
            ],
        ),
        &["[]\n"],
    );
    rig.run(&["stop"]);
    let stored = rig
        .scratch
        .files("home/crossdex")
        .into_iter()
        .filter(|(path, _)| path.to_string_lossy().contains("sessions.db"));
    assert!(
        stored
            .map(|(_, bytes)| bytes)
            .all(|bytes| !String::from_utf8_lossy(&bytes).contains("third-one"))
    );
}

#[test]
#[ignore = "needs real programs"]
fn like_and_fork_honour_or_refuse_an_agent_and_settings() {
    on_newest(|rig| {
        let id = rig.session("work");
        rig.turn("work", "apple");
        let fork = json!({ "session_id": id });
        let made = |body| rig.post("/sessions", &body);
        assert_eq!(
            made(json!({ "like": id, "agent": "gemini" })).json()["session"]["agent"],
            "gemini"
        );
        assert_eq!(
            made(json!({ "fork": fork, "agent": "gemini" })).json()["session"]["agent"],
            "gemini"
        );
        assert_has(
            &made(json!({ "like": id, "settings": { "model": "absent" } })).text(),
            &["no model absent"],
        );
        made(
            json!({ "name": "copy", "fork": fork, "settings": { "model": "beta", "sandbox": { "type": "readOnly" } } }),
        );
        assert_has(
            &rig.turn("copy", "banana"),
            &["beta remembers apple+banana."],
        );
        assert_has(&rig.sessions(&["show", "copy"]), &["read-only"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn another_shell_neither_hides_an_agents_memory_nor_lends_it_a_server() {
    let Some(mut rig) = versions().first().and_then(claude) else {
        return;
    };
    rig.end_host(15);
    let config = rig.scratch.read("home/crossdex/config.toml");
    let config: String = config
        .lines()
        .filter(|line| !line.starts_with("ANTHROPIC_BASE_URL"))
        .map(|line| format!("{line}\n"))
        .collect();
    rig.scratch.write("home/crossdex/config.toml", config);
    let (_stop, starters) = (Stop(&rig), Fake::saying("from the first shell's server"));
    let in_shell = |server: Option<&Fake>, folder: Option<&str>, arguments: &[&str]| {
        let mut command = rig.crossdex(&["sessions"]);
        command.envs(server.map(|server| {
            (
                "ANTHROPIC_BASE_URL",
                format!("http://127.0.0.1:{}", server.port),
            )
        }));
        Process::run(
            command
                .args(arguments)
                .envs(folder.map(|folder| ("CLAUDE_CONFIG_DIR", rig.scratch.path(folder)))),
        )
    };
    let own = Some(&rig.model.fake);
    in_shell(Some(&starters), None, &["new", "work", "--agent", "claude"]).succeeded();
    in_shell(
        own,
        Some("tmp/claude"),
        &["send", "work", "--wait", "apple"],
    )
    .succeeded();
    in_shell(own, None, &["send", "work", "--wait", "banana"]).succeeded();
    assert_has(
        &json!(rig.model.fake.requests().last()).to_string(),
        &["apple", "banana"],
    );
    assert_has(
        &in_shell(None, None, &["send", "work", "cherry"]).stderr,
        &["other values of ANTHROPIC_BASE_URL"],
    );
    assert_eq!(starters.requests().len(), 0);
}
