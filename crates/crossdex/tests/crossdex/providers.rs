//! Choosing a provider, and reaching it.

use crossdex_gateway::{BaseUrl, Quirk, presets};
use crossdex_testkit::responses::with;
use crossdex_testkit::{Fake, Reply, Scratch, free_port, json};

use crate::{KEY, Server, assert_has, crossdex, refusal, serve_command, task};

#[test]
fn proxy_variables_are_honoured_except_for_loopback() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("direct"));
    let through = |url: &str| {
        Server::start(&mut crossdex(
            &scratch,
            &["serve", "--port", "0", "--base-url", url],
        ))
        .ask(&task())
        .text()
    };
    assert_eq!(
        [
            through(&fake.url()),
            through(&fake.url().replace("127.0.0.1", "localhost"))
        ],
        ["direct"; 2]
    );
    assert_eq!(scratch.outside.received().len(), 0);
    assert_eq!(through("http://provider.test/v1"), "through the proxy");
}

#[test]
fn named_provider_gets_its_preset_and_never_the_generic_key() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    assert_has(
        &refusal(
            serve_command(&scratch, &fake)
                .args(["--provider", "deepseek"])
                .env("API_KEY", "generic"),
        ),
        &["DEEPSEEK_API_KEY"],
    );
    let server = Server::start(
        serve_command(&scratch, &fake)
            .args(["--provider", "DeepSeek"])
            .env("API_KEY", "generic")
            .env("DEEPSEEK_API_KEY", KEY),
    );
    server.ask(&with(
        task(),
        json!({ "model": "deepseek/deepseek-v4-pro", "reasoning": { "effort": "medium" } }),
    ));
    let sent = fake.received().pop().unwrap();
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        json!([
            sent.body["model"],
            sent.body["thinking"]["type"],
            sent.body["reasoning_effort"]
        ]),
        json!(["deepseek-v4-pro", "enabled", "high"])
    );
}

#[test]
fn presets_set_their_own_headers_and_a_query_is_kept() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let url = fake.url() + "/chat/completions?api-version=1";
    for (provider, variable, header, value) in [
        ("azure", "AZURE_API_KEY", "api-key", KEY),
        ("xai", "XAI_API_KEY", "x-grok-conv-id", "thread-1"),
    ] {
        Server::start(
            crossdex(
                &scratch,
                &[
                    "serve",
                    "--port",
                    "0",
                    "--provider",
                    provider,
                    "--base-url",
                    &url,
                    "--wire",
                    "chat",
                ],
            )
            .env(variable, KEY),
        )
        .ask(&task());
        let sent = fake.received().pop().unwrap();
        assert_eq!(
            (&*sent.line, &*sent.headers[header]),
            ("POST /v1/chat/completions?api-version=1", value)
        );
    }
}

#[test]
fn provider_that_is_down_or_redirects_is_named() {
    let moved = |_: &_| Reply::Json {
        status: 307,
        headers: vec![("location", "http://elsewhere.test/v1".into())],
        body: json!({}),
    };
    let (scratch, fake, down) = (
        Scratch::default(),
        Fake::new(moved),
        format!("127.0.0.1:{}", free_port()),
    );
    assert_has(
        Server::start(&mut serve_command(&scratch, &fake))
            .ask(&task())
            .error_message(),
        &["redirects to http://elsewhere.test/v1"],
    );
    let answer = Server::start(&mut crossdex(
        &scratch,
        &[
            "serve",
            "--port",
            "0",
            "--base-url",
            &format!("http://me:{KEY}@{down}/v1"),
        ],
    ))
    .ask(&task());
    assert_eq!(answer.outcome(), "server_error");
    assert!(
        answer
            .error_message()
            .starts_with(&format!("the connection to http://{down}/v1 failed")),
        "{}",
        answer.error_message()
    );
}

#[test]
fn config_chooses_among_providers_however_it_was_saved() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let config = format!(
        "model = ' Lab/big '\n[providers.deepseek]\n[providers.LAB]\nbase_url = ' {} '\nwire = 'chat'\napi_key_env = 'LAB_KEY'\n\
         quirks = ['No_Stream_Options', 'no_parallel_flag']\n[models.'lab/big']\nmax_output_tokens = 7\nquirks = ['-no_parallel_flag']",
        fake.url()
    );
    let path = scratch.write(
        "my.toml",
        format!("\u{feff}{}", config.replace('\n', "\r\n")),
    );
    let server = Server::start(
        crossdex(&scratch, &["serve", "--port", "0", "--config"])
            .arg(path)
            .env("LAB_KEY", format!("{KEY}\n")),
    );
    server.ask(&with(task(), json!({ "model": null })));
    let sent = fake.requests().remove(0);
    assert_eq!(
        json!([
            sent["model"],
            sent["max_tokens"],
            sent["stream_options"],
            sent["parallel_tool_calls"]
        ]),
        json!(["big", 7, null, true])
    );
}

#[test]
fn config_mistake_names_its_line_but_never_a_key() {
    let scratch = Scratch::default();
    for (config, parts) in [
        (
            format!("[providers.lab]\napi_key = '{KEY}'"),
            ["config.toml, line 2", "api_key_env"],
        ),
        (
            format!("[providers.ollama]\napi_key_env = '{KEY}'"),
            ["the name of a variable", "not the key"],
        ),
        (
            "[models.m]\n\nquirks = ['nope']".to_owned(),
            ["line 3", "no_stream_options"],
        ),
        ("[providers.lab]".to_owned(), ["lab has no URL", "base_url"]),
        (
            "[providers.groq]\n[providers.xai]".to_owned(),
            ["GROQ_API_KEY", "XAI_API_KEY"],
        ),
    ] {
        scratch.write("home/crossdex/config.toml", config);
        let line = refusal(&mut crossdex(&scratch, &["serve"]));
        assert_has(&line, &parts);
        assert!(!line.contains(KEY));
    }
}

#[test]
fn manual_lists_every_preset_and_quirk() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/providers.md"
    ))
    .unwrap();
    let presets = presets().iter().map(|(name, preset)| {
        let url = preset
            .base_url
            .as_ref()
            .map_or("your own".to_owned(), |url| {
                format!("`{}`", url.parse::<BaseUrl>().unwrap())
            });
        let keys: Vec<_> = preset
            .key_variables
            .iter()
            .map(|variable| format!("`{variable}`"))
            .collect();
        let keys = if let Some(program) = preset.key_command.first() {
            format!("none: it asks `{program}`")
        } else if keys.is_empty() {
            "none".to_owned()
        } else {
            keys.join(" or ")
                + if preset.key_is_optional {
                    ", if any"
                } else {
                    ""
                }
        };
        format!("| `{name}` | {} | {url} | {keys} |\n", preset.wire.name())
    });
    let quirks = Quirk::all().map(|quirk| {
        let learned = if quirk.is_learned_from_refusals() {
            "yes"
        } else {
            "no"
        };
        format!(
            "| `{}` | {} | {} | {learned} |\n",
            quirk.name(),
            quirk.cure(),
            quirk.evidence()
        )
    });
    let tables = [presets.collect::<String>(), quirks.collect()];
    assert!(
        tables.iter().all(|table| manual.contains(table)),
        "docs/reference/providers.md must hold these rows:\n{}",
        tables.join("\n")
    );
}
