//! `attach`, `status`, `stop` and `sessions`.

use crossdex_testkit::{Process, Terminal, Value, assert_has, refusal};

use crate::rig::{KEY, Rig, Stop, TOKEN, footer, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn attach_starts_a_host_that_outlives_the_terminal() {
    for codex in versions() {
        let rig = Rig::new(&codex);
        let _stop = Stop(&rig);
        let status = || Process::run(&mut rig.crossdex(&["status", "--json"]));
        rig.scratch.write(
            "home/crossdex/config.toml",
            format!("[providers.lab]\nbase_url = '{}'", rig.model.fake.url()),
        );
        let folder = rig
            .scratch
            .write("project/inner/file", "")
            .parent()
            .unwrap()
            .to_owned();
        assert_eq!(status().code, Some(3));

        let mut attach = rig.crossdex(&["attach", "--", "--no-alt-screen"]);
        let first = Terminal::spawn(attach.current_dir(&folder).env("PORT", "the project's own"));
        first.see(&footer(&folder));
        first.submit("WORK please");
        first.see("work is done");
        drop(first);
        assert!(folder.join("made.txt").exists());
        assert_eq!(
            serde_json::from_str::<Value>(&status().succeeded().stdout).unwrap()["sessions"]["total"],
            1
        );
        Process::run(&mut rig.crossdex(&["stop"])).succeeded();
        assert_eq!(status().code, Some(3));

        let listed = rig.json(&["list"]);
        let start_of_id = &listed[0]["session_id"].as_str().unwrap()[..6];
        let mut second =
            Terminal::spawn(&rig.crossdex(&["attach", start_of_id, "--", "--no-alt-screen"]));
        second.see("work is done");
        second.see(&footer(&folder));
        second.submit("/quit");
        assert_eq!(second.exit_code(), 0);
        second.see("crossdex attach session-");
    }
}

#[test]
#[ignore = "needs real programs"]
fn session_is_driven_from_the_command_line() {
    on_newest(|rig| {
        let id = rig.session("Work");
        assert_has(&rig.sessions(&["list"]), &[&id[..8], "Work", "idle"]);
        let follower =
            Process::spawn(&mut rig.crossdex(&["sessions", "logs", " work ", "--follow"]));
        for (arguments, is_allowed) in [
            (&["approve", "work", "--reject"][..], false),
            (&["approve", &id[..5]], true),
        ] {
            rig.sessions(&["send", "work", "ASK", "first"]);
            rig.wait_for("work", "activity", "waiting_for_approval");
            assert_has(
                &rig.sessions(&["show", "work"]),
                &["needs approval", "touch allowed", "May I?"],
            );
            rig.sessions(arguments);
            rig.wait_for("work", "activity", "idle");
            assert_eq!(rig.scratch.path("project/allowed").exists(), is_allowed);
        }
        follower.line_with("[approved]");
        assert_has(
            &refusal(&mut rig.crossdex(&["sessions", "approve", "work"])),
            &["no such approval"],
        );

        rig.sessions(&["send", "work", "SLOW start"]);
        let _answer = rig.model.slow_answer();
        assert_eq!(rig.json(&["cancel", "work"])["outcome"], "acked");
        rig.wait_for("work", "activity", "idle");
        assert_eq!(rig.json(&["cancel", "work"])["outcome"], "no_turn");
        assert_eq!(
            rig.json(&["pause", "work"])["status"],
            "SESSION_STATUS_PAUSED"
        );
        assert_eq!(rig.agents(), [0; 0]);
        assert_eq!(
            rig.json(&["resume", "work"])["status"],
            "SESSION_STATUS_READY"
        );

        assert_has(
            &rig.turn("work", "WORK please"),
            &[
                "> WORK please",
                "ran-42",
                "+patched line",
                "work is done",
                "[done]",
            ],
        );
        assert_has(
            &rig.sessions(&["export", "work"]),
            &[
                "# Work",
                "## You\n\nWORK please",
                "```diff",
                "> all went well",
            ],
        );
        assert!(!rig.turn("work", "ESCAPE now").contains('\u{1b}'));
        let failed =
            Process::run(&mut rig.crossdex(&["sessions", "send", "work", "--wait", "FAIL now"]));
        assert!(
            failed.code == Some(1) && failed.stdout.contains("the model says no"),
            "{failed:?}"
        );

        rig.sessions(&["rm", "work"]);
        assert!(rig.scratch.path("project/made.txt").exists() && rig.agents().is_empty());
        assert_has(
            &refusal(&mut rig.crossdex(&["sessions", "show", "work"])),
            &["no session `work`"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn mistakes_are_named() {
    on_newest(|rig| {
        rig.session("taken");
        let cases: [(&[&str], &str); 8] = [
            (&["sessions", "new", "-m", "gamma"], "no model gamma"),
            (&["attach", "--", "-s", "read-only"], "no effect"),
            (&["sessions", "new", "TAKEN"], "already"),
            (&["sessions", "new", "two words"], "a name is"),
            (&["sessions", "new", "--agent", "nobody"], "no such agent"),
            (&["sessions", "new", "--workspace", "nowhere"], "folder"),
            (&["sessions", "send", "taken", " "], "blank"),
            (&["attach", "taken", "--model", "beta"], "/model"),
        ];
        for (arguments, cause) in cases {
            assert_has(&refusal(&mut rig.crossdex(arguments)), &[cause]);
        }
        assert_has(
            &refusal(
                rig.crossdex(&["sessions", "list"])
                    .env("CROSSDEX_TOKEN", "wrong"),
            ),
            &["token"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn agent_holds_neither_the_hosts_token_nor_the_providers_key() {
    on_newest(|rig| {
        rig.turn(&rig.session("work"), "ENV please");
        let environment = rig.scratch.read("project/environment");
        assert!(
            environment.contains("HOME=")
                && !environment.contains(TOKEN)
                && !environment.contains(KEY)
        );
        let files = rig.scratch.files("home/crossdex");
        let (_, own_token) = files
            .iter()
            .find(|(path, _)| path.ends_with("token"))
            .unwrap();
        let own_token = String::from_utf8_lossy(own_token);
        assert_eq!(
            crossdex_testkit::RpcClient::connect(rig.port, &own_token).err(),
            Some(401)
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn without_a_provider_codex_runs_on_the_users_own_home() {
    for codex in versions() {
        let (mut rig, mut upstream) = (Rig::new(&codex), Rig::new(&codex));
        upstream.start();
        let config = format!(
            "model = 'beta'\nmodel_provider = 'own'\nfeatures = {{ plugins = false, apps = false }}\n\
             [model_providers.own]\nname = 'own'\nbase_url = 'http://127.0.0.1:{}/v1'\nenv_key = 'OWN_KEY'",
            upstream.port
        );
        rig.scratch.write("home/.codex/config.toml", config);
        let mut serve = rig.crossdex(&["serve", "--port", &rig.port.to_string()]);
        rig.start_with(serve.env("OWN_KEY", TOKEN).env("NO_PROXY", "127.0.0.1"));
        assert_has(
            &rig.turn(&rig.session("work"), "apple"),
            &["beta remembers apple."],
        );
        assert!(rig.scratch.path("home/.codex/sessions").exists());
    }
}
