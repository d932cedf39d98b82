//! Reaching a host through its API, for the commands that use one.

pub mod facade;
mod host;
pub mod local;
pub mod lookup;
pub mod patience;
pub mod setup;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossdex_gateway::is_loopback;
use crossdex_remote::{Link, Remote};
use crossdex_server::token::Token;
use crossdex_session::NewWorktree;
use crossdex_session::{Lender, NewSession, SessionId, Settings, ShellVariables, Version};
use crossdex_setup::{home, own_token, presence};
use url::Url;

pub use self::host::AnyHost;
use self::patience::saying_if_slow;
use crate::cli::Entrant;
use crate::cli::{HostArguments, NewArguments};

pub const DIGITALOCEAN_TOKEN: &str = "DIGITALOCEAN_ACCESS_TOKEN";
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// The host at `--url`, or else this user's own, which is started if need be.
pub async fn connect(arguments: &HostArguments) -> Result<AnyHost> {
    let Some(url) = arguments.url() else {
        let note = local::find_or_start().await?;
        let host = own_host(note.url.clone()).await?;
        check_release(&host, "`crossdex restart` replaces it")?;
        // A token that may only watch is refused, and the command itself may still work.
        let _ = setup::bring_up_to_date(&host, &note).await;
        return Ok(AnyHost::Crossdex(host));
    };
    let host = reach(url.clone(), token_for(url, arguments)?).await?;
    if let Some(host) = host.crossdex() {
        check_release(host, "use one release on both machines")?;
    }
    Ok(host)
}

/// This user's own host, of whatever release.
pub async fn own_host(url: Url) -> Result<Remote> {
    let host = reach(url.clone(), own_token::get()?).await?;
    host.crossdex()
        .cloned()
        .with_context(|| format!("what answers at {url} is no crossdex"))
}

/// Refuses a host whose sessions and events this release might misread.
fn check_release(host: &Remote, advice: &str) -> Result<()> {
    let own = env!("CARGO_PKG_VERSION");
    let release = |text| Version::parse(text).map(|Version([major, minor, _])| [major, minor]);
    let theirs = &host.about.version;
    ensure!(
        release(theirs) == release(own),
        "the host runs crossdex {theirs:.20}, and this is {own}; {advice}"
    );
    Ok(())
}

/// Neither kind of token goes to a host that it is not meant for.
fn token_for(url: &Url, arguments: &HostArguments) -> Result<Token> {
    let host = url.host_str().unwrap_or_default();
    let digitalocean = own_token::in_variable(DIGITALOCEAN_TOKEN);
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
            match digitalocean {
                Some(token) if !is_own => Ok(token),
                _ => own_token::get(),
            }
        }
        token => {
            token.with_context(|| format!("set {} to the token of that host", own_token::VARIABLE))
        }
    }
}

async fn reach(url: Url, token: Token) -> Result<AnyHost> {
    let mut http = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .redirect(reqwest::redirect::Policy::none())
        .tls_built_in_root_certs(url.scheme() == "https");
    if url.host_str().is_some_and(is_loopback) {
        http = http.no_proxy();
    }
    let place = url.origin().ascii_serialization();
    let link = Link {
        client: http.build()?,
        url,
        token: token.0,
        patience: Duration::ZERO,
    };
    let connecting = tokio::time::timeout(TIME_TO_ANSWER, AnyHost::connect(link));
    let answer = saying_if_slow(&format!("the host at {place} to answer"), connecting).await;
    Ok(answer.ok().with_context(|| {
        format!("the host at {place} does not answer; if it was suspended, resume it with `fg` or `kill -CONT`")
    })??)
}

/// This shell's variables, for a session's commands. They never go to a host at `--url`.
pub fn shell_variables(arguments: &HostArguments, lender: Lender) -> Option<ShellVariables> {
    arguments.url().is_none().then(|| ShellVariables {
        variables: std::env::vars_os().collect(),
        lender,
    })
}

/// Gives the session's commands this shell's variables, if the host is to have them.
pub async fn lend_variables(
    host: &AnyHost,
    arguments: &HostArguments,
    id: SessionId,
    lender: Lender,
) -> Result<()> {
    if let Some(host) = host.crossdex()
        && let Some(variables) = shell_variables(arguments, lender)
    {
        host.lend_variables(id, variables).await?;
    }
    Ok(())
}

impl NewArguments {
    /// The request for one session.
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
            allow_hosts: Some(self.allow_host.clone()).filter(|hosts| !hosts.is_empty()),
            worktree: (self.worktree || self.base.is_some()).then(|| NewWorktree {
                base: self.base.clone(),
            }),
            ..NewSession::default()
        })
    }
}
