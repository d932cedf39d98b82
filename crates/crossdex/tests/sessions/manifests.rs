//! Sessions from manifests.

use std::path::PathBuf;

use crossdex_testkit::{Process, Value, assert_has, http, json};

use crate::rig::{Rig, on_newest};

pub fn post_manifest(rig: &Rig, manifest: &str) -> http::Response {
    rig.api(
        "POST",
        "/sessions",
        &[("content-type", "application/x-yaml")],
        manifest,
    )
}

pub fn created(rig: &Rig, manifest: &str) -> (Value, PathBuf) {
    let mut reply = post_manifest(rig, manifest).json();
    let workspace = reply["session"]["workspace"]
        .as_str()
        .unwrap_or_else(|| panic!("{reply}"))
        .into();
    (reply["session"].take(), workspace)
}

#[test]
#[ignore = "needs real programs"]
fn manifest_takes_effect_in_a_workspace_of_the_hosts() {
    on_newest(|rig| {
        rig.scratch.write("project/README", "cloned");
        let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm first";
        Process::run(rig.scratch.command("sh").args(["-c", commit])).succeeded();
        let manifest = format!(
            "\u{feff}name: work\r\nharness: Codex \r\nmodel: {{ default: beta }}\r\nenv: {{ PORT: 80, REGION: no }}\r\nsize: large\r\n\
             secrets: {{ PASS: hunter2hunter2 }}\r\nrepos: ['{}']\r\nidle_timeout: 1s\r\npermissions: {{ default: allow }}\r\n",
            rig.scratch.path("project").display()
        );
        let (session, workspace) = created(rig, &manifest);
        assert_eq!(
            session["warnings"],
            json!(["size has no effect on this host"])
        );
        assert_eq!(
            std::fs::read_to_string(workspace.join("project/README")).unwrap(),
            "cloned"
        );
        assert_has(&rig.turn("work", "ENV please"), &["PASS=[secret]"]);
        assert_has(
            &std::fs::read_to_string(workspace.join("environment")).unwrap(),
            &["PORT=80", "REGION=no", "PASS=hunter2"],
        );
        assert_has(&rig.turn("work", "ASK first"), &["[approved]"]);
        assert!(workspace.join("allowed").exists() && rig.model.last_request()["model"] == "beta");
        rig.wait_for("work", "pause_reason", "idle");
        let shown = [
            session.to_string(),
            rig.sessions(&["logs", "work", "--json"]),
            rig.sessions(&["list", "--json"]),
            rig.host.as_ref().unwrap().stdout(),
        ];
        assert!(!shown.concat().contains("hunter2"));

        let fork = rig
            .client()
            .call("thread/fork", json!({ "threadId": session["session_id"] }))["thread"]["id"]
            .take();
        rig.sessions(&["rm", "work"]);
        assert!(workspace.exists());
        rig.sessions(&["rm", fork.as_str().unwrap()]);
        assert!(!workspace.exists());
    });
}

#[test]
#[ignore = "needs real programs"]
fn deny_refuses_every_change() {
    on_newest(|rig| {
        let manifest = "metadata: { name: work }\nharness: codex\npermissions: { default: deny }";
        let (_, workspace) = created(rig, manifest);
        ["ASK first", "PATCH it", "ENV please"]
            .iter()
            .for_each(|text| drop(rig.turn("work", text)));
        assert!(
            ["allowed", "made.txt", "environment"]
                .iter()
                .all(|file| !workspace.join(file).exists())
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn bad_manifests_are_refused_by_name_and_leave_nothing() {
    on_newest(|rig| {
        for (manifest, status, cause) in [
            ("harnes: codex", 400, "`harnes`"),
            ("harness: cursor", 400, "no such agent"),
            ("model: gamma", 400, "no model gamma"),
            (
                "egress: { vpc_uuid: a }",
                400,
                "cannot enforce `egress.vpc_uuid`",
            ),
            (
                "permissions: { rules: [{ tool: bash, action: deny }] }",
                400,
                "permissions.rules",
            ),
            ("idle_timeout: soon", 400, "idle_timeout"),
            ("repos: [/nowhere]", 400, "cannot clone"),
            ("secrets: { PASS: \"hunter2", 400, "line 1"),
            (&"#".repeat(1 << 21), 413, "1 MiB"),
        ] {
            let response = post_manifest(rig, manifest);
            assert_eq!(response.status(), status, "{cause}");
            let text = response.text();
            assert!(text.contains(cause) && !text.contains("hunter2"), "{text}");
        }
        assert_eq!(
            std::fs::read_dir(rig.scratch.path("home/crossdex/workspaces"))
                .unwrap()
                .count(),
            0
        );
        assert_eq!(
            rig.api("POST", "/sessions", &[("content-type", "text/html")], "a")
                .status(),
            415
        );
    });
}
