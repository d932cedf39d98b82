//! `crossdex run`: a private gateway, and the user's Codex on it.

mod arguments;
mod codex_home;
mod codex_settings;
mod launch;
mod preflight;
mod process;
mod threads;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use crossdex_gateway::Gateway;
use hyper_util::server::graceful::GracefulShutdown;

use self::arguments::CodexArguments;
use self::codex_home::CodexHome;
use self::launch::{Codex, Launch};
use crate::cli::RunArguments;
use crate::config::Config;
use crate::guard::Site;
use crate::logging::{self, Format};
use crate::selection::{self, Command};
use crate::token::Token;
use crate::{home, listener};

const LARGEST_LOG: u64 = 10 << 20;

pub async fn run(arguments: RunArguments) -> Result<ExitCode> {
    let mut flags = arguments.provider;
    let codex_arguments = CodexArguments::parse(arguments.codex)?;
    flags.model = codex_arguments.model.clone().or(flags.model);
    let config = Config::load(flags.config.as_deref())?;
    let gateway = Gateway::new(selection::settings(&flags, &config, Command::Run)?)?;
    let socket = listener::bind("127.0.0.1", arguments.port.unwrap_or(0)).await?;
    let state = home::state()?;
    logging::start(arguments.log_level, Format::Json, open_log(&state)?);
    preflight::check_provider(&gateway).await?;

    let codex_home = CodexHome::prepare(&state)?;
    let resumed = codex_arguments.resumed.as_ref().and_then(|thread| threads::last_model(&codex_home.path, thread));
    let model =
        preflight::choose_model(&gateway, resumed.filter(|_| flags.model.is_none()), codex_home.picked_model()).await?;
    let codex = Codex::find()?;

    // Whatever differs between two runs lives here, and not in the home that they share.
    let scratch = tempfile::Builder::new().prefix("run-").tempdir_in(&state)?;
    let (token_file, catalog_file) = (scratch.path().join("token"), scratch.path().join("catalog.json"));
    let token = Token::stored_at(&token_file)?;
    let mut models = gateway.models();
    models.retain(|other| other.id != model.id);
    models.insert(0, model.clone());
    home::write_private(&catalog_file, gateway.catalog(&models).to_string().as_bytes())?;
    let launch = Launch {
        home: &codex_home,
        model: &model,
        address: socket.local_addr()?,
        token_file: &token_file,
        catalog_file: &catalog_file,
        key: gateway.provider().key.as_ref(),
        key_variables: selection::key_variables(&flags, &config),
    };
    let command = launch.command(&codex, codex_arguments);

    let routes = listener::routes(gateway.clone(), Some(token), Site { is_loopback: true, public_url: None });
    let connections = GracefulShutdown::new();
    tokio::select! {
        exit = process::run_in_foreground(command) => exit,
        never = listener::accept(socket, routes, &connections) => never,
    }
}

/// Codex owns the screen, so the log goes to a file.
fn open_log(state: &Path) -> Result<File> {
    let path = state.join("run.log");
    if path.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
        let _ = std::fs::rename(&path, state.join("run.log.1"));
    }
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))
}
