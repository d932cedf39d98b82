//! Where an agent keeps its settings and its login, and what a seal gets of them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crossdex_seal::View;
use crossdex_seal::toolchains::expand;
use crossdex_session::{HostRule, Variables};
use crossdex_setup::agent_settings::AgentSettings;
use serde::Deserialize;

/// `[NAME.seal]` in `agents.toml`. A path is in `folder`, unless [`expand`] can read it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentFiles {
    folder: String,
    /// The user's standing instructions. The seal's own note is added to them.
    instructions: String,
    /// A seal gets a copy of each, without the logins that the agent does not need.
    settings: Vec<String>,
    /// The same for files of which only these members are settings.
    members: BTreeMap<String, Vec<String>>,
    /// Skills, commands and the like, to read.
    shared: Vec<String>,
    caches: Vec<String>,
    /// It must be able to write these, in order to renew its login.
    login: Vec<String>,
    /// The variables of its own login. One that ends in `*` stands for all that start so.
    login_vars: Vec<String>,
    /// Where it renews its login.
    login_hosts: Vec<HostRule>,
    /// Its provider, unless its variables or its settings name another.
    provider_hosts: Vec<HostRule>,
    /// For an agent with many: each counts if its login or its variable is there, unless the models are another's.
    providers: BTreeMap<String, Provider>,
    /// It calls these by itself, and works without them.
    pub unlogged_hosts: Vec<HostRule>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
    variable: Option<String>,
    hosts: Vec<HostRule>,
}

/// Those files, where one set of variables has them.
pub struct Located<'a> {
    pub files: &'a AgentFiles,
    pub variables: &'a Variables,
}

impl Located<'_> {
    /// The agent's folder, if that is known.
    pub fn folder(&self) -> Option<PathBuf> {
        expand(&self.files.folder, self.variables)
    }

    fn path(&self, written: &str) -> Option<PathBuf> {
        match written.starts_with(['{', '~']) {
            true => expand(written, self.variables),
            false => Some(self.folder()?.join(written)),
        }
    }

    fn paths(&self, written: &[String]) -> Vec<PathBuf> {
        written.iter().filter_map(|path| self.path(path)).collect()
    }

    fn settings(&self) -> Vec<(PathBuf, AgentSettings)> {
        let whole = self.files.settings.iter().map(|file| (file, None));
        let in_part = self
            .files
            .members
            .iter()
            .map(|(file, names)| (file, Some(names)));
        let read = |(file, names): (&String, Option<&Vec<String>>)| {
            let file = self.path(file)?;
            let mut settings = AgentSettings::read(&file)?;
            names
                .into_iter()
                .for_each(|names| settings.keep_only(names));
            Some((file, settings))
        };
        whole.chain(in_part).filter_map(read).collect()
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        self.variables
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// Those of its many providers that the session's model or the settings' models are at. With no such model it may choose any.
    fn providers(&self, model: Option<&str>) -> Vec<(&String, &Provider)> {
        let settings = self.settings();
        let models = settings
            .iter()
            .flat_map(|(_, settings)| settings.models())
            .chain(model);
        let chosen: Vec<_> = models
            .filter_map(|model| Some(model.split_once('/')?.0))
            .collect();
        let all = self.files.providers.iter();
        all.filter(|(name, _)| chosen.is_empty() || chosen.contains(&name.as_str()))
            .collect()
    }

    /// The names of the variables that its own login may be in.
    pub fn login_variables(&self, model: Option<&str>) -> Vec<String> {
        let mut names = self.files.login_vars.clone();
        names.extend(
            self.providers(model)
                .into_iter()
                .filter_map(|(_, provider)| provider.variable.clone()),
        );
        for (_, settings) in self.settings() {
            names.extend(settings.variables().into_iter().map(str::to_owned));
        }
        names
    }

    /// The hosts that it needs on its own login. The variables of that login may name its provider's server.
    pub fn login_hosts(
        &self,
        model: Option<&str>,
        is_of_its_login: impl Fn(&str) -> bool,
    ) -> Vec<HostRule> {
        let files = self.files;
        let variables = self
            .variables
            .iter()
            .filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        let variables: BTreeMap<_, _> = variables
            .filter(|(name, _)| is_of_its_login(name))
            .collect();
        let in_variables = AgentSettings::in_variables(variables.into_iter());
        let mut hosts: Vec<_> = in_variables
            .providers()
            .into_iter()
            .filter_map(HostRule::of_url)
            .collect();
        let has_no_other = hosts.is_empty();
        for (_, settings) in self.settings() {
            hosts.extend(
                settings
                    .providers()
                    .into_iter()
                    .filter_map(HostRule::of_url),
            );
        }
        let logins = self.paths(&files.login).into_iter();
        let logins: String = logins
            .filter_map(|file| fs::read_to_string(file).ok())
            .collect();
        if !logins.is_empty() {
            hosts.extend(files.login_hosts.clone());
        }
        if hosts.is_empty() || (has_no_other && !logins.is_empty()) {
            hosts.extend(files.provider_hosts.clone());
        }
        for (name, provider) in self.providers(model) {
            let has_a_key = provider
                .variable
                .as_ref()
                .and_then(|name| self.value_of(name));
            if has_a_key.is_some() || logins.contains(&format!("\"{name}\"")) {
                hosts.extend(provider.hosts.clone());
            }
        }
        hosts
    }

    /// Shows what the agent reads of the user's, whichever folder it is given as its own.
    pub fn add_shared(&self, view: &mut View) {
        for shared in self.paths(&self.files.shared) {
            view.read(&shared);
            // People keep them with their dotfiles, and link each.
            for entry in fs::read_dir(&shared).into_iter().flatten().flatten() {
                view.read(&entry.path());
            }
        }
        for cache in self.paths(&self.files.caches) {
            view.layer(&cache);
        }
    }

    /// Gives the agent a folder of its own where the user's is, with a copy of the settings.
    pub fn add_settings(&self, view: &mut View, is_on_own_login: bool) {
        self.folder()
            .iter()
            .for_each(|folder| view.stand_in(folder));
        for (file, settings) in self.settings() {
            view.text(&file, settings.text(is_on_own_login));
        }
    }

    /// Lets the agent read and renew its login.
    pub fn add_login(&self, view: &mut View) {
        for file in self.paths(&self.files.login) {
            view.write(&file);
        }
    }

    /// Puts the user's instructions in this folder of the agent's, with a note after them.
    pub fn add_instructions(&self, view: &mut View, folder: &Path, note: &str) {
        let name = &self.files.instructions;
        let users = self
            .path(name)
            .and_then(|file| fs::read_to_string(file).ok());
        let text = format!("{}\n\n{note}\n", users.unwrap_or_default());
        view.text(&folder.join(name), text.trim_start());
    }
}
