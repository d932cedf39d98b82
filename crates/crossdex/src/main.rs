//! The `crossdex` command.

mod access;
mod cli;
mod client;
mod codex;
mod config;
mod doctor;
mod environment;
mod guard;
mod home;
mod inventory;
mod ledger;
mod listener;
mod logging;
mod metrics;
mod output;
mod preflight;
mod presence;
mod profile;
mod provider;
mod run;
mod selection;
mod serve;
mod store;
mod tls;
mod token;
mod ui;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::CommandFactory;

use crate::cli::{Cli, Command, ConfigCommand, StoreCommand};

fn main() -> ExitCode {
    execute(cli::parse().command).unwrap_or_else(|error| {
        // As when the output goes to `head`.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        tell(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    // One thread: a token then never hops between threads on its way through.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(crossdex_gateway::rest_if_busy)
        .build()?;
    // Once glibc has freed a block this large it keeps smaller ones, so a history's pages are not mapped anew each time.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(20 << 20)));
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(arguments) => run::run(arguments).await,
            Command::Serve(arguments) => serve::serve(*arguments).await,
            Command::Attach(arguments) => client::attach::attach(arguments).await,
            Command::Proxy(arguments) => client::proxy::proxy(arguments).await,
            Command::Sessions(arguments) => client::sessions::sessions(arguments).await,
            Command::Doctor(arguments) => doctor::doctor(arguments).await,
            Command::Providers(arguments) => inventory::providers(&arguments),
            Command::Models(arguments) => inventory::models(&arguments).await,
            Command::Config(ConfigCommand::Codex(arguments)) => profile::profile(&arguments).await,
            Command::Status { json } => client::local::status(json).await,
            Command::Usage(arguments) => store::usage::usage(arguments).await,
            Command::Token(arguments) => store::tokens::token(arguments).await,
            Command::Store(StoreCommand::Copy { from, to }) => store::copy(&from, &to).await,
            Command::Store(StoreCommand::Backup { file, store }) => store::back_up(&file, &store).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "crossdex", &mut script);
                Ok(std::io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
            }
            Command::Stop => client::local::stop().await,
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// One line for the user, on stderr.
fn tell(message: &str) {
    let _ = writeln!(std::io::stderr(), "crossdex: {}", logging::one_line(message));
}
