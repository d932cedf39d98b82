//! How an agent other than Codex is pointed at the gateway. It is data: `[agents.NAME.gateway]`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use crossdex_gateway::CatalogModel;
use crossdex_session::{SessionId, Variables};
use indexmap::IndexMap;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::codex::PrivateGateway;
use crate::codex::environment::reach_loopback_directly;
use crate::home::create_private_folder;

const TOKEN: &str = "{token}";
/// For a model of which these are not known.
const USUAL_WINDOW: u64 = 128_000;
const MOST_OUTPUT: u64 = 32_000;

/// Any text in it may have the placeholders of [`Recipe::apply`].
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    env: IndexMap<String, String>,
    /// Variables that would take the agent somewhere else.
    unset: Vec<String>,
    /// Added to the agent's command, and to its interface.
    args: Vec<String>,
    /// JSON for `{settings}` and `{settings_file}`.
    settings: Option<Value>,
    /// By their paths in `{home}`. They are written once, as they stand.
    home_files: IndexMap<String, Value>,
    /// The command of its own interface, for `crossdex run`.
    pub interface: Vec<String>,
}

impl Recipe {
    pub fn is_empty(&self) -> bool {
        self.env.is_empty() && self.args.is_empty()
    }

    /// What `top` gives replaces what is here, and variables do so one by one.
    #[must_use]
    pub fn overlaid(mut self, top: &Self) -> Self {
        self.env.extend(top.env.clone());
        self.home_files.extend(top.home_files.clone());
        self.unset.extend(top.unset.clone());
        for (own, given) in [
            (&mut self.args, &top.args),
            (&mut self.interface, &top.interface),
        ] {
            if !given.is_empty() {
                own.clone_from(given);
            }
        }
        Self {
            settings: top.settings.clone().or(self.settings),
            ..self
        }
    }

    /// From then on the agent can write it, so we write nothing more there.
    fn make_home(&self, home: &Path) -> Result<()> {
        let (Some(parent), false) = (home.parent(), home.exists()) else {
            return Ok(());
        };
        create_private_folder(parent)?;
        let staged = tempfile::tempdir_in(parent)?;
        for (path, content) in &self.home_files {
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
        &self,
        private: &PrivateGateway,
        session: SessionId,
        model: &CatalogModel,
        home: &Path,
        environment: &mut Variables,
    ) -> Result<Vec<String>> {
        let is_exposed = self.args.iter().any(|argument| argument.contains(TOKEN))
            || json!(self.settings).to_string().contains(TOKEN);
        ensure!(
            !is_exposed,
            "{TOKEN} may stand only in `env`, since others can read a command line or a file"
        );
        self.make_home(home)?;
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
        if let Some(settings) = &self.settings {
            let settings = filled_json(settings, &values).to_string();
            let file = private.store_json(&settings)?;
            values.extend([
                ("{settings_file}", json!(file)),
                ("{settings}", json!(settings)),
            ]);
        }
        let arguments = self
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
        environment.retain(|name, _| !self.unset.iter().any(|unset| name == unset.as_str()));
        environment.extend(
            self.env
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
