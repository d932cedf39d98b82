//! `crossdex attach`: the stock TUI on a session.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use crossdex_session::{NewSession, Sessions};
use secrecy::ExposeSecret;

use super::{connect, lookup, proxy};
use crate::cli::{AttachArguments, NewArguments};
use crate::codex::environment::{Variables, reach_loopback_directly};
use crate::codex::{CodexHome, PROVIDER, Program, foreground};
use crate::token::{self, Token};
use crate::{home, tell};

/// The TUI's options that a session does not take from it.
const SETTINGS: [&str; 8] = [
    "-m",
    "--model",
    "-s",
    "--sandbox",
    "-a",
    "--ask-for-approval",
    "--yolo",
    "--dangerously-bypass-approvals-and-sandbox",
];

pub async fn attach(arguments: AttachArguments) -> Result<ExitCode> {
    let is_a_setting =
        |word: &&OsString| SETTINGS.contains(&word.to_string_lossy().split('=').next().unwrap_or_default());
    if let Some(flag) = arguments.codex.iter().find(is_a_setting) {
        bail!("{} after `--` would have no effect; for a new session, put it before `--`", flag.display());
    }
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

    // The TUI sends no token off loopback without TLS, and cannot mend a broken link. A facade here does both.
    let (remote, token) = match arguments.host.url() {
        Some(_) => {
            let token = Token::random()?;
            (proxy::serve_facade(host.clone(), None, 0, Some(token.clone())).await?, token.0)
        }
        None => (format!("ws://{}", host.url().authority()), host.token().clone()),
    };
    let mut environment: Variables = std::env::vars_os().collect();
    reach_loopback_directly(&mut environment);
    let mut command = codex.command();
    command.envs(environment).env("CODEX_HOME", &tui_home.path).env(token::VARIABLE, token.expose_secret());
    // With any other provider, 0.142 asks for a login that it will never use.
    command.args(["resume", "-c", &format!("model_provider={PROVIDER}"), &session.session_id.to_string()]);
    command.args(["--remote", &remote, "--remote-auth-token-env", token::VARIABLE]).args(arguments.codex);
    let exit = foreground::run(command).await?;
    if let Ok(session) = host.get(session.session_id).await
        && !session.tentative
    {
        let place = arguments.host.url().map(|url| format!(" --url {url}")).unwrap_or_default();
        tell(&format!("the session goes on; return to it with `crossdex attach {}{place}`", session.name));
    }
    Ok(exit)
}
