//! The commands that use a host through its API.

pub mod attach;
pub mod local;
mod lookup;
pub mod sessions;
mod show;
mod transcript;

use std::time::Duration;

use anyhow::{Context, Result};
use crossdex_gateway::is_loopback;
use crossdex_session::{NewSession, Remote, Settings};
use url::Url;

use crate::cli::{HostArguments, NewArguments};
use crate::token::{self, Token};

/// The host at `--url`, or else this user's own, which is started if need be.
async fn connect(arguments: &HostArguments) -> Result<Remote> {
    let Some(url) = &arguments.url else { return remote(local::find_or_start().await?.url, Token::local()?) };
    let token = match Token::from_variable(token::VARIABLE) {
        None if url.host_str().is_some_and(is_loopback) => Token::local()?,
        token => token.with_context(|| format!("set {} to the token of that host", token::VARIABLE))?,
    };
    remote(url.clone(), token)
}

fn remote(url: Url, token: Token) -> Result<Remote> {
    let mut http = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(url.scheme() == "https");
    if url.host_str().is_some_and(is_loopback) {
        http = http.no_proxy();
    }
    Ok(Remote::new(http.build()?, url, token.0))
}

impl NewArguments {
    /// The current folder means something only to a host on this machine.
    fn spec(&self, host: &HostArguments) -> Result<NewSession> {
        let workspace = match &self.workspace {
            folder if host.url.is_some() => folder.clone(),
            folder => Some(std::path::absolute(folder.as_deref().unwrap_or(".".as_ref()))?),
        };
        let settings = Settings {
            model: self.model.clone(),
            sandbox: self.sandbox.as_deref().and_then(|mode| Settings::sandbox_named(&mode.to_lowercase())),
            approval_policy: self.ask_for_approval.as_ref().map(|policy| policy.to_lowercase().into()),
            ..Settings::default()
        };
        Ok(NewSession { agent: self.agent.clone(), workspace, settings, ..NewSession::default() })
    }
}
