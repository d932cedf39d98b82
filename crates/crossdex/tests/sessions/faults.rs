//! Agents, hosts and stores that fail.

use crossdex_testkit::{Process, assert_has, eventually, refusal};

use crate::rig::{Rig, on_each_version, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn idle_agent_is_stopped_and_comes_back_with_its_thread_and_settings() {
    for codex in versions() {
        let mut rig = Rig::new(&codex);
        rig.start_with(rig.serve_command().args(["--idle-timeout", "1s"]));
        rig.sessions(&["new", "work", "--model", "beta", "--sandbox", "read-only"]);
        rig.turn("work", "apple");
        rig.wait_for("work", "pause_reason", "idle");
        assert_eq!(rig.agents(), [0; 0]);
        assert_has(
            &rig.turn("work", "banana"),
            &["beta remembers apple+banana."],
        );
        rig.wait_for("work", "pause_reason", "idle");
        rig.sessions(&["send", "work", "PATCH it"]);
        rig.wait_for("work", "activity", "waiting_for_approval");
        assert_has(
            &rig.sessions(&["show", "work"]),
            &["read-only", "+patched line"],
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn death_of_the_agent_fails_the_run_with_its_last_words() {
    for codex in versions() {
        let mut rig = Rig::new(&codex);
        let wrapper = format!(
            "echo $$ > $HOME/agent.pid; echo famous last words >&2; exec {} \"$@\"",
            codex.path.display()
        );
        let wrapper = rig.scratch.script("codex", &wrapper);
        rig.start_with(rig.serve_command().env("CROSSDEX_CODEX", wrapper));
        rig.turn(&rig.session("work"), "apple");
        rig.sessions(&["send", "work", "ASK first"]);
        rig.wait_for("work", "activity", "waiting_for_approval");
        Process::run(
            rig.scratch
                .command("sh")
                .args(["-c", "kill -9 $(cat $HOME/agent.pid)"]),
        )
        .succeeded();
        rig.wait_for("work", "activity", "idle");
        assert_has(
            &rig.sessions(&["logs", "work"]),
            &[
                "[not answered]",
                "failed: the agent ended",
                "famous last words",
            ],
        );
        assert_has(
            &rig.turn("work", "cherry"),
            &["remembers apple+ASK+cherry."],
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn frame_past_the_limit_fails_the_run_and_is_named() {
    on_newest(|rig| {
        rig.end_host(15);
        let endless = rig
            .scratch
            .script("endless", "read request; exec cat /dev/zero");
        let config = format!(
            "[agents.endless]\nprotocol = 'codex'\ncommand = ['{}']",
            endless.display()
        );
        rig.scratch.write("home/crossdex/config.toml", &config);
        rig.start().sessions(&["new", "work", "--agent", "endless"]);
        let failed =
            Process::run(&mut rig.crossdex(&["sessions", "send", "work", "--wait", "apple"]));
        assert_has(
            &failed.stdout,
            &["> apple", "a frame is over the limit of 128 MiB"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn agent_that_cannot_start_fails_the_run_and_is_named() {
    on_newest(|rig| {
        rig.end_host(15);
        rig.scratch.write(
            "home/crossdex/config.toml",
            "[agents.broken]\nprotocol = 'codex'\ncommand = ['no-such-codex']",
        );
        rig.start().sessions(&["new", "work", "--agent", "Broken"]);
        let failed =
            Process::run(&mut rig.crossdex(&["sessions", "send", "work", "--wait", "apple"]));
        assert_has(
            &failed.stdout,
            &["> apple", "no-such-codex is not on your PATH or the host's"],
        );
        assert_has(
            &refusal(&mut rig.crossdex(&["attach", "--agent", "broken"])),
            &["no-such-codex"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn lost_thread_is_reported_and_the_history_stays() {
    on_each_version(|rig| {
        let id = rig.session("work");
        rig.turn("work", "apple");
        rig.sessions(&["pause", "work"]);
        std::fs::remove_dir_all(rig.scratch.path("home/crossdex/codex-sessions/sessions")).unwrap();
        assert_has(
            &rig.turn("work", "banana"),
            &["has lost its own record", "remembers banana."],
        );
        let terminal = rig.attach(&id);
        ["remembers apple.", "has lost its own record"]
            .iter()
            .for_each(|text| terminal.see(text));
    });
}

#[test]
#[ignore = "needs real programs"]
fn restart_closes_open_runs_and_their_approvals() {
    on_newest(|rig| {
        rig.sessions(&["send", &rig.session("work"), "ASK first"]);
        rig.wait_for("work", "activity", "waiting_for_approval");
        rig.end_host(9);
        assert_has(
            &rig.start().sessions(&["logs", "work"]),
            &["[not answered]", "[interrupted]"],
        );
        assert_eq!(
            rig.json(&["show", "work"])["approvals"],
            crossdex_testkit::json!([])
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn sigterm_lets_a_running_turn_finish() {
    on_newest(|rig| {
        rig.sessions(&["send", &rig.session("work"), "SLOW start"]);
        let (answer, host) = (rig.model.slow_answer(), rig.host.take().unwrap());
        host.signal(15);
        host.line_with("stopping once");
        answer.end();
        assert_eq!(host.finish().code, Some(0));
        assert_has(
            &rig.start().sessions(&["logs", "work"]),
            &["the end\n[done]"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn store_that_is_in_use_newer_or_foreign_is_refused_untouched() {
    on_newest(|rig| {
        let serve = |rig: &Rig, store| {
            refusal(&mut rig.crossdex(&[
                "serve",
                "--port",
                "0",
                "--model",
                "m",
                "--base-url",
                &rig.model.fake.url(),
                "--store",
                store,
            ]))
        };
        let path = rig.scratch.path("home/crossdex/sessions.db");
        std::os::unix::fs::symlink(&path, rig.scratch.path("project/link.db")).unwrap();
        assert_has(&serve(rig, "link.db"), &["another host", "--store"]);
        rig.end_host(15);
        for (file, change, cause) in [
            ("link.db", "PRAGMA user_version = 999", "a newer crossdex"),
            ("other.db", "CREATE TABLE theirs (a)", "other program"),
        ] {
            let path = rig.scratch.path("project").join(file);
            rusqlite::Connection::open(&path)
                .unwrap()
                .execute_batch(change)
                .unwrap();
            let before = std::fs::read(&path).unwrap();
            assert_has(&serve(rig, file), &[cause]);
            assert!(before == std::fs::read(&path).unwrap());
        }
    });
}

/// A limit on the size of files fails writes as a full disk does, and can be lifted again.
#[test]
#[ignore = "needs real programs"]
fn full_disk_refuses_input_and_holds_output_back() {
    on_newest(|rig| {
        let limit = |size: &str| {
            let host = rig.host.as_ref().unwrap().id().to_string();
            Process::run(rig.scratch.command("prlimit").args([
                "--pid",
                &host,
                &format!("--fsize={size}:"),
            ]))
            .succeeded();
        };
        let id = rig.session("work");
        rig.session("other");
        let terminal = rig.attach(&id);
        terminal.submit("SLOW start");
        let answer = rig.model.slow_answer();
        answer.say(1..=2);
        terminal.see("line 1 of");
        eventually(
            || {
                rig.sessions(&["logs", "work"])
                    .contains("line 2")
                    .then_some(())
            },
            String::new,
        );
        limit("16384");
        answer.say(3..=5);
        rig.host
            .as_ref()
            .unwrap()
            .line_with("holding the agent back");
        assert_has(
            &refusal(&mut rig.crossdex(&["sessions", "send", "other", "apple"])),
            &["free some space"],
        );
        assert!(
            terminal.count("line 3 of") == 0 && !rig.sessions(&["logs", "work"]).contains("line 3")
        );
        limit("unlimited");
        answer.end();
        terminal.see("the end");
        assert_eq!(
            rig.sessions(&["logs", "work"])
                .matches("of the answer")
                .count(),
            5
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn cancel_stops_an_agent_that_hangs_and_keeps_the_message_that_it_never_got() {
    on_newest(|rig| {
        rig.sessions(&["send", &rig.session("work"), "ASK first"]);
        rig.wait_for("work", "activity", "waiting_for_approval");
        rig.sessions(&["send", "work", "important afterthought"]);
        let agents: Vec<_> = rig.agents().iter().map(u32::to_string).collect();
        Process::run(
            rig.scratch
                .command("sh")
                .args(["-c", &format!("kill -STOP {}", agents.join(" "))]),
        )
        .succeeded();
        assert_eq!(rig.json(&["cancel", "work"])["outcome"], "acked");
        assert_has(
            &rig.sessions(&["export", "work"]),
            &["before the agent got this message: important afterthought"],
        );
        assert_has(&rig.turn("work", "cherry"), &["cherry."]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn start_that_fails_on_a_damaged_environment_is_a_failure_with_its_reason() {
    on_newest(|rig| {
        rig.session("work");
        rig.end_host(15);
        let database =
            rusqlite::Connection::open(rig.scratch.path("home/crossdex/sessions.db")).unwrap();
        database
            .execute("UPDATE sessions SET environment = '{'", [])
            .unwrap();
        rig.start().sessions(&["send", "work", "apple"]);
        rig.wait_for("work", "last_turn_status", "failed");
        assert_has(
            &rig.sessions(&["show", "work"]),
            &["environment cannot be read"],
        );
    });
}
