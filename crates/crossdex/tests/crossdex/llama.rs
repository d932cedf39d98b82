//! Real Codex on a real inference server.

use crossdex_testkit::programs::{codexes, llama_server};
use crossdex_testkit::{Process, Scratch, Value, eventually, free_port, http};

use crate::crossdex;

#[test]
fn codex_gets_an_answer_from_llama_server_with_the_window_that_it_runs_with() {
    let (Some((server, model)), Some((_, codex))) = (llama_server(), codexes().into_iter().next()) else { return };
    let (scratch, port) = (Scratch::default(), free_port().to_string());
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
        || http::try_send(&format!("{url}/health"), &[], None).filter(|health| health.status() == 200),
        || llama.stdout(),
    );
    let run = |arguments: &[&str]| {
        Process::run(
            crossdex(&scratch, &["run", "--base-url", &url, "--"]).args(arguments).env("CROSSDEX_CODEX", &codex),
        )
        .succeeded()
    };

    let catalog: Value = serde_json::from_str(&run(&["debug", "models"]).stdout).unwrap();
    assert_eq!(catalog["models"][0]["context_window"], 20480);
    let events = run(&["exec", "--json", "--skip-git-repo-check", "What is the capital of France?"]).stdout;
    let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        events.iter().any(|event| event["item"]["type"] == "agent_message" && event["item"]["text"] != ""),
        "{events:?}"
    );
    assert!(events.last().unwrap()["usage"]["input_tokens"].as_u64().unwrap() > 500, "{events:?}");
}
