//! Real ACP agents, set up to need nothing but the scripted model.

use crossdex_testkit::{Value, json, programs};

use crate::rig::{Codex, Rig};

fn with_agent(codex: &Codex, name: &str, command: Value, environment: impl FnOnce(&Rig) -> Value) -> Rig {
    let mut rig = Rig::new(codex);
    let mut environment = environment(&rig);
    (environment["NO_PROXY"], environment["npm_config_offline"]) = (json!("127.0.0.1"), json!("true"));
    let variables = environment.as_object().unwrap().iter().map(|(name, value)| format!("{name} = {value}\n"));
    let config =
        format!("[agents.{name}]\ncommand = {command}\n[agents.{name}.env]\n{}", variables.collect::<String>());
    rig.scratch.write("home/crossdex/config.toml", config);
    rig.scratch.write("project/made.txt", "first line\nold line\n");
    rig.scratch.write("project/count.sh", "echo ran-42\nexit 3\n");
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
        let own =
            [("OPENCODE_PURE".to_owned(), "1".to_owned()), ("OPENCODE_CONFIG_CONTENT".to_owned(), config.to_string())];
        off.into_iter().chain(own).collect()
    };
    Some(with_agent(codex, "opencode", json!([programs::opencode()?, "acp"]), environment))
}

pub fn gemini(codex: &Codex) -> Option<Rig> {
    let environment = |rig: &Rig| {
        let settings = json!({
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false }, "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false }, "tools": { "useRipgrep": false }, "model": { "name": "gemini-2.5-flash" },
            "security": { "auth": { "selectedType": "gemini-api-key" } },
        });
        rig.scratch.write("home/.gemini/settings.json", settings.to_string());
        json!({
            "GEMINI_API_KEY": "test", "GOOGLE_GEMINI_BASE_URL": format!("http://127.0.0.1:{}", rig.model.fake.port),
            "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true", "METADATA_SERVER_DETECTION": "none",
        })
    };
    Some(with_agent(codex, "gemini", json!([programs::gemini()?, "--acp"]), environment))
}
