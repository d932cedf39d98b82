//! `crossdex attach`: the stock TUI on a session.

mod tui_arguments;

use super::first_run;
use crate::client::AnyHost;
use crossdex_remote::Remote;
use crossdex_session::Destination;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use crossdex_server::token::Token;
use crossdex_session::rpc::{self, Message};
use crossdex_session::{Lender, NewSession, Query, Session, SessionId, Sessions, ShellVariables};
use crossdex_setup::codex::environment::{Variables, reach_loopback_directly};
use crossdex_setup::codex::{CodexHome, Program, foreground};
use crossdex_setup::variables::variable;
use crossdex_setup::{home, own_token, presence, tell};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::cli::{AttachArguments, NewArguments};
use crate::client::facade::serve_facade;
use crate::client::{connect, lend_variables, lookup};

const LEND_AGAIN_EVERY: Duration = Duration::from_secs(1);

/// Runs the command.
pub async fn attach(arguments: AttachArguments) -> Result<ExitCode> {
    tui_arguments::check(&arguments.codex)?;
    let codex = Program::codex()?;
    let tui_home = CodexHome::for_tui(&home::state()?)?;
    codex.check_version(&tui_home.path).await?;
    let host = connect(&arguments.host).await?;
    let session = match arguments.session.is_some() || arguments.last {
        true => existing_session(&host, &arguments).await?,
        false => match new_session(&host, &arguments).await {
            Err(error) if error.is::<NotSignedIn>() && arguments.host.url().is_none() => {
                first_run::for_sessions().await?;
                new_session(&connect(&arguments.host).await?, &arguments).await?
            }
            session => session?,
        },
    };
    if arguments.host.url().is_none()
        && let Some(host) = host.crossdex()
    {
        tokio::spawn(lend_after_restarts(host.clone(), session.session_id));
    }

    // The TUI sends no token off loopback without TLS, and cannot mend a broken link. A facade here
    // does both.
    let (remote, token) = match arguments.host.url() {
        Some(_) => {
            let token = Token::random()?;
            (
                serve_facade(host.clone(), None, 0, Some(token.clone())).await?,
                token.0,
            )
        }
        None => (
            format!("ws://{}", host.link().url.authority()),
            host.link().token.clone(),
        ),
    };
    let mut environment: Variables = std::env::vars_os().collect();
    reach_loopback_directly(&mut environment);
    let mut command = codex.command();
    command
        .envs(environment)
        .env("CODEX_HOME", &tui_home.path)
        .env(own_token::VARIABLE, token.expose_secret());
    command.args(["resume", &session.session_id.to_string()]);
    command
        .args([
            "--remote",
            &remote,
            "--remote-auth-token-env",
            own_token::VARIABLE,
        ])
        .args(arguments.codex);
    let exit = foreground::run(command).await?;
    if let Ok(session) = host.get(session.session_id).await
        && !session.tentative
    {
        let place = arguments
            .host
            .url()
            .map(|url| format!(" --url {url}"))
            .unwrap_or_default();
        tell(&format!(
            "the session goes on; return to it with `crossdex attach {}{place}`",
            session.name
        ));
    }
    Ok(exit)
}

async fn existing_session(host: &AnyHost, arguments: &AttachArguments) -> Result<Session> {
    ensure!(
        arguments.new.agent.is_none()
            && arguments.new.on.is_empty()
            && arguments.new.workspace.is_none(),
        "a session keeps its agent and its folder; to make a new one, use `crossdex attach --name NAME`"
    );
    ensure!(
        arguments.new == NewArguments::default(),
        "attaching changes no setting of a session; use /model or /permissions once you are in it, or `crossdex sessions limit`"
    );
    let session = match &arguments.session {
        Some(name) => lookup::find(host, name).await?,
        None => {
            let latest = Query {
                page_size: Some(1),
                archived: Some(false),
                ..Query::default()
            };
            host.list(latest)
                .await?
                .sessions
                .pop()
                .context("there is no session yet; `crossdex attach` starts one")?
        }
    };
    lend_variables(host, &arguments.host, session.session_id, Lender::Tui).await?;
    Ok(session)
}

async fn new_session(host: &AnyHost, arguments: &AttachArguments) -> Result<Session> {
    let name = arguments.name.clone();
    let tentative = arguments.name.is_none();
    let session = host
        .create(NewSession {
            name,
            tentative,
            ..arguments.new.spec(&arguments.host)?
        })
        .await?;

    // What keeps the agent from working is easier to read here than in the TUI.
    let started = async {
        lend_variables(host, &arguments.host, session.session_id, Lender::Tui).await?;
        host.resume(session.session_id).await?;
        check_key(host, session.session_id).await?;
        check_login(host, session.session_id).await
    };
    if let Err(error) = started.await {
        host.discard(session.session_id).await?;
        return Err(error);
    }
    for warning in &session.warnings {
        tell(warning);
    }
    Ok(session)
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no provider is chosen, and Codex is not signed in; on the host, run `crossdex providers add NAME` or `codex login`"
)]
struct NotSignedIn;

async fn check_key(host: &AnyHost, id: SessionId) -> Result<()> {
    let Some(Destination::Gateway { url, .. }) = host.get(id).await?.record.destination else {
        return Ok(());
    };
    let Some(host) = host.crossdex() else {
        return Ok(());
    };
    let providers = host.setup().await.unwrap_or_default().providers;
    match providers
        .into_iter()
        .find(|provider| provider.url.as_ref() == Some(&url))
        .and_then(|provider| provider.problem)
    {
        Some(problem) => bail!(
            "{url} cannot answer, since {problem}; store another with `crossdex providers add`, or export it and run `crossdex reload`"
        ),
        None => Ok(()),
    }
}

async fn check_login(host: &AnyHost, id: SessionId) -> Result<()> {
    let ask = async |method| {
        let reply = host
            .relay(id, rpc::request(1, method, &json!({})).into())
            .await
            .ok()
            .flatten();
        match reply.map(|frame| Message::parse(&frame.0)) {
            Some(Ok(Message::Response {
                reply: Ok(result), ..
            })) => result,
            _ => Value::Null,
        }
    };
    if host.get(id).await?.settings.model_provider.as_deref() != Some("openai")
        || variable("OPENAI_BASE_URL").is_some()
    {
        return Ok(());
    }
    let account = ask("account/read").await;
    if account["requiresOpenaiAuth"] == true
        && account["account"].is_null()
        && ask("config/read").await["config"]["openai_base_url"].is_null()
    {
        bail!(NotSignedIn);
    }
    Ok(())
}

/// A host keeps the variables in memory only, and the TUI finds its way back to a new one by
/// itself.
async fn lend_after_restarts(host: Remote, id: SessionId) {
    let loan = || ShellVariables {
        variables: std::env::vars_os().collect(),
        lender: Lender::Tui,
    };
    let running = || {
        presence::running(&home::state().ok()?)
            .ok()?
            .map(|note| note.pid)
    };
    let mut borrower = running();
    loop {
        tokio::time::sleep(LEND_AGAIN_EVERY).await;
        let now = running();
        if now.is_some() && now != borrower && host.lend_variables(id, loan()).await.is_ok() {
            borrower = now;
        }
    }
}
