//! Real Codex on a real inference server.

use crossdex_testkit::programs::{codexes, llama_server, python};
use crossdex_testkit::{Process, Scratch, Value, eventually, free_port, http};

use crate::{Server, crossdex};

/// The server and its base URL.
fn start_llama(scratch: &Scratch) -> Option<(Process, String)> {
    let ((server, model), port) = (llama_server()?, free_port().to_string());
    // The model is too small to call tools sensibly, or to know when to stop.
    let grammar = r#"root ::= [A-Za-z ]{3,40} ".""#;
    let options = [
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "--ctx-size",
        "20480",
        "--parallel",
        "1",
        "--temp",
        "0",
        "--grammar",
        grammar,
        "--model",
    ];
    let llama = Process::spawn(scratch.command(server).args(options).arg(model));
    let url = format!("http://127.0.0.1:{port}/v1");
    eventually(
        || {
            http::try_send(&format!("{url}/health"), &[], None)
                .filter(|health| health.status() == 200)
        },
        || llama.stdout(),
    );
    Some((llama, url))
}

#[test]
#[ignore = "needs real programs"]
fn openais_sdk_gets_whole_and_streamed_replies_on_each_wire_that_llama_server_has() {
    let scratch = Scratch::default();
    let (Some(python), Some((_llama, url))) = (python(), start_llama(&scratch)) else {
        return;
    };
    for wire in ["chat", "anthropic", "responses"] {
        let server = Server::start(&mut crossdex(
            &scratch,
            &["serve", "--port", "0", "--base-url", &url, "--wire", wire],
        ));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crossdex/with_openai.py");
        Process::run(
            scratch
                .command(&python)
                .args([script, &server.url])
                .env("NO_PROXY", "127.0.0.1"),
        )
        .succeeded();
    }
}

#[test]
#[ignore = "needs real programs"]
fn codex_gets_an_answer_from_llama_server_with_the_window_that_it_runs_with() {
    let scratch = Scratch::default();
    let (Some((_llama, url)), Some((_, codex))) =
        (start_llama(&scratch), codexes().into_iter().next())
    else {
        return;
    };
    // With no config, so that the server has to be found.
    let run = |arguments: &[&str]| {
        Process::run(
            crossdex(&scratch, &["run", "--"])
                .env("CROSSDEX_LOCAL_SERVERS", format!("llamacpp={url}"))
                .args(arguments)
                .env("CROSSDEX_CODEX", &codex),
        )
        .succeeded()
    };

    let catalog: Value = serde_json::from_str(&run(&["debug", "models"]).stdout).unwrap();
    assert_eq!(catalog["models"][0]["context_window"], 20480);
    let events = run(&[
        "exec",
        "--json",
        "--skip-git-repo-check",
        "What is the capital of France?",
    ])
    .stdout;
    let events: Vec<Value> = events
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        events
            .iter()
            .any(|event| event["item"]["type"] == "agent_message" && event["item"]["text"] != ""),
        "{events:?}"
    );
    assert!(
        events.last().unwrap()["usage"]["input_tokens"]
            .as_u64()
            .unwrap()
            > 500,
        "{events:?}"
    );
}
