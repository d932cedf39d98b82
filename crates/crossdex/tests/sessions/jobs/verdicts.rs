//! What makes a job done: its check, its retries and its review.

use std::fs::File;

use crossdex_testkit::{Process, Value, assert_has, json};

use super::{AGENT, Shop};

#[test]
#[ignore = "needs real programs"]
fn failure_goes_back_to_the_agent_until_it_passes_or_changes_nothing() {
    let Some(shop) = Shop::open("") else { return };
    let mended = shop
        .task("mend", "mended", "0", &["--retries", "2"])
        .succeeded();
    assert_has(
        &mended.stderr,
        &["FAILED: a bad file", "mended: done; the check passed"],
    );
    assert_has(&shop.heard("mended"), &["code 3", "| FAILED: a bad file"]);
    assert!(
        !shop
            .rig
            .sessions(&["diff", "mended"])
            .contains("left-by-the-check")
    );

    for (kind, retries, reason) in [("stuck", 1, "then changed nothing"), ("fail", 3, "code 3")] {
        let ended = shop.task(kind, kind, "0", &["--retries", "3", "--json"]);
        let report = &serde_json::from_str::<Value>(&ended.stdout).unwrap()[0];
        assert_eq!(
            json!([ended.code, report["status"], report["check_passed"]]),
            json!([1, "failed", false])
        );
        assert_has(report["error"].as_str().unwrap(), &[reason]);
        assert!(!ended.stderr.contains("sessions merge"), "{}", ended.stderr);
        assert_eq!(shop.heard(kind).matches("is not done").count(), retries);
    }
    let cut = shop.task("cut", "cut", "0", &[]);
    assert_has(&cut.stderr, &["cut: failed", "cut short"]);
    assert_has(
        &shop.task("nothing", "empty", "0", &[]).stderr,
        &["it changed nothing"],
    );
    shop.task("weaken", "weak", "0", &[]).succeeded();

    let list = shop.rig.sessions(&["list"]);
    let row = |name: &str| {
        list.lines()
            .position(|line| line.contains(&format!("  {name}  ")))
            .unwrap()
    };
    assert!(
        row("stuck").max(row("cut")) < row("mended").min(row("weak")),
        "{list}"
    );
    let line = |name| list.lines().nth(row(name)).unwrap();
    assert_has(
        line("weak"),
        &["alpha", "done, changed tests", "passed", "+1 -1", "cleanly"],
    );
    assert_has(line("empty"), &["done, no changes"]);
    assert_eq!(shop.sessions(&["wait", "--all"]).code, Some(1));
}

#[test]
#[ignore = "needs real programs"]
fn verdict_belongs_to_one_tree() {
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "job", "0", &[]).succeeded();
    let bad = shop.rig.workspace_of("job").join("bad-by-hand");
    std::fs::write(&bad, "bad").unwrap();
    assert_eq!(shop.sessions(&["wait", "job"]).code, Some(1));
    assert_eq!(shop.state("job"), "unchecked");

    let checked = shop.sessions(&["check", "job"]);
    assert_has(&checked.stderr, &["bad-by-hand"]);
    assert_eq!(
        (checked.code, shop.state("job")),
        (Some(1), json!("failed"))
    );
    std::fs::remove_file(bad).unwrap();
    shop.sessions(&["check", "job"]).succeeded();
    assert_eq!(shop.state("job"), "done");
    assert_has(
        &shop.rig.sessions(&["logs", "job"]),
        &["FAILED: a bad file", "[job] done"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn objection_goes_back_and_no_clear_verdict_is_no_pass() {
    let Some(shop) = Shop::open("") else { return };
    shop.task(
        "ugly",
        "mended",
        "0",
        &["--review", AGENT, "--retries", "1"],
    )
    .succeeded();
    assert_has(&shop.heard("mended"), &["It is ugly."]);
    for (kind, reason) in [
        ("ugly", "the reviewer objects"),
        ("vague", "no clear verdict"),
    ] {
        let ended = shop.task(kind, kind, "0", &["--review", AGENT]);
        assert_eq!(ended.code, Some(1));
        assert_has(&ended.stderr, &[reason]);
        assert_has(&shop.rig.refused(&["merge", kind]), &["review", "--force"]);
        std::fs::write(shop.rig.workspace_of(kind).join("by-hand"), "an edit\n").unwrap();
        assert_has(&shop.rig.refused(&["merge", kind]), &["review", "--force"]);
    }
    assert_eq!(shop.rig.json(&["list"]).as_array().unwrap().len(), 3);
    assert_has(
        &shop
            .task("pass", "typo", "0", &["--review", "wroker"])
            .stderr,
        &["its reviewer cannot work"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn race_is_not_won_by_doing_nothing_and_is_compared_by_pair() {
    let Some(shop) = Shop::open("") else { return };
    let files = [
        shop.file("pass", "good", "0"),
        shop.file("nothing", "lazy", "0"),
    ];
    let mut task = shop.rig.crossdex(&[
        "task",
        "--on",
        AGENT,
        "--on",
        "worker:lab/beta",
        "--repeat",
        "2",
        "--from",
    ]);
    let raced = Process::run(task.args(files));
    assert_eq!(raced.code, Some(1), "{}", raced.stderr);
    assert_eq!(
        raced.stdout.matches("2 of 4 (50%)").count(),
        2,
        "{}",
        raced.stdout
    );
    assert!(raced.stdout.contains("merge good-1") && !raced.stdout.contains("merge lazy"));
    assert_eq!(
        shop.rig
            .sessions(&["compare", "lazy-3"])
            .matches("2 of 4 (50%)")
            .count(),
        2
    );
}

#[test]
#[ignore = "needs real programs"]
fn piped_text_a_picture_and_a_file_as_saved_all_reach_the_agent() {
    let Some(shop) = Shop::open("") else { return };
    let scratch = &shop.rig.scratch;
    let log = scratch.write("ci.log", "error: the build broke\r\n");
    let picture = scratch.write("Shot.PNG", b"\x89PNG\r\n\x1a\n");
    for (name, last) in [("piped", "now"), ("dash", "-")] {
        let mut task = shop.rig.crossdex(&[
            "task",
            "--on",
            AGENT,
            "JOB nothing",
            name,
            "0",
            last,
            "--image",
        ]);
        assert!(
            task.arg(&picture)
                .stdin(File::open(&log).unwrap())
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_has(
            &shop.heard(name),
            &["\n\nerror: the build broke\n", "[image/png]"],
        );
    }
    let file = scratch.write(
        "My Task.md",
        "\u{feff}# Add a thing\r\n\r\nJOB pass saved 0\r\n\r\nFixes #7\r\n",
    );
    Process::run(
        shop.rig
            .crossdex(&["task", "--on", AGENT, "--merge", "--from"])
            .arg(file),
    )
    .succeeded();
    assert!(
        shop.rig
            .git(&["log", "-1", "--format=%B"])
            .starts_with("Add a thing\n\nFixes #7\n")
    );
    assert_eq!(shop.state("my-task"), "merged");
    assert_has(
        &shop.rig.task(&["--from", "absent.md"]).stderr,
        &["cannot read the task absent.md"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn a_redo_brings_back_the_verdict_of_the_same_files_alone() {
    let Some(shop) = Shop::open("") else { return };
    for (kind, state) in [("cut", "failed"), ("stuck", "failed"), ("pass", "done")] {
        shop.task(kind, kind, "0", &[]);
        shop.rig.sessions(&["undo", kind]);
        assert_eq!(shop.state(kind), "unchecked");
        shop.rig.sessions(&["undo", kind, "--redo"]);
        assert_eq!(shop.state(kind), state, "{kind}");
    }
    shop.task("loop", "loop", "0", &["--max-steps", "3"]);
    shop.rig.sessions(&["undo", "loop"]);
    shop.rig.sessions(&["undo", "loop", "--redo"]);
    assert_has(&shop.rig.sessions(&["list"]), &["step limit"]);

    shop.rig.sessions(&["undo", "pass"]);
    std::fs::write(shop.rig.workspace_of("pass").join("bad-by-hand"), "").unwrap();
    shop.rig.sessions(&["undo", "pass", "--redo"]);
    assert_eq!(shop.state("pass"), "unchecked");
}

#[test]
#[ignore = "needs real programs"]
fn the_list_sees_that_a_reset_has_dropped_a_merge() {
    let Some(shop) = Shop::open("") else { return };
    shop.task("pass", "job", "0", &["--merge"]).succeeded();
    let state = || shop.rig.json(&["list"])[0]["state"].clone();
    assert_eq!(state(), "merged");
    shop.rig.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    assert_eq!(state(), "unchecked");
}
