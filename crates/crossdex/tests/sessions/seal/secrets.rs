//! crossdex's own secrets reach no model and no log, in watched work too.

use crossdex_testkit::{Process, assert_has, json};

use super::{configure, rig};
use crate::rig::{KEY, TOKEN};

const STORED: &str = "sk-stored-for-later";

#[test]
#[ignore = "needs real programs"]
fn their_files_are_hidden_and_their_values_masked() {
    let Some(mut rig) = rig() else { return };
    let stored = json!({ "other": { "host": "other.test", "key": STORED } });
    let keys = rig
        .scratch
        .write("home/crossdex/keys.json", stored.to_string());
    rig.scratch
        .write("project/copied", format!("{KEY} {TOKEN} {STORED} visible"));
    rig.start();
    let read = format!(
        "RUN cat copied; echo; echo size-$(cat {} | wc -c)",
        keys.display()
    );
    let id = rig.session("watched");
    assert_has(
        &rig.turn("watched", &read),
        &["[secret] [secret] [secret] visible", "size-0"],
    );
    rig.turn("watched", &format!("SAY my key is {KEY}"));
    let checked = rig.post(
        &format!("/sessions/{id}/check"),
        &json!({ "command": "cat copied" }),
    );
    assert_has(&checked.text(), &["[secret] visible"]);

    let mut run = rig.crossdex(&[
        "run",
        "--base-url",
        &rig.model.fake.url(),
        "--api-key-env",
        "LAB_KEY",
    ]);
    Process::run(run.args(["--", "exec", "--skip-git-repo-check", &read])).succeeded();
    assert_has(
        &rig.model.last_request().to_string(),
        &["[secret] [secret] [secret] visible", "size-0"],
    );

    let request = json!({ "model": "alpha", "messages": [{ "role": "user", "content": format!("SAY {KEY}") }], "stream": true });
    let answer = rig.api_as(
        TOKEN,
        "POST",
        "/v1/chat/completions",
        &[],
        request.to_string(),
    );
    assert_eq!(answer.header("x-crossdex-changed"), Some("[secret]"));

    configure(&rig, "[sandbox]\nhide_keys = false");
    rig.session("shown");
    assert_has(
        &rig.turn("shown", &format!("RUN cat {}", keys.display())),
        &["\"key\":\"[secret]\""],
    );

    let exports =
        ["watched", "shown"].map(|name| rig.sessions(&["export", name, "--format", "jsonl"]));
    let seen = json!([
        rig.model.fake.requests(),
        exports,
        rig.host.as_ref().unwrap().stdout()
    ])
    .to_string();
    for secret in [KEY, TOKEN, STORED] {
        assert!(!seen.contains(secret), "{secret}");
    }
}
