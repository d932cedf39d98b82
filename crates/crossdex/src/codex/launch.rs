//! The command line and environment that put Codex on our gateway and keep keys away from it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use crossdex_gateway::Model;
use secrecy::{ExposeSecret, SecretString};
use tokio::process::Command;
use toml::{Table, Value, toml};

use super::arguments::CodexArguments;
use super::codex_home::CodexHome;
use super::codex_settings::PROVIDER;
use crate::environment::variable;
use crate::tell;

/// Newest first.
const TESTED_VERSIONS: &str = include_str!("../../codex-versions.txt");
/// Our own token, and ways into the user's OpenAI account and threads.
const WITHHELD: [&str; 4] = ["CROSSDEX_TOKEN", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_SQLITE_HOME"];

pub struct Codex {
    program: PathBuf,
    arguments: Vec<String>,
}

impl Codex {
    pub fn find() -> Result<Self> {
        if let Some(named) = variable("CROSSDEX_CODEX") {
            let program = which::which(&named).ok().with_context(|| {
                format!("CROSSDEX_CODEX names {named}, which is not a program; correct or unset it")
            })?;
            return Ok(Self { program, arguments: Vec::new() });
        }
        if let Ok(program) = which::which("codex") {
            return Ok(Self { program, arguments: Vec::new() });
        }
        let package = format!("@openai/codex@{}", TESTED_VERSIONS.lines().next().unwrap_or("latest"));
        let program = which::which("npx").ok().with_context(|| {
            format!("neither codex nor npx is on PATH; install Node.js, then `npm install -g {package}`")
        })?;
        tell(&format!("Codex is not installed, so {package} runs through npx"));
        Ok(Self { program, arguments: vec!["--yes".to_owned(), package] })
    }
}

pub struct Launch<'a> {
    pub home: &'a CodexHome,
    pub model: &'a Model,
    pub address: SocketAddr,
    pub token_file: &'a Path,
    pub catalog_file: &'a Path,
    pub key: Option<&'a SecretString>,
    pub key_variables: Vec<String>,
}

impl Launch<'_> {
    pub fn command(&self, codex: &Codex, arguments: CodexArguments) -> Command {
        let mut command = Command::new(&codex.program);
        command.args(&codex.arguments).env_clear().envs(self.environment());
        for setting in
            self.overrides(&arguments).iter().map(|(key, value)| format!("{key}={value}")).chain(arguments.overrides)
        {
            command.arg("-c").arg(setting);
        }
        command.args(arguments.rest);
        command
    }

    /// Flags and not a file: they outrank a project's config, and they keep 0.177 from starting a daemon.
    fn overrides(&self, arguments: &CodexArguments) -> Table {
        let (model, base_url) = (self.model.id.as_str(), format!("http://{}/v1", self.address));
        let [token_file, catalog_file] =
            [self.token_file, self.catalog_file].map(|path| path.to_string_lossy().into_owned());
        let mut overrides = toml! {
            model = model
            review_model = model
            model_provider = PROVIDER
            model_catalog_json = catalog_file
            // Only OpenAI's servers can run it.
            web_search = "disabled"
            // A command, since the model's shell can read the environment, and with no auth 0.142 sends the OpenAI key.
            "model_providers.crossdex" = { name = PROVIDER, base_url = base_url, auth = { command = "cat", args = [token_file] } }
        };
        let mut switch_off = |feature: &str| overrides.insert(format!("features.{feature}"), Value::Boolean(false));
        if self.model.needs_lean_tools() {
            switch_off("goals");
        }
        // Otherwise 0.177 waits for ever on a killed gateway, and warns that it has no daemon. 0.142 knows neither key.
        if !arguments.has("--strict-config") {
            switch_off("unbounded_connection_retries");
            switch_off("daemon_auto_start");
        }
        overrides
    }

    fn environment(&self) -> HashMap<OsString, OsString> {
        let dotenv = self.home.dotenv().map(|(name, value)| (name.into(), value.into()));
        let mut environment: HashMap<OsString, OsString> = std::env::vars_os().chain(dotenv).collect();
        let for_mcp = self.variables_of_mcp_servers();
        environment.retain(|name, value| {
            let name = name.to_string_lossy();
            let is_our_key = self.key.is_some_and(|key| {
                key.expose_secret().len() > 5 && value.to_string_lossy().trim() == key.expose_secret()
            });
            let is_a_key = is_our_key || self.key_variables.iter().any(|variable| *variable == name);
            !WITHHELD.contains(&&*name) && (!is_a_key || for_mcp.contains(&&*name))
        });
        // Codex sends even loopback traffic through a proxy. It reads the upper-case list, and commands may read the other.
        let lists = ["NO_PROXY", "no_proxy"].map(OsString::from);
        let direct: Vec<_> = lists
            .iter()
            .filter_map(|list| environment.get(list))
            .map(|hosts| hosts.to_string_lossy().into_owned())
            .collect();
        let direct: indexmap::IndexSet<_> =
            direct.iter().flat_map(|hosts| hosts.split(',')).map(str::trim).chain(["127.0.0.1"]).collect();
        let direct = direct.into_iter().filter(|host| !host.is_empty()).collect::<Vec<_>>().join(",");
        environment.insert("NO_PROXY".into(), direct.into());
        environment.insert("CODEX_HOME".into(), self.home.path.clone().into());
        environment
    }

    /// A key that the user's config hands to an MCP server has to pass through Codex.
    fn variables_of_mcp_servers(&self) -> Vec<&str> {
        let servers =
            self.home.settings.get("mcp_servers").and_then(Value::as_table).into_iter().flat_map(Table::values);
        let named = servers.flat_map(|server| {
            let listed = server.get("env_vars").and_then(Value::as_array).into_iter().flatten();
            let in_headers =
                server.get("env_http_headers").and_then(Value::as_table).into_iter().flat_map(Table::values);
            listed.chain(in_headers).chain(server.get("bearer_token_env_var"))
        });
        named.filter_map(|entry| entry.get("name").unwrap_or(entry).as_str()).collect()
    }
}
