//! Real Codex on each wire, across a switch between any two, and over the WebSocket.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::responses::{request, user, with};
use crossdex_testkit::{Fake, Link, Process, Reply, RpcClient, Scratch, Value, assert_has, json};

use crate::{Server, crossdex, serve_command};

const EXEC: [&str; 8] = [
    "exec",
    "-c",
    "sandbox_workspace_write.exclude_slash_tmp=true",
    "--skip-git-repo-check",
    "-s",
    "workspace-write",
    "-c",
    "approval_policy=\"never\"",
];

/// Reads a file, patches it and runs it. It is out of money for the steps that are not `its`.
fn worker(wire: Wire, step: &Arc<AtomicUsize>, its: std::ops::Range<usize>) -> Fake {
    let step = step.clone();
    let script = move |body: &Value| {
        let patch = "*** Begin Patch\n*** Update File: a.sh\n@@\n-echo old-$((6*7))\n+echo new-$((6*7))\n*** End Patch";
        let call = match step.load(Ordering::Relaxed) {
            other if !its.contains(&other) => return Reply::refusal(402, "Insufficient Balance"),
            0 => Some(("exec_command", json!({ "cmd": "cat a.sh" }))),
            1 => Some(("apply_patch", json!({ "input": patch }))),
            2 => Some(("exec_command", json!({ "cmd": "sh a.sh" }))),
            _ => None,
        };
        step.fetch_add(1, Ordering::Relaxed);
        let text = if call.is_none() {
            format!("saw the result: {}", body.to_string().contains("new-42"))
        } else {
            String::new()
        };
        let calls = call
            .map(|(name, arguments)| (name.to_owned(), arguments))
            .into_iter()
            .collect();
        Reply::Stream(wire.stream(&Says {
            thought: "I think.",
            text,
            calls,
        }))
    };
    Fake::new(script)
        .listing(json!([{ "id": "m", "context_length": 200_000, "reasoning": { "supported_efforts": ["high"] } }]))
}

fn project() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("project/a.sh", "echo old-$((6*7))\n");
    scratch
}

/// The first provider fails in the middle of the tool loop, and the second takes over.
fn work(codex: &Path, from: Wire, to: Wire) {
    let (scratch, step) = (project(), Arc::default());
    let switch = if from == to { 4 } else { 2 };
    let fakes = [worker(from, &step, 0..switch), worker(to, &step, switch..4)];
    let table = |name, wire: Wire, fake: &Fake| {
        format!(
            "[providers.{name}]\nbase_url = '{}'\nwire = '{}'\n",
            fake.url(),
            wire.name()
        )
    };
    let config = format!(
        "model = 'one/m'\n{}{}[models.'one/m']\nfallback = ['two/m']",
        table("one", from, &fakes[0]),
        table("two", to, &fakes[1])
    );
    scratch.write("home/crossdex/config.toml", config);
    let finished = Process::run(
        crossdex(&scratch, &["run", "--"])
            .args(EXEC)
            .arg("go")
            .env("CROSSDEX_CODEX", codex),
    )
    .succeeded();
    assert_eq!(
        finished.stdout, "saw the result: true\n",
        "{from:?} to {to:?}"
    );
    assert_eq!(
        finished
            .stderr
            .matches("two/m answers in place of one/m")
            .count(),
        usize::from(from != to),
        "{}",
        finished.stderr
    );
    let last = fakes
        .iter()
        .flat_map(Fake::requests)
        .last()
        .unwrap()
        .to_string();
    assert!(
        !last.contains("[crossdex]")
            && (to == Wire::Chat || last.contains(&to.signature("I think."))),
        "{last}"
    );
}

#[test]
#[ignore = "needs real programs"]
fn codex_works_on_each_wire_and_across_every_switch() {
    for (_, codex) in codexes() {
        Wire::ALL
            .into_iter()
            .for_each(|from| Wire::ALL.into_iter().for_each(|to| work(&codex, from, to)));
    }
}

fn plain_codex(
    scratch: &Scratch,
    codex: &Path,
    provider: &str,
    url: &str,
    arguments: &[&str],
) -> String {
    let config = format!(
        "model = 'm'\nmodel_provider = 'gw'\n[model_providers.gw]\n{provider}\nbase_url = '{url}/v1'\nauth = {{ command = 'echo', args = ['x'] }}"
    );
    scratch.write("home/.codex/config.toml", config);
    Process::run(
        scratch
            .command(codex)
            .args(EXEC)
            .args(arguments)
            .env("NO_PROXY", "127.0.0.1"),
    )
    .succeeded()
    .stdout
}

#[test]
#[ignore = "needs real programs"]
fn codex_runs_a_tool_loop_over_the_websocket() {
    for (_, codex) in codexes() {
        let scratch = project();
        let fake = worker(Wire::Anthropic, &Arc::default(), 0..9);
        let server = Server::start(serve_command(&scratch, &fake).args(["--wire", "anthropic"]));
        let link = Link::to(server.url.rsplit(':').next().unwrap().parse().unwrap());
        let url = format!("http://127.0.0.1:{}", link.port);
        for arguments in [&["go"][..], &["resume", "--last", "again"]] {
            assert_eq!(
                plain_codex(
                    &scratch,
                    &codex,
                    "name = 'gw'\nsupports_websockets = true",
                    &url,
                    arguments
                ),
                "saw the result: true\n"
            );
        }
        let frames: Vec<_> = link
            .conversations()
            .into_iter()
            .flat_map(|all| all.from_client)
            .collect();
        assert_eq!(
            frames
                .iter()
                .filter(|frame| frame["generate"] != false)
                .count(),
            fake.requests().len()
        );
        assert!(
            frames[0]["generate"] == false
                && frames[3]["previous_response_id"].is_string()
                && frames[3]["input"].as_array().unwrap().len() == 1
        );
    }
}

#[test]
fn websocket_state_belongs_to_its_connection() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let [mut one, mut other] = [(); 2].map(|()| {
        RpcClient::connect_to(
            server.url.rsplit(':').next().unwrap().parse().unwrap(),
            "/v1/responses",
            "x",
        )
        .unwrap()
    });
    let frame = |text, previous: &Value| {
        with(
            request([user(text)]),
            json!({ "type": "response.create", "previous_response_id": previous }),
        )
    };
    let is_last = |event: &Value| event["type"] == "response.completed" || event["type"] == "error";
    one.send(frame("first", &Value::Null));
    let id = one.until(is_last)["response"]["id"].take();
    other.send(frame("stolen", &id));
    assert_eq!(
        other.until(is_last)["error"]["code"],
        "previous_response_not_found"
    );
    one.send("{");
    assert_eq!(one.until(is_last)["status"], 400);
    one.send(frame("second", &id));
    one.until(is_last);
    assert_has(
        &fake.requests()[1].to_string(),
        &["first", "fine", "second"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn codex_compacts_remotely() {
    for (_, codex) in codexes() {
        let setting = "model_verbosity=\"low\"";
        let reply = |body: &Value| {
            let text = if body["tools"].is_null() {
                "the gist"
            } else {
                "an answer"
            };
            Reply::Stream(Wire::Gemini.stream(&Says {
                thought: "",
                text: text.to_owned(),
                calls: Vec::new(),
            }))
        };
        let (scratch, fake) = (
            Scratch::default(),
            Fake::new(reply).listing(json!([{ "id": "m" }])),
        );
        let server = Server::start(serve_command(&scratch, &fake).args(["--wire", "gemini"]));
        let run = |more: &[&str]| {
            plain_codex(
                &scratch,
                &codex,
                "name = 'Azure'",
                &server.url,
                &[&["-c", setting], more].concat(),
            )
        };
        run(&["first"]);
        run(&[
            "-c",
            "model_auto_compact_token_limit=50",
            "resume",
            "--last",
            "second",
        ]);
        let last = fake.requests().pop().unwrap().to_string();
        assert!(
            last.contains("summary of the conversation so far]\\nthe gist")
                && !last.contains("an answer\""),
            "{setting}: {last}"
        );
    }
}
