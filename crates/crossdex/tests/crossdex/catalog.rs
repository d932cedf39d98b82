//! `GET /models`: the provider's listing, the presets, and the user's overrides.

use crossdex_testkit::responses::{image, message, request, with};
use crossdex_testkit::{Fake, Scratch, Value, json};

use crate::{KEY, Server, assert_has, refusal, serve_command, task};

/// Each model's slug, window, whether it takes images, and its efforts.
fn summary(fake: &Fake, arguments: &[&str]) -> Value {
    let scratch = Scratch::default();
    let keys = ["DEEPSEEK_API_KEY", "XAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY));
    let catalog = Server::start(serve_command(&scratch, fake).args(arguments).envs(keys))
        .get("/models", &[])
        .json();
    let summarise = |model: &Value| {
        let efforts: Vec<_> = model["supported_reasoning_levels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|level| level["effort"].as_str().unwrap())
            .collect();
        json!([
            model["slug"],
            model["context_window"],
            model["input_modalities"][1] == "image",
            efforts.join(" ")
        ])
    };
    catalog["models"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|model| model["visibility"] == "list")
        .map(summarise)
        .collect()
}

fn listing(models: Value) -> Fake {
    Fake::saying("fine").listing(models)
}

#[test]
fn facts_come_from_each_style_of_listing() {
    let fake = listing(json!([
        { "id": "router", "context_length": 1000, "architecture": { "input_modalities": ["text"] }, "supported_parameters": ["tools", "reasoning"],
          "reasoning": { "mandatory": false, "supported_efforts": ["max", "low"] } },
        { "id": "groq", "context_window": 2000 },
        { "id": "mistral", "max_context_length": 3000, "capabilities": { "vision": false } },
        { "id": "vllm", "max_model_len": 4000 },
        { "id": "crof", "context_length": "5000", "custom_reasoning": true },
        { "id": "trained-size-only", "meta": { "n_ctx_train": 999_999 } },
        { "id": "text-embedding-3" }, { "id": "toolless", "supported_parameters": ["seed"] }, { "broken": true },
    ]));
    let expected = json!([
        ["router", 1000, false, "none low max"],
        ["groq", 2000, true, ""],
        ["mistral", 3000, false, ""],
        ["vllm", 4000, true, ""],
        ["crof", 5000, true, "none low medium high"],
        ["trained-size-only", 32768, true, ""],
    ]);
    assert_eq!(summary(&fake, &[]), expected);
    let bare_array = Fake::saying("fine").page(
        "/v1/models",
        200,
        json!([{ "id": "together", "context_length": 6000 }]),
    );
    assert_eq!(
        summary(&bare_array, &[]),
        json!([["together", 6000, true, ""]])
    );
}

#[test]
fn servers_own_endpoints_give_the_window_that_counts() {
    let owned_by = |owner| listing(json!([{ "id": "m", "owned_by": owner }]));
    let llama = owned_by("llamacpp").page(
        "/props",
        200,
        json!({ "default_generation_settings": { "n_ctx": 8192 }, "modalities": { "vision": false } }),
    );
    let ollama = (owned_by("library").page(
        "/api/ps",
        200,
        json!({ "models": [{ "name": "m", "context_length": 8192 }] }),
    ))
    .page(
        "/api/show",
        200,
        json!({ "capabilities": ["tools"], "model_info": { "llama.context_length": 131_072 } }),
    );
    let loaded = json!({ "key": "m", "max_context_length": 131_072, "loaded_instances": [{ "config": { "context_length": 8192 } }], "capabilities": { "vision": false } });
    let studio =
        owned_by("organization_owner").page("/api/v1/models", 200, json!({ "models": [loaded] }));
    let litellm = owned_by("").page("/model/info", 200, json!({ "data": [{ "model_name": "m", "model_info": { "max_input_tokens": 8192, "supports_vision": false } }] }));
    let xai = owned_by("").page(
        "/v1/language-models",
        200,
        json!({ "models": [{ "id": "m", "max_prompt_length": 8192, "input_modalities": ["text"] }] }),
    );
    for (fake, arguments) in [
        (llama, &[][..]),
        (ollama, &[]),
        (studio, &[]),
        (litellm, &["--provider", "litellm"]),
        (xai, &["--provider", "xai"]),
    ] {
        assert_eq!(
            summary(&fake, arguments),
            json!([["m", 8192, false, ""]]),
            "{:?}",
            fake.received()
        );
    }
    let gemini = listing(json!([{ "id": "models/gemma-4" }])).page(
        "/models",
        200,
        json!({ "models": [{ "name": "models/gemma-4", "inputTokenLimit": 8192 }] }),
    );
    assert_eq!(
        summary(&gemini, &["--provider", "gemini", "--wire", "chat"]),
        json!([["gemma-4", 8192, true, ""]])
    );
}

#[test]
fn presets_fill_the_gaps_of_a_listing_or_stand_in_for_it() {
    let fake = listing(
        json!([{ "id": "deepseek-flash", "context_window": 5000 }, { "id": "deepseek-v4-pro" }]),
    );
    let pro = json!(["deepseek-v4-pro", 1_000_000, false, "none low high max"]);
    assert_eq!(
        summary(&fake, &["--provider", "deepseek"]),
        json!([pro, ["deepseek-flash", 5000, true, "none low high max"]])
    );
    assert_eq!(
        summary(
            &fake.page("/v1/models", 404, json!({})),
            &["--provider", "deepseek"]
        )[0],
        pro
    );
}

#[test]
fn listed_facts_shape_the_request() {
    let (scratch, fake) = (
        Scratch::default(),
        listing(
            json!([{ "id": "test-model", "input_modalities": ["text"], "reasoning": { "supported_efforts": ["low"] } }]),
        ),
    );
    let server = Server::start(&mut serve_command(&scratch, &fake));
    server.ask(&with(
        request([message("user", json!([image()]))]),
        json!({ "reasoning": { "effort": "xhigh" } }),
    ));
    server.ask(&task());
    let sent = fake.requests().remove(0);
    assert_eq!(
        json!([sent["reasoning_effort"], sent["messages"][0]["content"]]),
        json!([
            "low",
            "[An image was left out: this model takes no images.]"
        ])
    );
    assert_has(
        &server.process.line_with("is unknown"),
        &["32768", "context_window", "test-model"],
    );
    assert_eq!(server.process.stdout().matches("is unknown").count(), 1);
}

#[test]
fn models_file_needs_only_slugs_and_overrides_any_field() {
    let (scratch, fake) = (
        Scratch::default(),
        listing(json!([{ "id": "other" }, { "id": "listed", "context_length": 200_000 }])),
    );
    let file = r#"// mine
        {"models": [
            {"slug": " unlisted ", /* that is all */},
            {"slug": "listed", "supported_reasoning_levels": [{"effort": "High"}], "base_instructions": "Be brief.", "truncation_policy": {"limit": 5}, "new_field": 1, "input_modalities": ["Text", " IMAGE "], "description": "\ud83d\ude80"},
        ],}"#;
    let path = scratch.write(
        "models.jsonc",
        format!("\u{feff}{}", file.replace('\n', "\r\n")),
    );
    let models = Server::start(serve_command(&scratch, &fake).arg("--models").arg(path))
        .get("/models", &[])
        .json()["models"]
        .take();
    assert_eq!(
        json!([
            models[0]["display_name"],
            models[0]["apply_patch_tool_type"],
            models[2]["visibility"]
        ]),
        json!(["unlisted", "freeform", "hide"])
    );
    assert_has(
        models[0]["base_instructions"].as_str().unwrap(),
        &["AGENTS.md", "apply_patch", "sandbox"],
    );
    let fields = [
        "context_window",
        "supported_reasoning_levels",
        "default_reasoning_level",
        "base_instructions",
        "truncation_policy",
        "new_field",
        "input_modalities",
    ];
    assert_eq!(
        json!(fields.map(|field| &models[1][field])),
        json!([200_000, [{ "effort": "high", "description": "high" }], "high", "Be brief.", { "mode": "tokens", "limit": 5 }, 1, ["text", "image"]])
    );
}

#[test]
fn models_file_that_codex_would_discard_is_refused() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    for (file, cause) in [
        ("{\n\"models\": [", "line 2"),
        ("[]", "expected {"),
        (r#"{"models":[{"slug":"a"},{}]}"#, "model 2: `slug`"),
        (r#"{"models":[{"slug":"a"},{"slug":"a"}]}"#, "twice"),
        (
            r#"{"models":[{"slug":"a","apply_patch_tool_type":"function"}]}"#,
            "freeform",
        ),
        (
            r#"{"models":[{"slug":"a","context_window":"128k"}]}"#,
            "`context_window`",
        ),
    ] {
        assert_has(
            &refusal(
                serve_command(&scratch, &fake)
                    .arg("--models")
                    .arg(scratch.write("bad.json", file)),
            ),
            &["bad.json", cause],
        );
    }
}
