//! The official SDKs of Anthropic, OpenAI and Google, each on every provider wire.

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::programs::python;
use crossdex_testkit::responses::PNG_BASE64;
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, assert_has, eventually, json};

use crate::{Server, crossdex, serve_command};

const THOUGHT: &str = "I should look.";

#[test]
#[ignore = "needs real programs"]
fn each_sdk_runs_a_tool_loop_with_reasoning_and_an_image() {
    let Some(python) = python() else { return };
    for wire in Wire::ALL {
        let script = move |body: &Value| {
            let says = match body.to_string() {
                body if body.contains("OVERFLOW") => {
                    return Reply::refusal(
                        400,
                        "This model's maximum context length is 100 tokens",
                    );
                }
                body if body.contains("it is blue") => Says {
                    text: "The sky is blue. END more".to_owned(),
                    ..Says::default()
                },
                _ => Says {
                    thought: THOUGHT,
                    text: "One moment.".to_owned(),
                    calls: vec![("look".to_owned(), json!({ "at": "sky" }))],
                },
            };
            Reply::Stream(wire.stream(&says))
        };
        let (scratch, fake) = (Scratch::default(), Fake::new(script));
        let server = Server::start(
            serve_command(&scratch, &fake)
                .args(["--wire", &wire.name()])
                .env("CROSSDEX_TOKEN", "the-token"),
        );
        let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crossdex/with_sdks.py");
        Process::run(
            scratch
                .command(&python)
                .args([client, &server.url, PNG_BASE64])
                .env("NO_PROXY", "127.0.0.1"),
        )
        .succeeded();

        let second_steps: Vec<_> = fake
            .requests()
            .iter()
            .map(Value::to_string)
            .filter(|body| body.contains("it is blue"))
            // Google's SDK writes the other base64 alphabet, which is carried to Gemini as it is.
            .map(|body| body.replace('-', "+").replace('_', "/"))
            .collect();
        assert_eq!(second_steps.len(), 6);
        let returned = if wire == Wire::Chat {
            THOUGHT.to_owned()
        } else {
            wire.signature(THOUGHT)
        };
        second_steps
            .iter()
            .for_each(|body| assert_has(body, &[&returned, PNG_BASE64, "Be brief"]));
        let usage = || {
            Process::run(&mut crossdex(&scratch, &["usage", "--json"]))
                .succeeded()
                .stdout
        };
        eventually(
            || {
                usage()
                    .contains(r#""requests":15,"failed":3"#)
                    .then_some(())
            },
            usage,
        );
    }
}

/// The types are read from the installed SDKs, so a member that they gain is tried with no change here.
#[test]
#[ignore = "needs real programs"]
fn each_member_of_the_sdks_types_arrives_or_is_refused_by_name_or_declared() {
    let Some(python) = python() else { return };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crossdex/members/run.py");
    let (seed, mixed_requests, depth) = ("1", "60", "top");
    let scratch = Scratch::default();
    let output = scratch
        .command(&python)
        .args(["-B", script, env!("CARGO_BIN_EXE_crossdex")])
        .args([seed, mixed_requests, depth])
        .output()
        .unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}
