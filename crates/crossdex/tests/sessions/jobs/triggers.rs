//! `crossdex trigger` and `crossdex service`, as a user types them.

use crossdex_testkit::{
    Fake, Finished, Process, Value, assert_has, eventually, http, json, programs, refusal,
};

use super::{AGENT, Shop};
use crate::rig::{Rig, on_newest, versions};

const YEARLY: [&str; 4] = ["--cron", "0 3 29 2 *", "--timezone", "Europe/Berlin"];

fn add(rig: &Rig, name: &str, flags: &[&str], task: &[&str]) -> Finished {
    Process::run(
        rig.crossdex(&["trigger", "add", name])
            .args(flags)
            .arg("--")
            .args(task),
    )
}

fn shown(rig: &Rig, name: &str) -> Value {
    serde_json::from_str(&rig.run(&["trigger", "show", name, "--json"])).unwrap()
}

/// Runs a trigger now, and gives the execution once it has ended.
fn run_to_its_end(rig: &Rig, name: &str) -> Value {
    rig.run(&["trigger", "run", name]);
    let has_ended = |run: &Value| run["status"] == "succeeded" || run["status"] == "failed";
    eventually(
        || Some(shown(rig, name)["executions"][0].take()).filter(has_ended),
        || shown(rig, name).to_string(),
    )
}

#[test]
#[ignore = "needs real programs"]
fn trigger_leaves_a_checked_branch_and_pauses_after_failures() {
    let Some(shop) = Shop::open("") else { return };
    let rig = &shop.rig;
    let task = |prompt| {
        [
            prompt,
            "--on",
            AGENT,
            "--check",
            "sh check.sh",
            "--retries",
            "1",
        ]
    };
    for (words, wrong) in [
        ("agent", ["x", "--on", "nobody:lab/alpha"]),
        ("missing.md", ["--from", "missing.md", "--merge"]),
    ] {
        let refused = add(rig, "wrong", &YEARLY, &wrong);
        assert!(
            refused.code != Some(0) && refused.stderr.contains(words),
            "{}",
            refused.stderr
        );
    }
    let added = add(rig, "nightly", &YEARLY, &task("JOB mend upgrade -")).succeeded();
    assert_eq!(
        added.stdout.matches("-02-29 03:00 CET").count(),
        3,
        "{}",
        added.stdout
    );
    assert_has(
        &added.stderr,
        &["only while the host is running", "crossdex service install"],
    );
    assert_eq!(rig.git(&["branch", "--format=%(refname:short)"]), "main");

    assert_eq!(run_to_its_end(rig, "NIGHTLY")["status"], "succeeded");
    assert!(!rig.scratch.path("project/work-upgrade").exists());
    rig.sessions(&["merge", "nightly-1"]);
    assert!(shop.files_of("main").contains("work-upgrade"));

    let slack = Fake::saying("").page("/hook", 200, json!({}));
    let url = format!("http://127.0.0.1:{}/hook", slack.port);
    add(
        rig,
        "red",
        &[&YEARLY[..], &["--slack", &url]].concat(),
        &task("JOB fail red -"),
    )
    .succeeded();
    for _ in 0..3 {
        assert_has(
            &run_to_its_end(rig, "red")["failure_reason"].to_string(),
            &["check"],
        );
    }
    let told = eventually(
        || slack.received().get(2).map(|call| call.body.to_string()),
        String::new,
    );
    assert_has(
        &told,
        &["has failed", "is paused", "crossdex trigger resume red"],
    );
    assert_has(
        &rig.run(&["trigger"]),
        &["paused, since 3 runs in a row have failed"],
    );
    assert_has(&rig.run(&["trigger", "resume", "red"]), &["active", "Next"]);
    assert_has(
        &refusal(&mut rig.crossdex(&["trigger", "rm", "nightli"])),
        &["nightly"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn deliveries_are_filtered_limited_and_kept_from_shells_and_names() {
    let Some(shop) = Shop::open("") else { return };
    let rig = &shop.rig;
    let flags = [
        "--webhook",
        "gitlab",
        "--when",
        "run.result=failure",
        "--json",
    ];
    for wrong in [
        ["--check", "echo {{payload}}"],
        ["--name", "{{payload}}"],
        ["--sandbox", "danger-full-access"],
    ] {
        let refused = add(
            rig,
            "ci",
            &flags,
            &[&["JOB slow ci - {{payload}}", "--on", AGENT][..], &wrong].concat(),
        );
        assert!(
            refused.code != Some(0) && refused.stderr.contains("payload"),
            "{}",
            refused.stderr
        );
    }
    let added = add(
        rig,
        "ci",
        &flags,
        &["JOB slow ci - {{payload}}", "--on", AGENT],
    )
    .succeeded();
    let added: Value = serde_json::from_str(&added.stdout).unwrap();
    let address = added["trigger"]["webhook"]["webhook_url"].as_str().unwrap();
    let signed = [("x-gitlab-token", added["webhook_secret"].as_str().unwrap())];
    let deliver = |body: Value| http::send(address, &signed, Some(&body.to_string())).status();

    assert_eq!(deliver(json!({ "run": { "result": "success" } })), 202);
    assert_eq!(shown(rig, "ci")["executions"], json!([]));
    assert_has(&rig.run(&["trigger", "show", "ci"]), &["Skipped  1 signed"]);
    let failure = |number| json!({ "run": { "result": "failure", "title": format!("`touch owned` {number}") } });
    let statuses: Vec<_> = (0..40).map(|number| deliver(failure(number))).collect();
    assert!(
        statuses[..20] == [202; 20] && statuses[21..] == [429; 19],
        "{statuses:?}"
    );
    let too_large = http::try_send(address, &signed, Some(&"x".repeat(600 << 10)));
    assert!(too_large.is_none_or(|refused| refused.status() == 413));

    eventually(
        || rig.scratch.path("notes/heard-ci").exists().then_some(()),
        String::new,
    );
    rig.run(&["trigger", "cancel", "ci"]);
    rig.wait_for("ci-1", "state", "interrupted");
    assert_eq!(shop.heard("ci").matches("`touch owned`").count(), 1);
    assert_eq!(
        rig.git(&["branch", "--format=%(refname:short)"]),
        "crossdex-ci-1\nmain"
    );
}

#[test]
#[ignore = "needs real programs"]
fn daily_budget_stops_a_run_and_holds_back_the_next() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.price("");
    rig.start();
    add(
        &rig,
        "costly",
        &[&YEARLY[..], &["--daily-cost", "3"]].concat(),
        &["LOOP true"],
    )
    .succeeded();
    assert_has(
        &run_to_its_end(&rig, "costly").to_string(),
        &["failed", "limit"],
    );
    assert_has(
        &run_to_its_end(&rig, "costly")["failure_reason"].to_string(),
        &["$3 a day"],
    );
    assert_eq!(rig.model.fake.requests().len(), 3);
}

#[test]
#[ignore = "needs real programs"]
fn watcher_sees_triggers_and_changes_none() {
    on_newest(|rig| {
        add(rig, "nightly", &YEARLY, &["apple"]).succeeded();
        let token = rig.run(&["token", "add", "phone", "--scope", "watch"]);
        let one = format!(
            "/v2/agents/triggers/{}",
            shown(rig, "nightly")["trigger"]["trigger_id"]
                .as_str()
                .unwrap()
        );
        let status = |method, path: &str| {
            rig.api_as(
                &token,
                method,
                path,
                &[("content-type", "application/json")],
                "{}",
            )
            .status()
        };
        assert_eq!(status("GET", &one), 200);
        for (method, end) in [
            ("PATCH", ""),
            ("DELETE", ""),
            ("POST", "/executions"),
            ("POST", "/rotate-secret"),
        ] {
            assert_eq!(
                status(method, &format!("{one}{end}")),
                403,
                "{method} {end}"
            );
        }
    });
}

/// The service manager is a fake that runs what the unit says. systemd itself only reads the unit.
#[test]
#[ignore = "needs real programs"]
fn service_starts_the_host_from_a_unit_that_systemd_accepts() {
    let (Some(rig), Some(analyze)) = (
        versions().first().map(Rig::new),
        programs::system("systemd-analyze"),
    ) else {
        return;
    };
    rig.configure(&[("lab", &rig.model)]);
    let unit = rig
        .scratch
        .path("home/.config/systemd/user/crossdex.service");
    let manager = format!(
        "echo \"$@\" >> \"$HOME/calls\"\n[ \"$2\" != disable ] || exec {:?} stop\n[ \"$2\" = enable ] || exit 0\n\
         exec >/dev/null 2>&1 </dev/null\n\
         eval \"exec env -i HOME=$HOME $(sed -n 's/^Environment=//p' {unit:?} | tr '\\n' ' ') $(sed -n 's/^ExecStart=//p' {unit:?})\" &",
        rig.program
    );
    rig.scratch.script("systemctl", &manager);
    rig.scratch.script("loginctl", "");
    let path = format!(
        "{}:{}",
        rig.scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    assert_has(
        &refusal(rig.crossdex(&["service", "install"]).env("PATH", &path)),
        &["CROSSDEX_TOKEN"],
    );
    let run = |words: &[&str]| {
        Process::run(
            rig.crossdex(words)
                .env("PATH", &path)
                .env_remove("CROSSDEX_TOKEN"),
        )
        .succeeded()
    };
    let service = |verb| run(&["service", verb]).stdout;
    assert_has(&service("install"), &["running as a service"]);
    let text = std::fs::read_to_string(&unit).unwrap();
    assert!(!text.contains(crate::rig::KEY) && !text.contains(crate::rig::TOKEN));
    let verdict = Process::run(rig.scratch.command(analyze).arg("verify").arg(&unit)).succeeded();
    assert!(
        !verdict.stderr.contains("crossdex.service"),
        "{}",
        verdict.stderr
    );
    let added = run(&[
        &["trigger", "add", "nightly"][..],
        &YEARLY,
        &["--", "apple", "--on", "codex:lab/alpha"],
    ]
    .concat());
    assert!(!added.stderr.contains("service install"));
    service("remove");
    assert_has(
        &rig.scratch.read("home/calls"),
        &[
            "--user enable --now crossdex",
            "--user disable --now crossdex",
        ],
    );
    assert!(!unit.exists());
}

#[test]
#[ignore = "needs real programs"]
fn runs_keep_to_their_branch_and_only_unused_old_ones_are_deleted() {
    let Some(shop) = Shop::open("") else { return };
    let rig = &shop.rig;
    rig.scratch.write("project/.gitignore", "*.log\n");
    rig.commit();
    add(
        rig,
        "old",
        &YEARLY,
        &[
            "JOB pass same -",
            "--on",
            AGENT,
            "--merge",
            "--check",
            "true",
        ],
    )
    .succeeded();
    rig.git(&["switch", "--quiet", "--create", "feature"]);
    for _ in 0..4 {
        run_to_its_end(rig, "old");
    }
    assert!(
        shop.files_of("main").contains("work-same")
            && !shop.files_of("feature").contains("work-same")
    );
    rig.sessions(&["exec", "old-1", "--", "touch", "notes.log"]);
    rig.sessions(&["rename", "old-2", "kept"]);
    let third = rig.json(&["show", "old-3"])["session_id"].take();
    assert_eq!(
        rig.post(
            &format!("/sessions/{}/checkpoints", third.as_str().unwrap()),
            &json!({})
        )
        .status(),
        200
    );
    for _ in 0..20 {
        run_to_its_end(rig, "old");
    }
    let is_there = |name| shop.sessions(&["show", name]).code == Some(0);
    eventually(
        || (!is_there("old-4")).then_some(()),
        || rig.sessions(&["list"]),
    );
    assert_eq!(["old-1", "kept", "old-3", "old-5"].map(is_there), [true; 4]);
}

#[test]
#[ignore = "needs real programs"]
fn a_result_that_slack_refuses_is_shown_without_the_address() {
    let Some(shop) = Shop::open("") else { return };
    let rig = &shop.rig;
    let revoked = Fake::saying("").page("/secret", 404, json!({}));
    let url = format!("http://127.0.0.1:{}/secret", revoked.port);
    add(
        rig,
        "unheard",
        &[&YEARLY[..], &["--slack", &url]].concat(),
        &["JOB nothing unheard -", "--on", AGENT],
    )
    .succeeded();
    run_to_its_end(rig, "unheard");
    let shown = || rig.run(&["trigger", "show", "unheard"]);
    eventually(|| shown().contains("404").then_some(()), shown);
    assert!(!shown().contains("/secret"));
}
