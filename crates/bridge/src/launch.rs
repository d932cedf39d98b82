//! The command line and environment that put Codex on our gateway and keep keys away from it.

use crossdex_server::token::OWN_HEADER;
use crossdex_setup::codex::login;
use secrecy::ExposeSecret;
use std::path::Path;

use anyhow::Result;
use crossdex_gateway::CatalogModel;
use crossdex_session::SessionId;
use tokio::process::Command;
use toml::{Table, Value, toml};

use crossdex_setup::codex::environment::{Keys, Variables, reach_loopback_directly};

use crate::private_gateway::PrivateGateway;
use crossdex_setup::codex::{CodexHome, PROVIDER, Program};

/// Ways into the user's OpenAI account and threads.
const WITHHELD: [&str; 3] = ["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_SQLITE_HOME"];

const TOKEN_VARIABLE: &str = "CROSSDEX_GATEWAY_TOKEN";

/// One start of Codex on the gateway.
pub struct Launch<'a> {
    pub home: &'a CodexHome,
    pub model: &'a CatalogModel,
    pub private: &'a PrivateGateway,
    pub keys: &'a Keys,
    /// Keys are taken out of it.
    pub environment: Variables,
    pub session: Option<SessionId>,
    /// It then gets no variable from the user's `.env`.
    pub is_sealed: bool,
    /// False in a seal that does not show the user's login.
    pub may_sign_in: bool,
}

impl Launch<'_> {
    /// The command for Codex. The caller adds the subcommand.
    pub fn command(&self, codex: &Program) -> Result<Command> {
        let routing = self.private.gateway.routing();
        let mut models = routing.models();
        models.retain(|other| other.id != self.model.id);
        models.insert(0, self.model.clone());
        let catalog_file = self
            .private
            .store_json(&routing.catalog(&models).to_string())?;
        let mut command = codex.command();
        command.env_clear().envs(self.environment());
        let mut overrides = self.overrides(&catalog_file);
        let signs_in = routing.has_plan() && self.may_sign_in;
        overrides.extend(if signs_in {
            self.with_login(&mut command)?
        } else {
            self.without_login()?
        });
        if !signs_in && !routing.has_search() {
            overrides.insert("web_search".to_owned(), "disabled".into());
        }
        for (key, value) in overrides {
            command.arg("-c").arg(format!("{key}={value}"));
        }
        Ok(command)
    }

    /// Flags and not a file: they outrank a project's config, and they keep Codex from starting a
    /// daemon.
    fn overrides(&self, catalog_file: &Path) -> Table {
        let model = self.model.id.as_str();
        let catalog_file = catalog_file.to_string_lossy().into_owned();
        let mut overrides = toml! {
            model = model
            model_provider = PROVIDER
            model_catalog_json = catalog_file
        };
        let mut switch_off =
            |feature: &str| overrides.insert(format!("features.{feature}"), Value::Boolean(false));
        if self.model.needs_lean_tools() {
            switch_off("goals");
        }
        // Otherwise Codex waits for ever on a killed gateway, and warns that it has no daemon.
        switch_off("unbounded_connection_retries");
        switch_off("daemon_auto_start");
        overrides
    }

    fn base_url(&self) -> String {
        format!("http://{}/v1", self.private.address)
    }

    fn without_login(&self) -> Result<Table> {
        let base_url = self.base_url();
        let token_file = self
            .private
            .store_token(self.session)?
            .to_string_lossy()
            .into_owned();
        let mut overrides = toml! {
            // A command, since the model's shell can read the environment.
            "model_providers.crossdex" = { name = PROVIDER, base_url = base_url, auth = { command = "cat", args = [token_file] } }
        };
        // Another config may have put the login in this home.
        if self.home.path.join(login::FILE).is_symlink() {
            overrides.insert("cli_auth_credentials_store".to_owned(), "ephemeral".into());
        }
        Ok(overrides)
    }

    /// Codex sends its login with each request, and then takes our token only from a variable.
    fn with_login(&self, command: &mut Command) -> Result<Table> {
        for pair in self.home.chain().windows(2) {
            login::link(pair[0], pair[1])?;
        }
        self.private.store_token(self.session)?;
        command.env(
            TOKEN_VARIABLE,
            self.private.token_of(self.session).0.expose_secret(),
        );
        let base_url = self.base_url();
        let mut provider = toml! {
            name = PROVIDER
            base_url = base_url
            requires_openai_auth = true
            supports_standalone_web_search = true
        };
        provider.insert(
            "env_http_headers".to_owned(),
            Table::from_iter([(OWN_HEADER.to_owned(), TOKEN_VARIABLE.into())]).into(),
        );
        Ok(Table::from_iter([
            ("model_providers.crossdex".to_owned(), provider.into()),
            (
                format!("shell_environment_policy.set.{TOKEN_VARIABLE}"),
                "".into(),
            ),
            // At the plan's limit it would block the screen, even for a thread on another model.
            ("notice.hide_rate_limit_model_nudge".to_owned(), true.into()),
        ]))
    }

    fn environment(&self) -> Variables {
        let dotenv = self
            .home
            .dotenv()
            .filter(|_| !self.is_sealed)
            .map(|(name, value)| (name.into(), value.into()));
        let mut environment: Variables =
            self.environment.clone().into_iter().chain(dotenv).collect();
        environment.retain(|name, _| !WITHHELD.iter().any(|withheld| name == withheld));
        self.keys
            .withhold(&mut environment, &self.variables_of_mcp_servers());
        reach_loopback_directly(&mut environment);
        environment.insert("CODEX_HOME".into(), self.home.path.clone().into());
        environment
    }

    /// A key that the user's config hands to an MCP server has to pass through Codex.
    fn variables_of_mcp_servers(&self) -> Vec<&str> {
        let servers = self
            .home
            .settings
            .get("mcp_servers")
            .and_then(Value::as_table)
            .into_iter()
            .flat_map(Table::values);
        let named = servers.flat_map(|server| {
            let listed = server
                .get("env_vars")
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            let in_headers = server
                .get("env_http_headers")
                .and_then(Value::as_table)
                .into_iter()
                .flat_map(Table::values);
            listed
                .chain(in_headers)
                .chain(server.get("bearer_token_env_var"))
        });
        named
            .filter_map(|entry| entry.get("name").unwrap_or(entry).as_str())
            .collect()
    }
}
