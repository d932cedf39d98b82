//! Checkpoints, undo, and the ways into and out of a worktree, with real agents.

use std::fs;

use crossdex_testkit::{Process, assert_has, eventually, json, programs};

use crate::acp_agents::opencode;
use crate::rig::{Rig, on_newest, versions};
use crate::threads::go_back;

/// What the model is sent with one more message.
fn next_request(rig: &Rig, session: &str) -> String {
    rig.turn(session, "hello");
    rig.model.last_request().to_string()
}

fn undo_takes_back_files_and_conversation(rig: &Rig, flags: &[&str]) {
    rig.commit();
    let first = "RUN echo apple > fruit";
    rig.task(&[flags, &["--name", "job", "--approve", "all", first]].concat())
        .succeeded();
    let read = |name: &str| fs::read_to_string(rig.workspace_of("job").join(name)).ok();
    rig.turn("job", "RUN echo banana >> fruit");
    assert_has(
        &rig.sessions(&["diff", "job", "--turn", "last"]),
        &[" apple\n+banana"],
    );
    assert!(
        !rig.sessions(&["diff", "job", "--turn", "1"])
            .contains("banana")
    );
    assert_has(
        &rig.refused(&["diff", "job", "--turn", "3"]),
        &["from 1 to 2"],
    );
    assert_has(
        &rig.refused(&["undo", "job", "--turns", "3"]),
        &["from 1 to 2"],
    );
    fs::write(rig.workspace_of("job").join("mine"), "mine").unwrap();

    assert_has(
        &rig.sessions(&["undo", "job"]),
        &["Took back: RUN echo banana", "fruit"],
    );
    assert_eq!(read("fruit").as_deref(), Some("apple\n"));
    assert!(!rig.sessions(&["export", "job"]).contains("banana"));
    rig.sessions(&["undo", "job", "--redo"]);
    assert_eq!(read("fruit").as_deref(), Some("apple\nbanana\n"));
    assert_has(&next_request(rig, "job"), &["echo apple", "echo banana"]);
    assert_has(&rig.refused(&["undo", "job", "--redo"]), &["no undo since"]);

    rig.sessions(&["undo", "job", "--turns", "2"]);
    let sent = next_request(rig, "job");
    assert!(
        sent.contains("echo apple") && !sent.contains("banana"),
        "{sent}"
    );
    assert_eq!(
        [read("fruit"), read("mine")].map(Option::unwrap),
        ["apple\n", "mine"]
    );
}

#[test]
#[ignore = "needs real programs"]
fn codex_goes_back_in_the_users_own_checkout() {
    on_newest(|rig| {
        undo_takes_back_files_and_conversation(rig, &[]);
        assert_eq!(rig.git(&["status", "--porcelain"]), "?? fruit\n?? mine");
        rig.sessions(&["rm", "job"]);
        assert_eq!(rig.git(&["for-each-ref", "refs/crossdex"]), "");
    });
}

#[test]
#[ignore = "needs real programs"]
fn acp_agent_goes_back_in_a_worktree() {
    let Some(mut rig) = versions().first().and_then(opencode) else {
        return;
    };
    undo_takes_back_files_and_conversation(rig.start(), &["--agent", "opencode", "--worktree"]);
    assert_eq!(rig.git(&["show", "crossdex-job:fruit"]), "apple");
}

#[test]
#[ignore = "needs real programs"]
fn turn_that_is_cancelled_or_loses_its_host_has_a_checkpoint() {
    on_newest(|rig| {
        rig.commit();
        rig.sessions(&["new", "job", "--worktree", "--sandbox", "workspace-write"]);
        for name in ["cancelled", "killed"] {
            rig.sessions(&["send", "job", &format!("RUN echo half > {name}; sleep 600")]);
            let file = rig.workspace_of("job").join(name);
            eventually(
                || fs::read(&file).ok().filter(|text| !text.is_empty()),
                String::new,
            );
            assert_has(&rig.refused(&["undo", "job"]), &["is working"]);
            if name == "killed" {
                rig.end_host(9);
                rig.start();
            } else {
                rig.sessions(&["cancel", "job"]);
            }
            assert_eq!(rig.git(&["show", &format!("crossdex-job:{name}")]), "half");
        }
        assert_eq!(
            rig.json(&["undo", "job", "--turns", "2"])["files"],
            json!(["cancelled", "killed"])
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn undo_that_is_killed_after_its_files_is_finished_by_the_next_command() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.commit();
    let git = programs::system("git").unwrap();
    let fuse = rig.scratch.path("tmp/fuse");
    // The index is refreshed when the files and the refs have moved.
    let script = format!(
        "[ \"$4\" = --refresh ] && rm {} && kill -9 $PPID\nexec {} \"$@\"",
        fuse.display(),
        git.display()
    );
    rig.scratch.script("git", &script);
    let path = format!(
        "{}:{}",
        rig.scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut task = rig.start().crossdex(&[
        "task",
        "--worktree",
        "--name",
        "job",
        "RUN echo apple > one",
    ]);
    Process::run(task.env("PATH", &path)).succeeded();
    rig.turn("job", "RUN echo banana > two");
    fs::write(&fuse, "").unwrap();
    assert_eq!(
        Process::run(&mut rig.crossdex(&["sessions", "undo", "job"])).code,
        Some(1)
    );
    rig.start();
    assert_has(
        &rig.json(&["undo", "job"])["warnings"].to_string(),
        &["cut short, and is finished now"],
    );
    assert_eq!(rig.sessions(&["exec", "job", "--", "ls"]).trim(), "one");
    assert!(!next_request(&rig, "job").contains("banana"));
}

#[test]
#[ignore = "needs real programs"]
fn fork_from_a_turn_is_pushed_and_removed_work_comes_back() {
    on_newest(|rig| {
        rig.commit();
        rig.git(&["clone", "--quiet", "--bare", ".", "../remote"]);
        rig.git(&["remote", "add", "origin", "../remote"]);
        rig.task(&["--worktree", "--name", "job", "RUN echo apple > one"])
            .succeeded();
        rig.turn("job", "RUN echo banana > two");
        rig.sessions(&["fork", "job", "early", "--turn", "1"]);
        assert!(!next_request(rig, "early").contains("banana"));
        assert_has(
            &rig.sessions(&["push", "early", "--branch", "pr/early"]),
            &["pr/early at origin"],
        );
        assert_eq!(
            rig.git(&["-C", "../remote", "diff", "--name-only", "main", "pr/early"]),
            "one"
        );
        let failing = [
            "sessions",
            "exec",
            "early",
            "--",
            "sh",
            "-c",
            "test -f one && exit 7",
        ];
        assert_eq!(Process::run(&mut rig.crossdex(&failing)).code, Some(7));

        let said = rig.sessions(&["rm", "job", "--force"]);
        let way_back: Vec<_> = said
            .lines()
            .last()
            .unwrap()
            .split_whitespace()
            .skip(1)
            .collect();
        rig.git(&way_back);
        assert_eq!(rig.git(&["show", "crossdex-job:two"]), "banana");
    });
}

#[test]
#[ignore = "needs real programs"]
fn undo_in_a_folder_with_no_git_says_that_the_files_stay() {
    on_newest(|rig| {
        rig.task(&["--name", "job", "RUN echo apple > one"])
            .succeeded();
        assert_has(
            &rig.json(&["undo", "job"])["warnings"].to_string(),
            &["no git checkout, so its files stay"],
        );
        assert_has(&rig.refused(&["undo", "job"]), &["no turn to undo"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn going_back_in_the_tui_leaves_the_files_as_it_says_and_an_undo_takes_them() {
    on_newest(|rig| {
        rig.commit();
        rig.task(&["--name", "job", "RUN echo apple > one"])
            .succeeded();
        let terminal = rig.attach(rig.json(&["show", "job"])["session_id"].as_str().unwrap());
        terminal.submit("!echo banana > two");
        eventually(
            || {
                (rig.json(&["show", "job"])["activity"] == "idle"
                    && rig.scratch.path("project/two").exists())
                .then_some(())
            },
            || terminal.screen(),
        );
        assert_eq!(
            rig.json(&["diff", "job", "--turn", "2"])["files"][0]["path"],
            "two"
        );
        terminal.submit("RUN echo cherry > three");
        eventually(
            || (terminal.count("work is done") == 2).then_some(()),
            || terminal.screen(),
        );
        rig.wait_for("job", "activity", "idle");
        // This line comes late, and `go_back` would take it for the effect of a key.
        let has_the_verdict = || {
            let screen = terminal.screen();
            let (_, end) = screen.rsplit_once("work is done")?;
            end.contains("The job's state: done").then_some(())
        };
        eventually(has_the_verdict, || terminal.screen());
        go_back(&terminal);
        terminal.see("File changes are unchanged");
        eventually(
            || {
                rig.link
                    .conversations()
                    .iter()
                    .flat_map(|all| &all.from_server)
                    .any(|frame| frame.to_string().contains("sessions undo job"))
                    .then_some(())
            },
            || terminal.screen(),
        );
        assert!(rig.scratch.path("project/three").exists());
        let undone = rig.json(&["undo", "job"]);
        assert_eq!(
            [&undone["turns"], &undone["files"]],
            [&json!([]), &json!(["three"])]
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn refusals_leave_a_check_running_and_its_changes_are_no_part_of_the_turn() {
    on_newest(|rig| {
        rig.commit();
        let check = "echo checked >> one; until [ -e go ]; do sleep 0.1; done; rm go";
        rig.task(&[
            "--worktree",
            "--detach",
            "--name",
            "job",
            "--check",
            check,
            "RUN echo apple > one",
        ])
        .succeeded();
        let folder = rig.workspace_of("job");
        let is_checking =
            || fs::read_to_string(folder.join("one")).is_ok_and(|text| text.contains("checked"));
        eventually(|| is_checking().then_some(()), String::new);
        assert_has(&rig.refused(&["rm", "job"]), &["not merged"]);
        assert_has(&rig.refused(&["merge", "job"]), &["is checking"]);
        fs::write(folder.join("go"), "").unwrap();
        assert_eq!(rig.json(&["wait", "job"])[0]["check_passed"], true);
        assert_eq!(rig.json(&["undo", "job"])["files"], json!(["one"]));
    });
}
