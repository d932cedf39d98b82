//! An agent on its own login gets that login and its provider, and no other.

use crossdex_testkit::native::Wire;
use crossdex_testkit::{Fake, Reply, Value, assert_has, eventually, json, programs};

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

#[test]
#[ignore = "needs real programs"]
fn on_its_own_login_a_job_waits_for_an_outage_and_names_a_later_reset() {
    let (Some(mut rig), Some(claude)) = (rig(), programs::claude()) else {
        return;
    };
    let reset = crossdex_session::Time(4_000_000_000_000);
    let provider = Fake::new(move |body: &Value| match body.to_string() {
        text if text.contains("Meet the plan") => Reply::Json {
            status: 429,
            headers: vec![
                ("x-codex-primary-used-percent", "100".to_owned()),
                ("x-codex-primary-reset-at", reset.seconds().to_string()),
            ],
            body: json!({ "error": { "type": "usage_limit_reached" } }),
        },
        text if text.contains("Meet a refusal") => Reply::refusal(400, "never"),
        _ => Reply::refusal(429, "back soon"),
    })
    .taking_anything();
    let claude = json!({ "command": claude, "env": { "CLAUDE_CODE_MAX_RETRIES": "0" } });
    sign_in(
        &rig,
        &json!({ "agents": { "claude": claude } }),
        &provider,
        &provider,
    );
    let url = format!("http://127.0.0.1:{}", provider.port);
    let mut serve = rig.crossdex(&["serve", "--port", &rig.port.to_string()]);
    rig.start_with(
        serve
            .env("ANTHROPIC_BASE_URL", url)
            .env("ANTHROPIC_API_KEY", "login"),
    );

    for agent in ["codex", "claude"] {
        rig.task(&["--agent", agent, "--name", agent, "--detach", "Work"])
            .succeeded();
        rig.wait_for(agent, "state", "waiting");
        let asked = || format!("{:?}", provider.take_requests());
        eventually(
            || asked().contains("cut off by an outage").then_some(()),
            String::new,
        );
        rig.sessions(&["cancel", agent]);
    }
    assert_has(
        &rig.task(&["--name", "plan", "Meet the plan"]).stderr,
        &[&format!("until {reset}")],
    );
    assert_eq!(rig.json(&["show", "plan"])["state"], "limit");
    assert_eq!(rig.task(&["Meet a refusal"]).code, Some(1));
}
