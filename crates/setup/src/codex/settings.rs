//! Derives the private home's `config.toml` from the user's own.

use std::path::Path;

use toml::{Table, Value, toml};

pub const PROVIDER: &str = "crossdex";

/// Settings that belong to the user's OpenAI account or model, or that point into their own home.
const LEFT_BEHIND: [&str; 17] = [
    "model",
    "review_model",
    "model_provider",
    "model_providers",
    "model_catalog_json",
    "model_context_window",
    "model_auto_compact_token_limit",
    "model_supports_reasoning_summaries",
    "service_tier",
    "openai_base_url",
    "oss_provider",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
    "cli_auth_credentials_store",
    "sqlite_home",
    "log_dir",
    "profiles",
];
/// Codex resolves these against the folder of the file that sets them.
const PATH_KEYS: [&str; 4] = [
    "model_instructions_file",
    "experimental_compact_prompt_file",
    "config_file",
    "path",
];

/// The part of one of the user's config files that carries over.
pub fn carried_over(mut settings: Table, user_home: &Path) -> Table {
    let selected = settings.remove("profile").and_then(|name| {
        settings
            .get("profiles")?
            .get(name.as_str()?)?
            .as_table()
            .cloned()
    });
    settings.extend(selected.unwrap_or_default());
    settings.retain(|key, _| !LEFT_BEHIND.contains(&key));
    for (key, value) in settings.iter_mut().filter(|(key, _)| {
        PATH_KEYS.contains(&key.as_str()) || *key == "agents" || *key == "skills"
    }) {
        anchor_paths(key, value, user_home);
    }
    settings
}

fn anchor_paths(key: &str, value: &mut Value, user_home: &Path) {
    match value {
        Value::String(path) if PATH_KEYS.contains(&key) && !path.starts_with('~') => {
            *path = user_home.join(&*path).to_string_lossy().into_owned()
        }
        Value::Table(table) => table
            .iter_mut()
            .for_each(|(key, value)| anchor_paths(key, value, user_home)),
        Value::Array(list) => list
            .iter_mut()
            .for_each(|value| anchor_paths(key, value, user_home)),
        _ => {}
    }
}

/// Adds what the user has not set.
pub fn with_defaults(settings: &Table) -> Table {
    let defaults = toml! {
        // Should the launch flags ever be lost, Codex finds this dead end and not OpenAI.
        model_provider = PROVIDER
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false
        features.apps = false
        [model_providers.crossdex]
        name = PROVIDER
        base_url = "http://127.0.0.1:0/v1"
    };
    merge(&Table::new(), settings, &defaults)
}

/// A three-way merge: what Codex saved in `private` stays, unless the user has changed that setting
/// since `base`.
pub fn merge(base: &Table, user: &Table, private: &Table) -> Table {
    let empty = Table::new();
    let merged = user.keys().chain(private.keys()).filter_map(|key| {
        let value = match (base.get(key), user.get(key), private.get(key)) {
            (base, Some(Value::Table(user)), Some(Value::Table(private))) => Value::Table(merge(
                base.and_then(Value::as_table).unwrap_or(&empty),
                user,
                private,
            )),
            (base, user, private) if base == user => private.or(user)?.clone(),
            (_, user, _) => user?.clone(),
        };
        Some((key.clone(), value))
    });
    merged.collect()
}
