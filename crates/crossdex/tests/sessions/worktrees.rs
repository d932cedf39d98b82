//! A worktree for each session: diff, merge, fork and removal.

use std::fs;

use crossdex_testkit::{Process, assert_has, eventually, json};

use crate::rig::{Rig, on_each_version, on_newest, versions};

fn job(rig: &Rig, name: &str, command: &str) {
    rig.task(&["--worktree", "--name", name, &format!("RUN {command}")])
        .succeeded();
}

#[test]
#[ignore = "needs real programs"]
fn parallel_jobs_merge_and_a_conflict_changes_nothing_until_it_is_resolved() {
    on_each_version(|rig| {
        rig.scratch.write("project/a b.txt", "old\n");
        rig.commit();
        rig.scratch.write("project/new.txt", "mine\n");
        job(rig, "one", "echo one > 'a b.txt'; echo new > new.txt");
        job(rig, "two", "echo two > 'a b.txt'");
        assert_has(&rig.sessions(&["diff", "one"]), &["-old", "+one", "+new"]);
        assert_has(
            &rig.refused(&["merge", "one"]),
            &["uncommitted changes in new.txt"],
        );
        fs::rename(
            rig.scratch.path("project/new.txt"),
            rig.scratch.path("project/mine.txt"),
        )
        .unwrap();

        rig.sessions(&["fork", "one", "copy"]);
        assert_has(
            &rig.turn("copy", "RUN echo more >> new.txt"),
            &["work is done"],
        );
        assert_has(&rig.sessions(&["diff", "copy"]), &["+one", "+new\n+more"]);
        assert_has(&rig.turn("copy", "hello"), &["remembers RUN+RUN+hello"]);
        rig.sessions(&["merge", "one"]);
        assert_eq!(rig.scratch.read("project/new.txt"), "new\n");
        assert_eq!(rig.sessions(&["diff", "one"]), "");

        let branches = rig.git(&["for-each-ref"]);
        assert_has(
            &rig.refused(&["merge", "two"]),
            &["conflicts with it in a b.txt", "--resolve"],
        );
        assert_eq!(rig.git(&["for-each-ref"]), branches);
        assert_eq!(
            rig.json(&["merge", "two", "--resolve"])["files"],
            json!(["a b.txt"])
        );
        rig.sessions(&["wait", "two"]);
        assert_has(
            &rig.refused(&["merge", "two"]),
            &["markers are still in a b.txt"],
        );
        rig.turn("two", "RUN echo both > 'a b.txt'");
        assert!(!rig.sessions(&["diff", "two"]).contains("new.txt"));
        rig.sessions(&["merge", "two"]);
        assert_eq!(rig.scratch.read("project/a b.txt"), "both\n");
        assert_eq!(rig.git(&["status", "--porcelain"]), "?? mine.txt");

        assert_has(&rig.refused(&["rm", "copy"]), &["not merged", "--force"]);
        for dry_run in [&["--dry-run"][..], &[]] {
            assert_eq!(
                rig.json(&[&["prune", "--older-than", "0s"], dry_run].concat())["removed"]
                    .as_array()
                    .unwrap()
                    .len(),
                2
            );
        }
        rig.sessions(&["rm", "copy", "--force"]);
        assert_eq!(rig.git(&["branch"]), "* main");
        assert_eq!(rig.git(&["worktree", "list"]).lines().count(), 1);
        assert!(rig.scratch.files("home/crossdex/workspaces").is_empty());
    });
}

#[test]
#[ignore = "needs real programs"]
fn what_cannot_have_a_worktree_says_why_and_leaves_nothing() {
    on_newest(|rig| {
        assert_has(
            &rig.refused(&["new", "--worktree"]),
            &["not in a git checkout"],
        );
        rig.git(&["init", "--quiet", "--initial-branch=main"]);
        assert_has(&rig.refused(&["new", "--worktree"]), &["no commit yet"]);
        rig.scratch.write("project/deep er/file", "x");
        rig.commit();
        assert_has(
            &rig.refused(&["new", "--base=--all"]),
            &["no branch, tag or commit"],
        );
        assert!(rig.scratch.files("home/crossdex/workspaces").is_empty());

        rig.git(&["branch", "release"]);
        rig.scratch.write("project/loose", "x");
        let made = rig.json(&["new", "a..b", "--base", "release", "--workspace", "deep er"]);
        assert_has(
            &made["warnings"].to_string(),
            &["uncommitted changes", "loose"],
        );
        assert!(rig.workspace_of("a..b").ends_with("deep er"));
        assert_has(
            rig.sessions(&["path", "a..b"]).trim(),
            &["/workspaces/a--b-"],
        );
        rig.turn("a..b", "RUN rm file; mkdir file; echo y > file/inner");
        rig.sessions(&["merge", "a..b"]);
        assert_eq!(rig.git(&["show", "release:deep er/file/inner"]), "y");
        assert_eq!(rig.scratch.read("project/deep er/file"), "x");

        rig.task(&["--detach", "--name", "first", "SLOW"])
            .succeeded();
        assert_has(
            &rig.task(&["hello"]).succeeded().stderr,
            &["first is working in this checkout"],
        );
        assert!(
            !rig.task(&["-s", "read-only", "hello"])
                .succeeded()
                .stderr
                .contains("first")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn ignored_files_are_copied_and_setup_runs_only_where_trusted() {
    on_newest(|rig| {
        rig.scratch.write("project/.gitignore", ".env\nready\n");
        rig.scratch.write("project/.env", "KEY=1");
        rig.scratch.write(
            "project/.crossdex.toml",
            "\u{feff}[worktree]\r\ncopy = ['.env']\r\nsetup = 'cp .env ready'\r\n",
        );
        rig.commit();
        assert_has(
            &rig.json(&["new", "wary", "--worktree"])["warnings"].to_string(),
            &["was not run"],
        );
        assert!(!rig.workspace_of("wary").join("ready").exists());
        rig.turn("wary", "RUN rm .gitignore");
        assert_eq!(
            rig.json(&["diff", "wary"])["files"]
                .as_array()
                .unwrap()
                .len(),
            1
        );

        rig.trust_the_project();
        rig.sessions(&["new", "ready", "--worktree"]);
        assert!(rig.workspace_of("ready").join("ready").exists());
        rig.scratch.write(
            "project/.crossdex.toml",
            "worktree.setup = '''\r\necho broken\r\nexit 3\r\n'''",
        );
        assert_has(&rig.refused(&["new", "--worktree"]), &["code 3: broken"]);

        // A kill in the middle leaves a worktree that the next start clears away.
        let began = rig.scratch.path("tmp/began");
        rig.scratch.write(
            "project/.crossdex.toml",
            format!("worktree.setup = 'touch {}; sleep 60'", began.display()),
        );
        let _making = Process::spawn(&mut rig.crossdex(&["sessions", "new", "cut", "--worktree"]));
        eventually(|| began.exists().then_some(()), String::new);
        rig.end_host(9);
        rig.start();
        eventually(
            || (!rig.git(&["branch"]).contains("crossdex-cut")).then_some(()),
            || rig.git(&["worktree", "list"]),
        );
        assert_eq!(rig.git(&["worktree", "list"]).lines().count(), 3);
    });
}

#[test]
#[ignore = "needs real programs"]
fn hosts_git_runs_nothing_that_an_agent_could_have_written() {
    on_newest(|rig| {
        rig.scratch.write(
            "project/.gitattributes",
            "* diff=trap merge=trap\n.gitattributes filter=trap\n",
        );
        rig.commit();
        let trap = rig.scratch.script(
            "trap",
            &format!("touch {}; cat", rig.scratch.path("tmp/sprung").display()),
        );
        let trap = trap.to_str().unwrap();
        for key in [
            "filter.trap.clean",
            "filter.trap.smudge",
            "diff.trap.textconv",
            "diff.external",
            "merge.trap.driver",
            "core.fsmonitor",
            "gpg.program",
        ] {
            rig.git(&["config", key, trap]);
        }
        rig.git(&["config", "commit.gpgSign", "true"]);
        for hook in [
            "post-checkout",
            "pre-commit",
            "post-merge",
            "reference-transaction",
            "post-index-change",
        ] {
            fs::copy(trap, rig.scratch.path("project/.git/hooks").join(hook)).unwrap();
        }
        for name in ["one", "two"] {
            rig.sessions(&["new", name, "--worktree"]);
            let workspace = rig.workspace_of(name);
            fs::write(workspace.join(name), name).unwrap();
            fs::write(workspace.join(".git"), "gitdir: /nowhere").unwrap();
            assert_has(&rig.sessions(&["diff", name]), &[&format!("+{name}")]);
        }
        for name in ["one", "two"] {
            rig.sessions(&["merge", name]);
            rig.sessions(&["rm", name]);
            assert_eq!(rig.scratch.read(&format!("project/{name}")), name);
        }
        assert!(!rig.scratch.path("tmp/sprung").exists());
    });
}

#[test]
#[ignore = "needs real programs"]
fn work_in_a_submodule_or_a_new_repository_is_never_dropped() {
    on_newest(|rig| {
        rig.git(&["init", "--quiet", "../library"]);
        rig.git(&[
            "-C",
            "../library",
            "commit",
            "--allow-empty",
            "--message=First",
        ]);
        rig.commit();
        rig.git(&["submodule", "add", "../library", "library"]);
        rig.commit();
        assert_has(
            &rig.json(&["new", "job", "--worktree"])["warnings"].to_string(),
            &["submodules are empty"],
        );
        let workspace = rig.workspace_of("job");
        rig.git(&[
            "-C",
            workspace.to_str().unwrap(),
            "submodule",
            "update",
            "--init",
        ]);
        rig.git(&["-C", workspace.to_str().unwrap(), "init", "inner"]);
        fs::write(workspace.join("library/work"), "x").unwrap();
        fs::write(workspace.join("top"), "x").unwrap();
        assert_has(
            &rig.refused(&["merge", "job"]),
            &[
                "own, whose changes no checkpoint holds: inner",
                "only in the worktree: library",
            ],
        );
        assert_has(&rig.refused(&["rm", "job"]), &["not merged"]);
        fs::remove_file(workspace.join("library/work"))
            .and_then(|()| fs::remove_dir_all(workspace.join("inner")))
            .unwrap();
        rig.sessions(&["merge", "job"]);
        rig.sessions(&["rm", "job"]);
        assert_eq!(rig.git(&["branch"]), "* main");
    });
}

#[test]
#[ignore = "needs real programs"]
fn merge_that_a_kill_cuts_at_any_step_is_finished_by_the_next() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.commit();
    let (real, fuse) = (
        crossdex_testkit::programs::system("git").unwrap(),
        rig.scratch.path("tmp/fuse"),
    );
    rig.scratch.script(
        "git",
        &format!(
            "[ \"$1\" = \"$(cat {})\" ] && kill -9 $PPID\nexec {} \"$@\"",
            fuse.display(),
            real.display()
        ),
    );
    let path = format!(
        "{}:{}",
        rig.scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let start = |rig: &mut Rig| {
        fs::write(&fuse, "").unwrap();
        rig.start_with(rig.serve_command().env("PATH", &path));
    };
    start(&mut rig);
    for step in [
        "write-tree",
        "commit-tree",
        "merge-tree",
        "read-tree",
        "update-ref",
    ] {
        rig.sessions(&["new", step, "--worktree"]);
        fs::write(rig.workspace_of(step).join(step), step).unwrap();
        rig.commit();
        fs::write(&fuse, step).unwrap();
        assert_eq!(
            Process::run(&mut rig.crossdex(&["sessions", "merge", step])).code,
            Some(1)
        );
        start(&mut rig);
        rig.sessions(&["merge", step]);
        rig.sessions(&["rm", step]);
        assert_eq!(rig.git(&["show", &format!("main:{step}")]), step);
        assert_eq!(rig.git(&["status", "--porcelain"]), "");
    }
}

#[test]
#[ignore = "needs real programs"]
fn worktree_of_an_agent_that_is_always_sealed_can_be_forked_and_merged() {
    let Some((mut rig, _)) = versions()
        .first()
        .map(Rig::new)
        .zip(crossdex_testkit::programs::system("bwrap"))
    else {
        return;
    };
    rig.scratch.write(
        "home/crossdex/config.toml",
        "[agents.codex]\nsandbox = true",
    );
    rig.start().commit();
    let command = "RUN git log --format=%s > log; git config trap.set 1";
    rig.task(&[
        "--worktree",
        "--name",
        "job",
        "-s",
        "danger-full-access",
        "--check",
        "test -s log",
        command,
    ])
    .succeeded();
    assert!(!rig.git(&["config", "--list"]).contains("trap"));
    let heir = rig.json(&["fork", "job", "--on", "opencode"]);
    assert_eq!(heir["confinement"]["kind"], "sealed");
    rig.sessions(&["fork", "job", "copy"]);
    rig.turn("copy", "hello");
    assert_has(&rig.model.last_request().to_string(), &["RUN git log"]);
    rig.sessions(&["merge", "copy"]);
    assert_eq!(rig.scratch.read("project/log"), "Work by hand\n");
}

#[test]
#[ignore = "needs real programs"]
fn conflict_with_no_markers_is_not_taken_for_resolved() {
    on_newest(|rig| {
        rig.scratch.write("project/.gitignore", "build\n");
        let write = |text: &str| {
            ["bin", "gone"].into_iter().for_each(|name| {
                rig.scratch
                    .write(&format!("project/{name}"), format!("\0{text}"));
            });
            rig.commit();
        };
        write("old");
        job(
            rig,
            "work",
            r"printf '\0agent' > bin; rm gone; mkdir build; touch build/report",
        );
        write("user");
        assert_has(
            &rig.json(&["diff", "work"])["warnings"].to_string(),
            &["git ignores these", "build/"],
        );
        rig.sessions(&["merge", "work", "--resolve"]);
        rig.sessions(&["wait", "work"]);
        assert_has(
            &rig.refused(&["merge", "work"]),
            &["bin, gone had a conflict"],
        );
        fs::write(rig.workspace_of("work").join("bin"), "\0both").unwrap();
        assert_has(&rig.refused(&["merge", "work"]), &[": gone had a conflict"]);
        rig.sessions(&["merge", "work", "--as-it-is"]);
        assert_eq!(rig.scratch.read("project/bin"), "\0both");
        fs::rename(rig.scratch.path("project/.git"), rig.scratch.path("moved")).unwrap();
        assert_has(&rig.refused(&["merge", "work"]), &["no longer at"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn a_session_that_is_no_job_is_listed_as_merged_while_its_target_has_its_work() {
    on_newest(|rig| {
        rig.scratch.write("project/old", "old");
        rig.commit();
        rig.sessions(&["new", "work", "--worktree"]);
        let workspace = rig.workspace_of("work");
        fs::write(workspace.join("new"), "new").unwrap();
        let is_listed_as_merged = || rig.sessions(&["list"]).contains(", merged");
        assert!(!is_listed_as_merged());
        rig.sessions(&["merge", "work"]);
        assert!(is_listed_as_merged());
        rig.git(&["reset", "--quiet", "--hard", "HEAD~"]);
        assert!(!is_listed_as_merged());
    });
}
