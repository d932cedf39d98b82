//! Reaching a host through its API, for the commands that use one.

pub mod facade;
pub mod local;
pub mod lookup;
pub mod patience;
pub mod setup;

use std::time::Duration;

use anyhow::ensure;
use anyhow::{Context, Result};
use crossdex_gateway::is_loopback;
use crossdex_server::token::Token;
use crossdex_session::NewWorktree;
use crossdex_session::{Lender, Loan, NewSession, Remote, SessionId, Settings};
use crossdex_setup::{home, own_token, presence};
use url::Url;

use self::patience::saying_if_slow;
use crate::cli::Entrant;
use crate::cli::{HostArguments, NewArguments};

pub const DIGITALOCEAN_TOKEN: &str = "DIGITALOCEAN_ACCESS_TOKEN";
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// The host at `--url`, or else this user's own, which is started if need be.
pub async fn connect(arguments: &HostArguments) -> Result<Remote> {
    match arguments.url() {
        Some(url) => remote(url.clone(), token_for(url, arguments)?).await,
        None => {
            let note = local::find_or_start().await?;
            let host = remote(note.url.clone(), own_token::get()?).await?;
            // A token that may only watch is refused, and the command itself may still work.
            let _ = setup::bring_up_to_date(&host, &note).await;
            Ok(host)
        }
    }
}

/// Neither kind of token goes to a host that it is not meant for.
fn token_for(url: &Url, arguments: &HostArguments) -> Result<Token> {
    let (host, digitalocean) = (
        url.host_str().unwrap_or_default(),
        own_token::in_variable(DIGITALOCEAN_TOKEN),
    );
    if let Some(token) = &arguments.access_token {
        return Ok(Token::new(token));
    }
    if host.ends_with(".digitalocean.com")
        || (arguments.api_url.is_some() && digitalocean.is_some())
    {
        return digitalocean
            .with_context(|| format!("set {DIGITALOCEAN_TOKEN} to your DigitalOcean token"));
    }
    match own_token::in_variable(own_token::VARIABLE) {
        // A tunnel may lead anywhere.
        None if is_loopback(host) => {
            let is_own =
                presence::running(&home::state()?)?.is_some_and(|own| own.url.port() == url.port());
            digitalocean
                .filter(|_| !is_own)
                .map_or_else(own_token::get, Ok)
        }
        token => {
            token.with_context(|| format!("set {} to the token of that host", own_token::VARIABLE))
        }
    }
}

pub async fn remote(url: Url, token: Token) -> Result<Remote> {
    let mut http = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(url.scheme() == "https");
    if url.host_str().is_some_and(is_loopback) {
        http = http.no_proxy();
    }
    let place = url.origin().ascii_serialization();
    let connecting =
        tokio::time::timeout(TIME_TO_ANSWER, Remote::connect(http.build()?, url, token.0));
    let answer = saying_if_slow(&format!("the host at {place} to answer"), connecting).await;
    Ok(answer.ok().with_context(|| {
        format!("the host at {place} does not answer; if it was suspended, resume it with `fg` or `kill -CONT`")
    })??)
}

/// Gives the session's commands this shell's variables. They never go to a host at `--url`.
pub async fn lend_variables(
    host: &Remote,
    arguments: &HostArguments,
    id: SessionId,
    lender: Lender,
) -> Result<()> {
    if arguments.url().is_none() {
        host.lend_variables(
            id,
            Loan {
                variables: std::env::vars_os().collect(),
                lender,
            },
        )
        .await?;
    }
    Ok(())
}

impl NewArguments {
    pub fn spec(&self, host: &HostArguments) -> Result<NewSession> {
        ensure!(
            self.on.len() < 2,
            "a session has one agent; `crossdex task` races several"
        );
        self.spec_on(self.on.first(), host)
    }

    /// The current folder means something only to a host on this machine.
    pub fn spec_on(&self, on: Option<&Entrant>, host: &HostArguments) -> Result<NewSession> {
        let of_gateway = on.and_then(|on| on.model.clone());
        ensure!(
            of_gateway.is_none() || self.model.is_none(),
            "give the model in --on or in --model, not both"
        );
        let workspace = match &self.workspace {
            folder if host.url().is_some() => folder.clone(),
            folder => Some(std::path::absolute(
                folder.as_deref().unwrap_or(".".as_ref()),
            )?),
        };
        let settings = Settings {
            model: of_gateway.clone().or(self.model.clone()),
            sandbox: self
                .sandbox
                .as_deref()
                .and_then(|mode| Settings::sandbox_named(&mode.to_lowercase())),
            approval_policy: self
                .ask_for_approval
                .as_ref()
                .map(|policy| policy.to_lowercase().into()),
            ..Settings::default()
        };
        Ok(NewSession {
            agent: on.map(|on| on.agent.clone()).or(self.agent.clone()),
            on_gateway: of_gateway.is_some(),
            workspace,
            settings,
            limits: self.limits.limits(),
            worktree: (self.worktree || self.base.is_some()).then(|| NewWorktree {
                base: self.base.clone(),
            }),
            ..NewSession::default()
        })
    }
}
