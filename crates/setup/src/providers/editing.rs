//! Adding a provider to the config file, and taking one out. The rest of the file stays as it was written.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use crossdex_gateway::{BaseUrl, Gateway, GatewaySettings, ListingError};
use toml_edit::{DocumentMut, Item, Table, value};

use super::provider::{preset, preset_of, url_of, with_key};
use super::{ProviderArguments, Wanted, preflight, stored_keys};
use crate::config::Config;
use crate::home;

/// One provider that is about to be added.
pub struct Addition<'a> {
    name: String,
    /// As the user typed it, since a `BaseUrl` shows neither its query nor its endpoint.
    typed_url: Option<&'a str>,
    flags: ProviderArguments,
    config: Config,
    pub url: BaseUrl,
}

/// What a provider needs in the way of a key.
#[derive(PartialEq)]
pub enum KeyNeed {
    None,
    /// It has one already, or may need none.
    Optional,
    Required,
}

impl<'a> Addition<'a> {
    /// Whether the config has a provider of this name already.
    pub fn replaces(&self) -> bool {
        self.config.providers.contains_key(&self.name)
    }

    /// Begins to add the provider of this name.
    pub fn new(
        name: &str,
        typed_url: Option<&'a str>,
        mut flags: ProviderArguments,
    ) -> Result<Self> {
        let name = name.trim().to_lowercase();
        let is_a_name = !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        ensure!(
            is_a_name,
            "a provider's name has only letters, digits, dashes and underscores; a URL goes after --base-url"
        );
        flags.base_url = typed_url
            .map(str::parse)
            .transpose()
            .map_err(anyhow::Error::msg)?;
        let has_a_password =
            |url: &str| url::Url::parse(url.trim()).is_ok_and(|url| url.password().is_some());
        ensure!(
            !typed_url.is_some_and(has_a_password),
            "the URL holds a password, which would be saved in the config file"
        );
        let config = match &flags.config {
            Some(file) if !file.exists() => Config::default(),
            file => Config::load(file.as_deref())?,
        };
        let configured = config.provider(&name).cloned().unwrap_or_default();
        let url = url_of(
            &name,
            &flags,
            &configured,
            preset_of(&name, &flags, &config),
        )?;
        Ok(Self {
            name,
            typed_url,
            flags,
            config,
            url,
        })
    }

    /// Whether it needs a key from the user.
    pub fn key_need(&self) -> Result<KeyNeed> {
        let own = self
            .config
            .provider(&self.name)
            .cloned()
            .unwrap_or_default();
        let preset = preset_of(&self.name, &self.flags, &self.config).or_else(|| self.url.preset());
        let has_a_command = !own.api_key_command.is_empty()
            || preset.is_some_and(|preset| !preset.key_command.is_empty());
        let is_keyless = preset
            .is_some_and(|preset| preset.key_variables.is_empty() && self.typed_url.is_none());
        if has_a_command
            || is_keyless
            || self.flags.api_key_env.is_some()
            || preset.is_some_and(|preset| preset.is_plan)
        {
            return Ok(KeyNeed::None);
        }
        let mut variables = own
            .api_key_env
            .iter()
            .chain(preset.iter().flat_map(|preset| &preset.key_variables));
        let has_one = stored_keys::find(&self.name, &self.url)?.is_some()
            || variables.any(|name| self.config.key_in(name).is_some());
        Ok(
            if has_one || preset.is_none_or(|preset| preset.key_is_optional) {
                KeyNeed::Optional
            } else {
                KeyNeed::Required
            },
        )
    }

    /// Returns the models that it lists. One that refuses the key or has no such API is not saved.
    pub async fn try_and_save(self, key: Option<String>) -> Result<Vec<String>> {
        let provider = with_key(
            Some(self.name.clone()),
            &self.flags,
            &self.config,
            Wanted::ForRun,
            key.clone(),
        )?;
        let routing = Gateway::new(GatewaySettings {
            providers: vec![provider],
            ..GatewaySettings::default()
        })?
        .routing();
        let backend = &routing.backends[0];
        let outcome = backend.discover().await;
        if let Err(ListingError::KeyRefused(failure)) = &outcome {
            let trouble = if backend.provider().key.is_some() {
                "refused the key"
            } else {
                "needs a key"
            };
            bail!("nothing was saved: {} {trouble} ({failure})", self.url);
        }
        let may_be_down = matches!(outcome, Err(ListingError::Unreachable(_)));
        let checked = match preflight::explain(backend, outcome) {
            Err(error) if !may_be_down => return Err(error.context("nothing was saved")),
            checked => checked,
        };
        self.save(key)?;
        checked.with_context(|| format!("{} was added, but it does not answer", self.name))?;
        Ok(routing
            .models()
            .into_iter()
            .filter(|model| model.is_offered)
            .map(|model| model.id)
            .collect())
    }

    fn save(&self, key: Option<String>) -> Result<()> {
        let mut file = ConfigFile::open(self.flags.config.as_deref())?;
        // With no table, the file's model names the one provider. A new table must not take its place.
        let implied = self
            .config
            .model
            .as_ref()
            .and_then(|model| model.split_once('/'))
            .map(|(name, _)| name.trim().to_lowercase());
        if let Some(implied) =
            implied.filter(|name| self.config.providers.is_empty() && preset(name).is_some())
        {
            file.table_of(&implied)?;
        }
        let table = file.table_of(&self.name)?;
        let wire = self.flags.wire.map(|wire| wire.name());
        for (setting, given) in [
            ("base_url", self.typed_url),
            ("wire", wire),
            ("api_key_env", self.flags.api_key_env.as_deref()),
        ] {
            if let Some(given) = given {
                let comment = table
                    .get(setting)
                    .and_then(Item::as_value)
                    .map(|old| old.decor().clone());
                table[setting] = value(given.trim());
                if let (Some(comment), Some(new)) = (comment, table[setting].as_value_mut()) {
                    *new.decor_mut() = comment;
                }
            }
        }
        // The key first, so that a running host never sees the provider without it.
        match key {
            Some(key) => stored_keys::store(&self.name, &self.url, key)?,
            None if self.flags.api_key_env.is_some() => drop(stored_keys::remove(&self.name)?),
            None => {}
        }
        file.save()
    }
}

/// Returns the models of that provider which the file still names.
pub fn remove(name: &str, config_file: Option<&Path>) -> Result<Vec<String>> {
    let name = name.trim().to_lowercase();
    let config = Config::load(config_file)?;
    let mut file = ConfigFile::open(config_file)?;
    let had_a_table = file.remove(&name);
    if had_a_table {
        file.save()?;
    }
    let near = crossdex_session::did_you_mean(&name, config.providers.keys().map(String::as_str));
    ensure!(
        stored_keys::remove(&name)? || had_a_table,
        "the config file has no provider `{name}`{near}"
    );
    let is_its = |model: &&String| {
        model
            .split_once('/')
            .is_some_and(|(prefix, _)| prefix.trim().eq_ignore_ascii_case(&name))
    };
    Ok(config
        .model
        .iter()
        .chain(config.named_models())
        .filter(is_its)
        .cloned()
        .collect())
}

struct ConfigFile {
    /// Where a link leads, so that the link stays.
    path: PathBuf,
    text: String,
    document: DocumentMut,
    /// Held so that two commands lose neither's change.
    _turn: File,
}

impl ConfigFile {
    fn open(named: Option<&Path>) -> Result<Self> {
        let turn = home::open_lock(&home::state()?.join("config.lock"))?;
        turn.lock()?;
        let path = named
            .map(Path::to_owned)
            .or_else(home::config_file)
            .context("there is no home folder; set CROSSDEX_HOME")?;
        let path = path
            .canonicalize()
            .or_else(|_| std::path::absolute(&path))?;
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let document = text
            .parse()
            .ok()
            .with_context(|| format!("{} is not TOML", path.display()))?;
        Ok(Self {
            path,
            text,
            document,
            _turn: turn,
        })
    }

    fn table_of(&mut self, name: &str) -> Result<&mut Item> {
        let mut unseen = Table::new();
        unseen.set_implicit(true);
        let providers = self
            .document
            .entry("providers")
            .or_insert(Item::Table(unseen));
        let providers = providers
            .as_table_like_mut()
            .context("`providers` in the config file is no table")?;
        let written = providers
            .iter()
            .map(|(written, _)| written.to_owned())
            .find(|written| written.eq_ignore_ascii_case(name));
        let key = written.as_deref().unwrap_or(name);
        if written.is_none() {
            providers.insert(key, Item::Table(Table::new()));
        }
        providers
            .get_mut(key)
            .context("the provider's table cannot be made")
    }

    fn remove(&mut self, name: &str) -> bool {
        let Some(providers) = self
            .document
            .get_mut("providers")
            .and_then(Item::as_table_like_mut)
        else {
            return false;
        };
        let written = providers
            .iter()
            .map(|(written, _)| written.to_owned())
            .find(|written| written.eq_ignore_ascii_case(name));
        let Some(removed) = written.and_then(|written| providers.remove(&written)) else {
            return false;
        };
        // What stands above the table may be about the whole file.
        let above = removed
            .as_table()
            .and_then(|table| table.decor().prefix()?.as_str())
            .filter(|above| above.contains('#'));
        let trailing = [above, self.document.trailing().as_str()]
            .map(Option::unwrap_or_default)
            .concat();
        self.document.set_trailing(trailing);
        true
    }

    fn save(&self) -> Result<()> {
        let mut text = self.document.to_string().replace("\r\n", "\n");
        if self.text.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        if self.text.starts_with('\u{feff}') {
            text.insert(0, '\u{feff}');
        }
        self.path
            .parent()
            .map(home::create_private_folder)
            .transpose()?;
        let staged = home::staged(&self.path, text.as_bytes())?;
        if let Ok(old) = self.path.metadata() {
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged
            .persist(&self.path)
            .map(drop)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
