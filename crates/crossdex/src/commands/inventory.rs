//! `crossdex providers` and `crossdex models`: what is available, and where each fact came from.

use super::first_run;
use crossdex_setup::codex::login;
use crossdex_setup::providers::{ProviderArguments, discovery, stored_keys};
use std::process::ExitCode;

use anyhow::Result;
use crossdex_gateway::{CatalogModel, Facts, Gateway, presets};
use crossdex_setup::config::Config;
use crossdex_setup::providers::{self, Wanted, preflight, selection};
use crossdex_setup::variables::variable;
use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::cli::{ListArguments, ModelsArguments};
use crate::output::{print, print_json, table};

/// In the place of a source, for what Ollama tells only of a loaded model.
const NOT_LOADED: &str = "not loaded";

/// A value with its source.
fn fact(value: impl serde::Serialize, source: &str) -> Value {
    json!({ "value": value, "source": source })
}

fn show(rows: Vec<Value>, columns: &[&str], as_json: bool) -> Result<ExitCode> {
    fn words(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(list) if !list.is_empty() => {
                list.iter().map(words).collect::<Vec<_>>().join(" ")
            }
            Value::Object(_) => format!("{} ({})", words(&value["value"]), words(&value["source"])),
            Value::Null | Value::Array(_) => "-".to_owned(),
            other => other.to_string(),
        }
    }
    let headings: Vec<_> = columns
        .iter()
        .map(|column| column.to_uppercase().replace('_', " "))
        .collect();
    let cells = rows
        .iter()
        .map(|row| columns.iter().map(|column| words(&row[column])).collect());
    if as_json {
        print_json(&rows)
    } else {
        print(&table(
            &headings.iter().map(String::as_str).collect::<Vec<_>>(),
            cells,
        ))
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Runs no key's command, and asks no provider.
pub fn providers(arguments: &ListArguments) -> Result<ExitCode> {
    let config = Config::load(arguments.provider.config.as_deref())?;
    let names: IndexSet<_> = config
        .providers
        .keys()
        .chain(presets().keys())
        .map(|name| name.to_lowercase())
        .collect();
    let row = |name: &String| {
        let own = config.provider(name).cloned().unwrap_or_default();
        let preset = presets().get(name);
        let variables = own
            .api_key_env
            .map(|name| vec![name])
            .or(preset.map(|preset| preset.key_variables.clone()))
            .unwrap_or_default();
        let key = match variables.iter().find(|name| variable(name).is_some()) {
            _ if !own.api_key_command.is_empty() => fact(&own.api_key_command[0], "command"),
            _ if stored_keys::has(name).unwrap_or(false) => fact("keys.json", "stored"),
            _ if preset.is_some_and(|preset| preset.is_plan) && variables.is_empty() => fact(
                "Codex login",
                if login::is_signed_in() {
                    "set"
                } else {
                    "not set"
                },
            ),
            Some(name) => fact(name, "set"),
            None if variables.is_empty() => preset
                .and_then(|preset| preset.key_command.first())
                .map_or(Value::Null, |program| fact(program, "command")),
            // What is no variable's name may be a key that was put in its place.
            None => variables
                .first()
                .filter(|name| **name == name.to_uppercase())
                .map_or(Value::Null, |name| fact(name, "not set")),
        };
        let url = own.base_url.map(|url| fact(url.to_string(), "config"));
        let wire = own.wire.map(|wire| fact(wire, "config"));
        json!({
            "name": name,
            "wire": wire.or(preset.map(|preset| fact(preset.wire, "preset"))).unwrap_or(fact("chat", "default")),
            "base_url": url.or(preset.and_then(|preset| Some(fact(preset.base_url.as_ref()?, "preset")))),
            "key": key,
            "configured": config.provider(name).is_some(),
        })
    };
    show(
        names.iter().map(row).collect(),
        &["name", "configured", "wire", "base_url", "key"],
        arguments.json,
    )
}

/// Runs `models`.
pub async fn models(arguments: &ModelsArguments) -> Result<ExitCode> {
    let Some(source) = &arguments.update else {
        return list_models(&arguments.list).await;
    };
    let count = providers::table::update(source.as_deref()).await?;
    if arguments.list.json {
        print_json(&json!({ "models": count }))?;
    } else {
        print(&format!("Updated the facts of {count} models."))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn list_models(arguments: &ListArguments) -> Result<ExitCode> {
    let flags = &arguments.provider;
    let mut config = Config::load(flags.config.as_deref())?;
    first_run::for_listing(flags, &mut config).await?;
    let mut rows = rows_of(flags, &config).await?;
    let is_by_its_key = config.providers.is_empty() && !selection::is_wanted(flags, &config);
    if is_by_its_key {
        rows.extend(of_the_other_providers(flags).await);
    }
    show(
        rows,
        &[
            "model", "window", "images", "efforts", "toolset", "alias_of", "fallback",
        ],
        arguments.json,
    )
}

/// `run` starts on the one provider whose key is set, and takes the models of the others by these names.
async fn of_the_other_providers(flags: &ProviderArguments) -> Vec<Value> {
    let mut rows = Vec::new();
    for found in discovery::on_this_machine()
        .await
        .into_iter()
        .filter(|found| !found.is_by_a_key)
    {
        let name = found.name.clone();
        let mut config = Config::default();
        discovery::adopt(vec![found], &mut config);
        for mut row in rows_of(flags, &config).await.unwrap_or_default() {
            row["model"] = json!(format!(
                "{name}/{}",
                row["model"].as_str().unwrap_or_default()
            ));
            rows.push(row);
        }
    }
    rows
}

async fn rows_of(flags: &ProviderArguments, config: &Config) -> Result<Vec<Value>> {
    let routing = Gateway::new(selection::settings(flags, config, Wanted::ForRun)?)?.routing();
    preflight::check_providers(&routing).await?;
    for model in routing.models() {
        let route = routing.route(&model.id);
        if route.backend.is_quick_to_examine() {
            route.backend.examine_template(&route.id).await;
        }
    }
    let row = |model: &CatalogModel| {
        let route = routing.route(&model.id);
        let sources = route.backend.sources(&route.id);
        let source = |knows: fn(&Facts) -> bool| {
            sources
                .iter()
                .rfind(|(_, facts)| knows(facts))
                .map_or("default", |(source, _)| source)
        };
        let mut window = fact(
            model.window(),
            source(|facts| facts.context_window.is_some()),
        );
        let mut toolset = fact(
            model.facts.toolset.unwrap_or_default(),
            source(|facts| facts.toolset.is_some()),
        );
        if model.facts.context_window.is_none() && route.backend.must_load_to_tell(&route.id) {
            window = fact(Value::Null, NOT_LOADED);
            if model.facts.toolset.is_none() {
                toolset = fact(Value::Null, NOT_LOADED);
            }
        }
        json!({
            "model": model.id,
            "window": window,
            "images": fact(model.facts.images.unwrap_or(true), source(|facts| facts.images.is_some())),
            "efforts": fact(&model.facts.efforts, source(|facts| facts.efforts.is_some())),
            "toolset": toolset,
            "alias_of": Some(routing.name_of(&route)).filter(|name| *name != model.id),
            "fallback": model.facts.fallback,
        })
    };
    Ok(routing
        .models()
        .iter()
        .filter(|model| model.is_offered)
        .map(row)
        .collect())
}
