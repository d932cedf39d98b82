//! Real ACP agents, set up to need nothing but the scripted model.

use crossdex_testkit::chat::messages;
use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::{Fake, Reply, Value, json, programs};

use crate::rig::{Codex, Rig};

pub fn with_agent(
    codex: &Codex,
    name: &str,
    command: Value,
    environment: impl FnOnce(&Rig) -> Value,
) -> Rig {
    let mut rig = Rig::new(codex);
    let mut environment = environment(&rig);
    (environment["NO_PROXY"], environment["npm_config_offline"]) =
        (json!("127.0.0.1"), json!("true"));
    let variables = environment
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("{name} = {value}\n"));
    let config = format!(
        "[agents.{name}]\ncommand = {command}\n[agents.{name}.env]\n{}",
        variables.collect::<String>()
    );
    rig.scratch.write("home/crossdex/config.toml", config);
    rig.scratch
        .write("project/made.txt", "first line\nold line\n");
    rig.scratch
        .write("project/count.sh", "echo ran-42\nexit 3\n");
    rig.start();
    rig
}

pub fn opencode(codex: &Codex) -> Option<Rig> {
    let environment = |rig: &Rig| {
        let model = json!({ "tool_call": true, "reasoning": true, "modalities": { "input": ["text", "image"], "output": ["text"] }, "limit": { "context": 128_000, "output": 4096 } });
        let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": rig.model.fake.url(), "apiKey": "test" }, "models": { "alpha": model, "beta": model } });
        let config = json!({
            "model": "mock/alpha", "small_model": "mock/alpha", "enabled_providers": ["mock"], "provider": { "mock": provider },
            "share": "disabled", "snapshot": false, "lsp": false, "formatter": false, "permission": { "bash": "ask", "edit": "ask" },
        });
        let off = [
            "AUTOUPDATE",
            "MODELS_FETCH",
            "DEFAULT_PLUGINS",
            "LSP_DOWNLOAD",
            "CLAUDE_CODE",
            "EXTERNAL_SKILLS",
            "PROJECT_CONFIG",
        ];
        let off = off.map(|feature| (format!("OPENCODE_DISABLE_{feature}"), "1".to_owned()));
        let own = [
            ("OPENCODE_PURE".to_owned(), "1".to_owned()),
            ("OPENCODE_CONFIG_CONTENT".to_owned(), config.to_string()),
        ];
        off.into_iter().chain(own).collect()
    };
    Some(with_agent(
        codex,
        "opencode",
        json!([programs::opencode()?, "acp"]),
        environment,
    ))
}

pub fn gemini(codex: &Codex) -> Option<Rig> {
    let environment = |rig: &Rig| {
        let settings = json!({
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false }, "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false }, "tools": { "useRipgrep": false }, "model": { "name": "gemini-2.5-flash" },
            "security": { "auth": { "selectedType": "gemini-api-key" } },
        });
        rig.scratch
            .write("home/.gemini/settings.json", settings.to_string());
        json!({
            "GEMINI_API_KEY": "test", "GOOGLE_GEMINI_BASE_URL": format!("http://127.0.0.1:{}", rig.model.fake.port),
            "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "METADATA_SERVER_DETECTION": "none",
        })
    };
    Some(with_agent(
        codex,
        "gemini",
        json!([programs::gemini()?, "--acp"]),
        environment,
    ))
}

/// A model for agents whose tools a test names itself. A message `STEPS [[tool, arguments], …]` has
/// it call each in turn, or say it if it is text.
fn stepping(wire: Wire) -> Fake {
    let script = move |body: &Value| {
        let (mut steps, mut done) = (json!([]), 0);
        for message in messages(body) {
            let texts = message["content"]
                .as_array()
                .map_or(vec![&message["content"]], |parts| {
                    parts.iter().map(|part| &part["text"]).collect()
                });
            let order = texts
                .into_iter()
                .find_map(|text| text.as_str()?.strip_prefix("STEPS ")?.lines().next());
            if let Some(order) = order.filter(|_| message["role"] == "user") {
                (steps, done) = (serde_json::from_str(order).unwrap(), 0);
            } else if message["role"] == "assistant" {
                done += 1;
            }
        }
        let says = match &steps[done] {
            _ if body["tools"].as_array().is_none_or(Vec::is_empty) => Says {
                text: r#"{"title":"A made-up title"}"#.to_owned(),
                ..Says::default()
            },
            Value::Array(call) => Says {
                calls: vec![(call[0].as_str().unwrap().to_owned(), call[1].clone())],
                ..Says::default()
            },
            words => Says {
                text: words.as_str().unwrap_or("work is done").to_owned(),
                ..Says::default()
            },
        };
        Reply::Stream(if wire == Wire::Anthropic {
            for_claude(&says)
        } else {
            wire.stream(&says)
        })
    };
    // The fake's rules are for the gateway's requests, and these agents write their own.
    Fake::new(script).taking_anything()
}

/// Anthropic's own SDK wants the names and ids that the gateway does without.
fn for_claude(says: &Says) -> String {
    let id = format!("id{}", fastrand::u64(..));
    let (block, delta, reason) = match says.calls.first() {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": says.text }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 100, "output_tokens": 20 });
    let message = json!({ "id": id, "type": "message", "role": "assistant", "model": "claude", "content": [], "usage": usage });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    events
        .iter()
        .map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap()
            )
        })
        .collect()
}

pub fn claude(codex: &Codex) -> Option<Rig> {
    let model = stepping(Wire::Anthropic);
    let environment = json!({
    "ANTHROPIC_BASE_URL": format!("http://127.0.0.1:{}", model.port), "ANTHROPIC_API_KEY": "test", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    });
    let mut rig = with_agent(codex, "claude", json!(programs::claude()?), |_| environment);
    rig.model.fake = model;
    Some(rig)
}

pub fn qwen(codex: &Codex) -> Option<Rig> {
    let (model, [node, script]) = (stepping(Wire::Chat), programs::qwen()?);
    let environment = |rig: &Rig| {
        let settings = json!({ "privacy": { "usageStatisticsEnabled": false }, "general": { "enableAutoUpdate": false } });
        rig.scratch
            .write("home/.qwen/settings.json", settings.to_string());
        json!({ "OPENAI_BASE_URL": model.url(), "OPENAI_API_KEY": "test", "OPENAI_MODEL": "alpha" })
    };
    let mut rig = with_agent(codex, "qwen", json!([node, script, "--acp"]), environment);
    rig.model.fake = model;
    Some(rig)
}
