//! Points an agent at the gateway, as its recipe says.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use crossdex_gateway::CatalogModel;
use crossdex_session::{SessionId, Variables};
use crossdex_setup::recipe::Recipe;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::private_gateway::PrivateGateway;
use crossdex_setup::codex::environment::reach_loopback_directly;
use crossdex_setup::home::create_private_folder;

const TOKEN: &str = "{token}";
/// For a model of which these are not known.
const USUAL_WINDOW: u64 = 128_000;
const MOST_OUTPUT: u64 = 32_000;

/// Makes the agent's home once. From then on the agent can write it, so we write nothing more there.
fn make_home(recipe: &Recipe, home: &Path) -> Result<()> {
    let (Some(parent), false) = (home.parent(), home.exists()) else {
        return Ok(());
    };
    create_private_folder(parent)?;
    let staged = tempfile::tempdir_in(parent)?;
    for (path, content) in &recipe.home_files {
        let file = staged.path().join(path);
        file.parent().map(create_private_folder).transpose()?;
        std::fs::write(file, content.to_string())?;
    }
    // Another start may have been quicker.
    let _ = std::fs::rename(&staged, home);
    Ok(())
}

/// Changes the agent's variables, and returns the arguments to add.
pub fn apply(
    recipe: &Recipe,
    private: &PrivateGateway,
    session: SessionId,
    model: &CatalogModel,
    home: &Path,
    environment: &mut Variables,
) -> Result<Vec<String>> {
    let is_exposed = recipe.args.iter().any(|argument| argument.contains(TOKEN))
        || json!(recipe.settings).to_string().contains(TOKEN);
    ensure!(
        !is_exposed,
        "{TOKEN} may stand only in `env`, since others can read a command line or a file"
    );
    make_home(recipe, home)?;
    let window = model
        .facts
        .context_window
        .map_or(USUAL_WINDOW, |window| window.get());
    let most_output = [model.facts.max_output_tokens, model.facts.output_limit]
        .into_iter()
        .flatten()
        .map(|most| most.get());
    let mut values = vec![
        ("{url}", json!(format!("http://{}", private.address))),
        ("{home}", json!(home)),
        ("{window}", json!(window)),
        (
            "{output}",
            json!(most_output.fold(MOST_OUTPUT.min(window / 4), u64::min)),
        ),
        (
            "{compact_at_of_a_million}",
            json!((window as f64 * 0.7 / 1_048_576.0).min(0.7)),
        ),
        // Last, since a provider chooses it, and it must not be read for placeholders.
        ("{model}", json!(model.id)),
    ];
    if let Some(settings) = &recipe.settings {
        let settings = filled_json(settings, &values).to_string();
        let file = private.store_json(&settings)?;
        values.extend([
            ("{settings_file}", json!(file)),
            ("{settings}", json!(settings)),
        ]);
    }
    let arguments = recipe
        .args
        .iter()
        .map(|argument| filled(argument, &values))
        .collect();
    values.insert(
        0,
        (
            TOKEN,
            json!(private.token_of(Some(session)).0.expose_secret()),
        ),
    );
    environment.retain(|name, _| !recipe.unset.iter().any(|unset| name == unset.as_str()));
    environment.extend(
        recipe
            .env
            .iter()
            .map(|(name, value)| (OsString::from(name), filled(value, &values).into())),
    );
    reach_loopback_directly(environment);
    // Some agents read only this spelling.
    environment.extend(
        environment
            .get(&OsString::from("NO_PROXY"))
            .cloned()
            .map(|hosts| ("no_proxy".into(), hosts)),
    );
    Ok(arguments)
}

fn filled(text: &str, values: &[(&str, Value)]) -> String {
    values
        .iter()
        .fold(text.to_owned(), |text, (name, value)| match value {
            Value::String(value) => text.replace(name, value),
            number => text.replace(name, &number.to_string()),
        })
}

/// A string that is only a number's placeholder becomes that number.
fn filled_json(json: &Value, values: &[(&str, Value)]) -> Value {
    match json {
        Value::String(text) => values
            .iter()
            .find(|(name, _)| name == text)
            .map_or_else(|| filled(text, values).into(), |(_, value)| value.clone()),
        Value::Array(list) => list.iter().map(|item| filled_json(item, values)).collect(),
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| (filled(name, values), filled_json(value, values)))
            .collect(),
        other => other.clone(),
    }
}
