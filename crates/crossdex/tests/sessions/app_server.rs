//! `crossdex app-server` under clients that were written for Codex's own.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crossdex_testkit::{Process, Value, assert_has, json, programs};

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
#[ignore = "needs real programs"]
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
#[ignore = "needs real programs"]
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

#[test]
#[ignore = "needs real programs"]
fn thread_keeps_its_clients_variables_when_the_host_restarts() {
    let Some(rig) = versions().first().map(Rig::new) else {
        return;
    };
    let _stop = Stop(&rig);
    rig.configure(&[("lab", &rig.model)]);
    let mut command = rig.crossdex(&["app-server"]);
    command
        .env("OF_THE_CLIENT", "lent")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut frames = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value, awaited: &str| -> Value {
        writeln!(
            input,
            "{}",
            json!({ "id": method, "method": method, "params": params })
        )
        .unwrap();
        frames
            .find_map(|line| line.ok().filter(|line| line.contains(awaited)))
            .unwrap()
            .parse()
            .unwrap()
    };
    ask(
        "initialize",
        json!({ "clientInfo": { "name": "test", "version": "1" } }),
        "userAgent",
    );
    let thread =
        ask("thread/start", json!({}), r#""id":"thread/start""#)["result"]["thread"]["id"].take();
    let turn = json!({ "threadId": thread, "input": [{ "type": "text", "text": "ENV" }] });
    for _ in 0..2 {
        ask("turn/start", turn.clone(), "turn/completed");
        assert_has(
            &rig.scratch.read("project/environment"),
            &["OF_THE_CLIENT=lent"],
        );
        rig.scratch.write("project/environment", "");
        rig.run(&["restart"]);
    }
    drop(input);
    server.wait().unwrap();
}
