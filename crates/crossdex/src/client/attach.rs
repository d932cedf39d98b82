//! `crossdex attach`: the stock TUI on a session.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use crossdex_session::{NewSession, Sessions};
use secrecy::ExposeSecret;

use super::{connect, lookup};
use crate::cli::{AttachArguments, NewArguments};
use crate::codex::environment::{Variables, reach_loopback_directly};
use crate::codex::{CodexHome, PROVIDER, Program, foreground};
use crate::{home, tell, token};

pub async fn attach(arguments: AttachArguments) -> Result<ExitCode> {
    let codex = Program::codex()?;
    let tui_home = CodexHome::for_tui(&home::state()?)?;
    let host = connect(&arguments.host).await?;
    let session = match &arguments.session {
        Some(name) => {
            ensure!(
                arguments.new == NewArguments::default(),
                "attaching changes no setting of a session; use /model or /permissions once you are in it"
            );
            lookup::find(&host, name).await?
        }
        None => {
            let session = host.create(NewSession { tentative: true, ..arguments.new.spec(&arguments.host)? }).await?;
            // What keeps the agent from starting is easier to read here than in the TUI.
            if let Err(error) = host.resume(session.session_id).await {
                host.destroy(session.session_id).await?;
                bail!(error);
            }
            session
        }
    };

    let url = host.url();
    let scheme = if url.scheme() == "https" { "wss" } else { "ws" };
    let remote =
        format!("{scheme}://{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80));
    let mut environment: Variables = std::env::vars_os().collect();
    reach_loopback_directly(&mut environment);
    let mut command = codex.command();
    command.envs(environment).env("CODEX_HOME", &tui_home.path).env(token::VARIABLE, host.token().expose_secret());
    // With any other provider, 0.142 asks for a login that it will never use.
    command.args(["resume", "-c", &format!("model_provider={PROVIDER}"), &session.session_id.to_string()]);
    command.args(["--remote", &remote, "--remote-auth-token-env", token::VARIABLE]).args(arguments.codex);
    let exit = foreground::run(command).await?;
    if let Ok(session) = host.get(session.session_id).await
        && !session.tentative
    {
        let place = arguments.host.url.map(|url| format!(" --url {url}")).unwrap_or_default();
        tell(&format!("the session goes on; return to it with `crossdex attach {}{place}`", session.name));
    }
    Ok(exit)
}
