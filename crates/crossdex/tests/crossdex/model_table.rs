//! Facts about models whose provider lists only their ids.

use crossdex_testkit::{Fake, Process, Scratch, Value, json};

use crate::{KEY, Server, assert_has, crossdex, refusal};

fn entry(scratch: &Scratch, provider: &str, model: &str) -> Value {
    let fake = Fake::saying("fine").listing(json!([{ "id": model }]));
    let arguments = [
        "serve",
        "--port",
        "0",
        "--provider",
        provider,
        "--model",
        model,
        "--api-key-env",
        "KEY",
        "--base-url",
        &fake.url(),
    ];
    let server = Server::start(crossdex(scratch, &arguments).env("KEY", KEY));
    server.get("/v1/models", &[]).json()["models"][0].take()
}

#[test]
fn built_in_table_knows_windows_and_efforts() {
    let scratch = Scratch::default();
    for (provider, model, least) in [
        ("cerebras", "gpt-oss-120b", 131_072),
        ("azure", "gpt-5.5", 272_000),
        ("zai", "glm-5.2", 1_000_000),
        ("bedrock", "global.anthropic.claude-sonnet-5", 1_000_000),
    ] {
        assert!(
            entry(&scratch, provider, model)["context_window"]
                .as_u64()
                .unwrap()
                >= least,
            "{model}"
        );
    }
    assert_has(
        &entry(&scratch, "openai", "gpt-5.5")["supported_reasoning_levels"].to_string(),
        &["none", "xhigh"],
    );
    // A local server may have loaded it with any window.
    assert_eq!(
        entry(&scratch, "vllm", "gpt-oss-120b")["context_window"],
        32_768
    );
    assert_eq!(scratch.outside.received().len(), 0);
}

#[test]
fn table_is_updated_on_request_and_a_bad_source_changes_nothing() {
    let scratch = Scratch::default();
    let list = json!({ "groq/brand-new": { "litellm_provider": "groq", "mode": "chat", "max_input_tokens": 77_000 } });
    let source = Fake::saying("").page("/v1/list.json", 200, list);
    let update = |page| {
        crossdex(
            &scratch,
            &["models", "--update", &format!("{}/{page}", source.url())],
        )
    };
    Process::run(&mut update("list.json")).succeeded();
    assert_has(&refusal(&mut update("models")), &["stays as it was"]);
    assert_eq!(
        entry(&scratch, "groq", "brand-new")["context_window"],
        77_000
    );
}
