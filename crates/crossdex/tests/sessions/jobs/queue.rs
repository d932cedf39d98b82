//! Jobs that wait: for a place, for another job, and for their provider.

use crossdex_testkit::{Process, assert_has, json};

use super::{AGENT, Shop};

#[test]
#[ignore = "needs real programs"]
fn jobs_wait_in_order_and_outlast_a_kill() {
    let Some(mut shop) = Shop::open("jobs = 1") else {
        return;
    };
    for (kind, name) in [
        ("slow", "first"),
        ("pass", "second"),
        ("pass", "dropped"),
        ("pass", "third"),
    ] {
        shop.task(kind, name, "0", &["--detach", "--merge"])
            .succeeded();
    }
    assert_eq!(
        json!([shop.state("first"), shop.state("third")]),
        json!(["running", "queued"])
    );
    assert_has(
        &shop.rig.sessions(&["cancel", "dropped"]),
        &["The job is cancelled"],
    );
    assert_has(&shop.rig.refused(&["pause", "third"]), &["is queued"]);
    shop.rig.end_host(9);
    shop.rig.scratch.write("notes/go", "");
    shop.start();
    shop.sessions(&["wait", "first", "second", "third"])
        .succeeded();
    let landed = shop.rig.git(&["log", "--reverse", "--format=%s", "-3"]);
    assert_eq!(
        landed,
        "JOB slow first 0\nJOB pass second 0\nJOB pass third 0"
    );
    assert_eq!(shop.state("dropped"), "interrupted");
    assert_has(
        &shop.rig.refused(&["send", "dropped", "more"]),
        &["sessions resume dropped"],
    );
    shop.rig.sessions(&["resume", "dropped"]);
    assert_has(
        &shop.rig.sessions(&["wait", "dropped"]),
        &["dropped: merged"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn job_starts_from_the_work_before_it_or_says_why_it_never_will() {
    let Some(shop) = Shop::open("") else { return };
    shop.task("slow", "base", "0", &["--detach"]).succeeded();
    shop.task("needs", "top", "base", &["--detach", "--after", "base"])
        .succeeded();
    assert_has(
        &shop.rig.sessions(&["show", "top"]),
        &["queued", "it comes after base"],
    );
    shop.rig.scratch.write("notes/go", "");
    shop.sessions(&["wait", "top"]).succeeded();
    shop.rig.sessions(&["merge", "base", "top"]);
    assert!(shop.files_of("main").contains("work-top"));

    shop.task("stuck", "broken", "0", &["--detach"]).succeeded();
    let orphan = shop.task("pass", "orphan", "0", &["--after", "broken"]);
    assert_eq!(orphan.code, Some(1));
    assert_has(
        &orphan.stderr,
        &["it never started, since broken ended as `failed`"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn outage_is_waited_out_within_the_time_limit() {
    let Some(shop) = Shop::open("") else { return };
    let patient = shop.task("outage", "patient", "0", &[]).succeeded();
    assert_has(&patient.stderr, &["waiting: it goes on at", "back soon"]);
    let hurried = shop.task("outage", "hurried", "0", &["--max-time", "4s"]);
    assert_eq!(hurried.code, Some(5), "{}", hurried.stderr);
}

#[test]
#[ignore = "needs real programs"]
fn job_has_the_programs_of_the_command_that_gave_it() {
    let Some(shop) = Shop::open("") else { return };
    let tool = shop.rig.scratch.script("tools/only-mine", "echo found");
    let path = format!("{}:/usr/bin:/bin", tool.parent().unwrap().display());
    let mut task = shop.rig.crossdex(&[
        "task",
        "--on",
        AGENT,
        "--check",
        "only-mine",
        "JOB nothing job 0",
    ]);
    Process::run(task.env("PATH", path)).succeeded();
}

#[test]
#[ignore = "needs real programs"]
fn codex_waits_for_its_provider_too() {
    crate::rig::on_newest(|rig| {
        rig.task(&["--detach", "--name", "job", "BUSY"]).succeeded();
        rig.wait_for("job", "state", "waiting");
        assert_has(
            &rig.sessions(&["list"]),
            &["job: it goes on at", "come back later"],
        );
        rig.turn("job", "SAY back");
        rig.sessions(&["wait", "job"]);
    });
}
