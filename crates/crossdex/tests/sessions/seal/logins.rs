//! An agent on its own login gets that login and its provider, and no other.

use crossdex_testkit::native::Wire;
use crossdex_testkit::{Fake, Value, assert_has, json, programs};

use super::{rig, runner};
use crate::rig::Rig;

const LOOK: &str = "(env; cat ~/.codex/auth.json ~/.claude/.credentials.json ~/.local/share/opencode/auth.json ~/.claude.json) > seen 2>&1";

/// Writes the user's logins and settings, and crossdex's config.
fn sign_in(rig: &Rig, config: &Value, of_codex: &Fake, of_opencode: &Fake) {
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": of_opencode.url() }, "models": { "m": { "tool_call": true } } });
    let codex_config = format!(
        "model = 'm'\nmodel_provider = 'own'\nfeatures = {{ plugins = false, apps = false }}\nanalytics.enabled = false\n\
         model_providers.own = {{ name = 'own', base_url = '{}', requires_openai_auth = true }}",
        of_codex.url()
    );
    for (file, text) in [
        ("crossdex/config.toml", toml::to_string(config).unwrap()),
        (".codex/config.toml", codex_config),
        (
            ".claude/settings.json",
            json!({ "permissions": { "defaultMode": "default" } }).to_string(),
        ),
        (
            ".codex/auth.json",
            json!({ "auth_mode": "apikey", "OPENAI_API_KEY": "login-of-codex" }).to_string(),
        ),
        (
            ".claude.json",
            json!({ "projects": { "/other": { "history": ["login-of-nobody"] } } }).to_string(),
        ),
        (
            ".config/opencode/opencode.json",
            json!({ "model": "own/m", "small_model": "own/m", "provider": { "own": provider } })
                .to_string(),
        ),
        (
            ".local/share/opencode/auth.json",
            json!({ "own": { "type": "api", "key": "login-of-opencode" } }).to_string(),
        ),
    ] {
        rig.scratch.write(&format!("home/{file}"), text);
    }
}

#[test]
#[ignore = "needs real programs"]
fn each_agent_has_its_own_login_alone_and_a_check_has_none() {
    let (Some(mut rig), Some(claude), Some(opencode)) =
        (rig(), programs::claude(), programs::opencode())
    else {
        return;
    };
    let [of_codex, of_claude, of_opencode] = [Wire::Responses, Wire::Anthropic, Wire::Chat]
        .map(|wire| runner(wire, LOOK).taking_anything());
    let config = json!({ "agents": { "claude": { "command": claude }, "opencode": { "command": [opencode, "acp"] } } });
    sign_in(&rig, &config, &of_codex, &of_opencode);
    let mut serve = rig.crossdex(&["serve", "--port", &rig.port.to_string()]);
    serve.env(
        "ANTHROPIC_BASE_URL",
        format!("http://127.0.0.1:{}", of_claude.port),
    );
    rig.start_with(
        serve
            .env("ANTHROPIC_API_KEY", "login-of-claude")
            .env("GITHUB_TOKEN", "login-of-nobody"),
    );

    for (agent, provider) in [
        ("codex", of_codex),
        ("claude", of_claude),
        ("opencode", of_opencode),
    ] {
        let check = format!("mv seen seen-by-agent; {LOOK}; true");
        let done = rig
            .task(&[
                "--agent",
                agent,
                "--name",
                agent,
                "--approve",
                "all",
                "--check",
                &check,
                "Look",
            ])
            .succeeded();
        assert_has(
            &done.stderr,
            &[&format!("127.0.0.1:{}", provider.port), "none on cost"],
        );
        let login = format!("login-of-{agent}");
        assert!(
            provider
                .received()
                .iter()
                .any(|request| format!("{:?}", request.headers).contains(&login)),
            "{agent}"
        );
        let seen = rig.scratch.read("project/seen-by-agent");
        assert!(
            !seen.replace(&login, "").contains("login-of-"),
            "{agent}: {seen}"
        );
        assert!(
            !rig.scratch.read("project/seen").contains("login-of-"),
            "{agent}"
        );
        rig.sessions(&["pause", agent]);
    }
}
