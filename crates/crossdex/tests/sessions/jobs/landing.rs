//! The merge queue.

use crossdex_testkit::assert_has;

use super::Shop;

#[test]
#[ignore = "needs real programs"]
fn jobs_that_pass_alone_and_fail_together_do_not_both_land() {
    let Some(shop) = Shop::open("") else { return };
    for (kind, name) in [
        ("seat", "first"),
        ("seat", "second"),
        ("stuck", "broken"),
        ("pass", "last"),
    ] {
        shop.task(kind, name, "1", &["--detach"]).succeeded();
    }
    shop.sessions(&["wait", "--all"]);
    let own = shop.rig.git(&["rev-parse", "crossdex-second"]);
    let merged = shop.sessions(&["merge", "first", "second", "broken", "last", "--describe"]);
    assert_eq!(merged.code, Some(1));
    assert_has(
        &merged.stderr,
        &[
            "second: nothing was merged",
            "one seat for two",
            "broken: nothing was merged",
            "--force",
        ],
    );
    let expected = [
        "check.sh",
        "seat-1-first",
        "tests",
        "work-first",
        "work-last",
    ];
    assert_eq!(Vec::from_iter(shop.files_of("main")), expected);
    assert_has(
        &shop.rig.git(&["log", "-1", "--format=%b"]),
        &["I did last."],
    );
    assert_eq!(shop.rig.git(&["status", "--porcelain"]), "");
    assert_eq!(shop.rig.git(&["rev-parse", "crossdex-second"]), own);
    assert_eq!(shop.state("second"), "failed");

    assert_has(
        &shop.rig.sessions(&["rm", "--merged"]),
        &["Removed first", "Removed last"],
    );
    assert_has(
        &shop.rig.sessions(&["merge", "broken", "--force", "--rm"]),
        &["Merged broken", "Removed broken"],
    );
    assert_eq!(shop.rig.json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs real programs"]
fn conflict_goes_back_to_the_job_while_retries_last() {
    let Some(shop) = Shop::open("") else { return };
    let start = shop.rig.git(&["rev-parse", "main"]);
    shop.task("conflict", "first", "1", &["--merge"])
        .succeeded();
    let refused = shop.task("conflict", "second", "1", &["--merge", "--base", &start]);
    assert_eq!(refused.code, Some(1));
    assert_has(&refused.stderr, &["shared-1"]);
    assert_has(&shop.rig.sessions(&["list"]), &["conflicts"]);

    shop.task(
        "conflict",
        "third",
        "1",
        &["--merge", "--base", &start, "--retries", "1"],
    )
    .succeeded();
    assert_has(&shop.heard("third"), &["conflicts in: shared-1"]);
    assert_eq!(shop.rig.scratch.read("project/shared-1"), "third\n");
}

#[test]
#[ignore = "needs real programs"]
fn merge_waits_for_a_session_in_the_checkout_and_a_check_by_hand_merges_nothing() {
    let Some(shop) = Shop::open("") else { return };
    shop.rig
        .task(&["--detach", "--on", super::AGENT, "JOB slow here 0"])
        .succeeded();
    shop.task("pass", "job", "0", &["--detach", "--merge"])
        .succeeded();
    let log = || shop.rig.sessions(&["logs", "job"]);
    crossdex_testkit::eventually(|| log().contains("the merge waits").then_some(()), log);
    shop.rig.scratch.write("notes/go", "");
    assert_has(&shop.rig.sessions(&["wait", "job"]), &["job: merged"]);

    std::fs::write(shop.rig.workspace_of("job").join("by-hand"), "").unwrap();
    assert_has(&shop.rig.sessions(&["check", "job"]), &["job: done"]);
    assert!(!shop.files_of("main").contains("by-hand"));
}
