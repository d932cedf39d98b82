//! The `crossdex` command.

mod asking;
mod cli;
mod client;
mod commands;
mod logging;
mod output;
mod serve;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use crossdex_setup::tell;

use crate::cli::{Cli, Command, ConfigCommand, StoreCommand};
use crate::commands::{
    attach, config, doctor, inventory, proxy, run, sessions, status, stop, store, token, usage,
};

fn main() -> ExitCode {
    crossdex_seal::step_inside();
    execute(cli::parse().command).unwrap_or_else(|error| {
        // As when the output goes to `head`.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        tell(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    // The commands and the sessions run here. The gateway has a thread of its own.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(arguments) => run::run(arguments).await,
            Command::Serve(arguments) => serve::serve(*arguments).await,
            Command::Attach(arguments) => attach::attach(arguments).await,
            Command::Proxy(arguments) => proxy::proxy(arguments).await,
            Command::AppServer(arguments) => commands::app_server::app_server(arguments).await,
            Command::Task(arguments) => commands::task::task(*arguments).await,
            Command::Trigger(arguments) => commands::trigger::trigger(arguments).await,
            Command::Service(command) => commands::service::service(command).await,
            Command::Sessions(arguments) => sessions::sessions(arguments).await,
            Command::Doctor(arguments) => doctor::doctor(arguments).await,
            Command::Providers(arguments) => commands::providers::providers(arguments).await,
            Command::Models(arguments) => inventory::models(&arguments).await,
            Command::Config(ConfigCommand::Codex(arguments)) => config::profile(&arguments).await,
            Command::Status { json } => status::status(json).await,
            Command::Usage(arguments) => usage::usage(arguments).await,
            Command::Token(arguments) => token::token(arguments).await,
            Command::Store(StoreCommand::Copy { from, to }) => store::copy(&from, &to).await,
            Command::Store(StoreCommand::Backup { file, store }) => {
                store::back_up(&file, &store).await
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "crossdex", &mut script);
                Ok(std::io::stdout()
                    .write_all(&script)
                    .map(|()| ExitCode::SUCCESS)?)
            }
            Command::Stop { force } => stop::stop(force).await,
            Command::Restart { force } => stop::restart(force).await,
            Command::Reload => commands::reload::reload().await,
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    logging::flush();
    outcome
}
