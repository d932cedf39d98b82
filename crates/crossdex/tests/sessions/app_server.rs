//! `crossdex app-server` under clients that were written for Codex's own.

use crossdex_testkit::{Process, assert_has, programs};

use crate::rig::{Rig, Stop, TOKEN, versions};

fn run_client(rig: &Rig, script: &str, arguments: &[&std::path::Path]) -> Option<String> {
    rig.configure(&[("lab", &rig.model)]);
    let mut client = rig.scratch.command(programs::python()?);
    client
        .arg(format!(
            "{}/tests/sessions/{script}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .args(arguments);
    client
        .env("CODEX_PATH", &rig.program)
        .env("CROSSDEX_CODEX", &rig.agent.path)
        .env("CROSSDEX_TOKEN", TOKEN)
        .env("OF_THE_CLIENT", "lent");
    Some(Process::run(&mut client).succeeded().stdout)
}

#[test]
fn python_sdk_starts_the_host_and_gets_durable_and_ephemeral_threads() {
    for rig in versions().iter().map(Rig::new) {
        let _stop = Stop(&rig);
        let Some(said) = run_client(&rig, "with_codex_sdk.py", &[]) else {
            return;
        };
        assert_has(
            &said,
            &["beta remembers ENV+again.", "beta remembers aside."],
        );
        assert_has(
            &rig.scratch.read("project/environment"),
            &["OF_THE_CLIENT=lent"],
        );
        assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), 1);
        assert_has(&rig.run(&["usage", "--by", "model"]), &["beta"]);
        assert_has(
            &rig.refused(&["show", said.lines().last().unwrap()]),
            &["no session"],
        );
    }
}

#[test]
fn codex_acp_runs_a_turn_that_edits() {
    let Some((rig, adapter)) = versions().first().map(Rig::new).zip(programs::codex_acp()) else {
        return;
    };
    let _stop = Stop(&rig);
    let Some(said) = run_client(&rig, "with_codex_acp.py", &[&adapter]) else {
        return;
    };
    assert_has(&said, &["work is done", "end_turn"]);
    assert_eq!(rig.scratch.read("project/made.txt"), "patched line\n");
}
