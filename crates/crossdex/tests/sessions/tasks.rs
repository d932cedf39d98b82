//! `crossdex task` and `sessions wait`.

use crossdex_testkit::{Process, Terminal, Value, assert_has, eventually, json, refusal};

use crate::acp_agents::opencode;
use crate::rig::{Rig, on_each_version, on_newest, versions};

#[test]
#[ignore = "needs real programs"]
fn answer_is_alone_on_stdout_and_the_check_decides_under_the_sandbox() {
    on_each_version(|rig| {
        rig.scratch.write("home/.codex/config.toml", "sandbox_mode = 'read-only'\nsandbox_workspace_write = { exclude_slash_tmp = true, exclude_tmpdir_env_var = true }");
        rig.commit();
        rig.scratch.write("project/mine.txt", "not the agent's");
        let done = rig
            .task(&["--check", "test -f made.txt && touch checked", "WORK"])
            .succeeded();
        assert_eq!(done.stdout, "work is done\n");
        assert_has(&done.stderr, &["echo ran-", "made.txt", "the check passed"]);

        let failed = rig.task(&[
            "--json",
            "--check",
            "echo trying; touch ../home/escaped .git/escaped",
            "RUN echo a > a",
        ]);
        let report = &serde_json::from_str::<Value>(&failed.stdout).unwrap()[0];
        assert_eq!(failed.code, Some(1));
        assert_eq!(
            json!([
                report["status"],
                report["check_passed"],
                report["files_changed"],
                report["model"]
            ]),
            json!(["failed", false, 1, "alpha"])
        );
        assert!(!rig.scratch.path("home/escaped").exists());
        assert_eq!(rig.task(&["FAIL"]).code, Some(1));
    });
}

#[test]
#[ignore = "needs real programs"]
fn approval_is_asked_on_a_terminal_and_ends_a_script_with_4() {
    on_newest(|rig| {
        assert_eq!(rig.task(&["--name", "asks", "ASK"]).code, Some(4));
        rig.task(&["--approve", "none", "ASK"]).succeeded();
        assert!(!rig.scratch.path("project/allowed").exists());
        assert_eq!(
            rig.task(&["--detach", "--name", "slow", "SLOW"])
                .succeeded()
                .stdout,
            "slow\n"
        );
        let wait = |arguments: &[&str]| {
            Process::run(rig.crossdex(&["sessions", "wait"]).args(arguments)).code
        };
        assert_eq!(
            (wait(&["asks"]), wait(&["slow", "asks", "--timeout", "1"])),
            (Some(4), Some(124))
        );
        rig.model.slow_answer().end();

        let mut terminal = Terminal::spawn(&rig.crossdex(&["sessions", "wait", "asks", "slow"]));
        terminal.see("touch allowed");
        terminal.see("Allow it?");
        terminal.press("y\r");
        assert_eq!(terminal.exit_code(), 0);
        assert!(rig.scratch.path("project/allowed").exists());

        let left = Process::spawn(&mut rig.crossdex(&["task", "--name", "left", "SLOW"]));
        let _answer = rig.model.slow_answer();
        left.signal(2);
        let left = left.finish();
        assert_eq!(left.code, Some(130));
        assert_has(
            &left.stderr,
            &["crossdex attach left", "crossdex sessions cancel left"],
        );
        assert_has(
            rig.sessions(&["list"]).lines().nth(1).unwrap(),
            &["left", "working"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn another_agent_edits_its_workspace_unasked_and_nothing_else() {
    let Some(rig) = versions().first().and_then(opencode) else {
        return;
    };
    rig.commit();
    let done = rig
        .task(&[
            "--on",
            "opencode",
            "--worktree",
            "--name",
            "job",
            "--check",
            "grep patched made.txt",
            "PATCH",
        ])
        .succeeded();
    assert_eq!(done.stdout, "work is done\n");
    rig.sessions(&["merge", "job"]);
    assert_has(&rig.scratch.read("project/made.txt"), &["patched"]);
    for prompt in ["OUTSIDE", "ASK"] {
        assert_eq!(rig.task(&["--on", "opencode", prompt]).code, Some(4));
    }
}

#[test]
#[ignore = "needs real programs"]
fn task_ends_and_says_so_when_its_host_is_killed() {
    on_newest(|rig| {
        let task = Process::spawn(&mut rig.crossdex(&["task", "--name", "work", "SLOW job"]));
        let _answer = rig.model.slow_answer();
        rig.end_host(9);
        let ended = task.finish();
        assert_eq!(ended.code, Some(1));
        assert_has(
            &ended.stderr,
            &["the host has stopped", "sessions wait work"],
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn host_runs_the_check_of_a_job_that_nobody_waits_for_and_a_kill_does_not_pass_it() {
    on_newest(|rig| {
        let wait = |rig: &Rig, name| Process::run(&mut rig.crossdex(&["sessions", "wait", name]));
        for (name, check, code) in [
            ("good", "test -f made.txt", 0),
            ("bad", "echo wrong; exit 3", 1),
        ] {
            rig.task(&["--detach", "--name", name, "--check", check, "WORK"])
                .succeeded();
            assert_eq!(wait(rig, name).code, Some(code));
        }
        let check = rig.json(&["show", "bad"])["check"].take();
        assert_eq!(
            json!([check["exit_code"], check["output"]]),
            json!([3, "wrong"])
        );
        assert_has(
            &rig.sessions(&["show", "bad"]),
            &["code 3", "Output   wrong"],
        );
        assert_has(&rig.sessions(&["list"]), &["bad: the check failed"]);

        // The check follows every later turn too.
        rig.turn("bad", "apple");
        assert_eq!(wait(rig, "bad").code, Some(1));
        rig.turn("good", "RUN rm made.txt");
        assert_eq!(wait(rig, "good").code, Some(1));
        rig.turn("good", "RUN touch made.txt");
        assert_eq!(rig.json(&["wait", "good"])[0]["check_passed"], true);

        let check = "echo $$ > pid; exec sleep 612";
        rig.task(&["--detach", "--name", "ended", "--check", check, "apple"])
            .succeeded();
        eventually(
            || rig.scratch.path("project/pid").exists().then_some(()),
            String::new,
        );
        assert_has(
            &rig.sessions(&["cancel", "ended"]),
            &["The check is cancelled"],
        );
        assert_has(&wait(rig, "ended").stdout, &["its check was cancelled"]);
        let project = rig.scratch.path("project");
        eventually(
            || {
                crossdex_testkit::processes_in(&project, "612")
                    .is_empty()
                    .then_some(())
            },
            String::new,
        );

        rig.task(&[
            "--detach",
            "--name",
            "cut",
            "--check",
            "test -e began && exit 7; touch began; sleep 600",
            "apple",
        ])
        .succeeded();
        eventually(
            || rig.scratch.path("project/began").exists().then_some(()),
            String::new,
        );
        rig.end_host(9);
        let cut = wait(rig.start(), "cut");
        assert_eq!(cut.code, Some(1));
        assert_has(&cut.stdout, &["the check failed with code 7"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn wrong_token_is_named_as_the_cause() {
    on_newest(|rig| {
        let url = format!("http://127.0.0.1:{}", rig.port);
        let mut task = rig.crossdex(&["task", "--url", &url, "apple"]);
        assert_has(&refusal(task.env("CROSSDEX_TOKEN", "wrong")), &["token"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn jobs_time_leaves_out_its_wait_for_an_approval() {
    crate::rig::on_newest(|rig| {
        rig.task(&[
            "--detach",
            "--name",
            "work",
            "-s",
            "read-only",
            "-a",
            "on-request",
            "ASK first",
        ])
        .succeeded();
        rig.wait_for("work", "state", "needs_approval");
        rig.sessions(&["approve", "work"]);
        rig.wait_for("work", "state", "done");
        let session = rig.json(&["show", "work"]);
        let log = rig.log(session["session_id"].as_str().unwrap());
        let time_of = |kind: &str| {
            let event = log.iter().find(|event| event["type"] == kind).unwrap();
            serde_json::from_value::<crossdex_session::Time>(event["timestamp"].clone())
                .unwrap()
                .0
        };
        let waited = time_of("run.human_input_received") - time_of("run.human_input_requested");
        let worked = time_of("run.completed") - time_of("run.started") - waited;
        assert!(waited > 0);
        assert_eq!(session["job"]["seconds"], worked as f64 / 1000.0);
    });
}
