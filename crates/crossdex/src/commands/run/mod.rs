//! `crossdex run`: a private gateway, and the user's Codex on it.

mod afterword;
mod arguments;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use anyhow::ensure;
use crossdex_bridge::agents::Interface;
use crossdex_bridge::{Launch, PrivateGateway};
use crossdex_gateway::{CatalogModel, Gateway, Routing, Toolset};
use crossdex_host::SharedLimits;
use crossdex_seal::veil;
use crossdex_server::port;
use crossdex_setup::codex::notes::ThreadFiles;
use crossdex_setup::codex::{CodexHome, Program, foreground, threads};
use crossdex_setup::config::Config;
use crossdex_setup::providers::{ProviderArguments, Wanted, preflight, selection};
use crossdex_setup::{home, presence, secrets, store, tell};
use tokio::net::TcpListener;
use tokio::process::Command;

use self::afterword::Afterword;
use self::arguments::CodexArguments;
use super::first_run;
use crate::cli::RunArguments;
use crate::logging::LogLevel;
use crate::logging::{self, LogFormat};
use crossdex_bridge::usage::{Ledger, Spenders};

/// Runs the command.
pub async fn run(mut arguments: RunArguments) -> Result<ExitCode> {
    let config = Config::load(arguments.provider.config.as_deref())?;
    let Some(on) = arguments.on.take() else {
        return run_codex(arguments, config).await;
    };
    let model = &mut arguments.provider.model;
    ensure!(
        on.model.is_none() || model.is_none(),
        "give the model in --on or in --model, not both"
    );
    *model = on.model.or(model.take());
    match Interface::named(&on.agent, &config)? {
        Some(interface) => run_another(&interface, arguments, config).await,
        None => run_codex(arguments, config).await,
    }
}

async fn run_codex(arguments: RunArguments, mut config: Config) -> Result<ExitCode> {
    let mut flags = arguments.provider;
    let codex_arguments = CodexArguments::parse(arguments.codex)?;
    flags.model = codex_arguments.model.clone().or(flags.model);
    let state = home::state()?;
    if presence::running(&state)?.is_none() {
        CodexHome::move_sessions_out(&state)?;
    }
    let codex_home = CodexHome::for_run(&state)?;
    let resumed = codex_arguments
        .resumed
        .as_ref()
        .and_then(|thread| threads::last_model(&codex_home.path, thread));
    let wish = flags
        .model
        .clone()
        .or(resumed.clone())
        .or(config.model.clone())
        .or(codex_home.picked_model());
    let (gateway, socket) = open_gateway(
        &flags,
        &mut config,
        wish.as_deref(),
        arguments.toolset,
        arguments.port,
        arguments.log_level,
    )
    .await?;
    let routing = gateway.routing();
    let names_a_provider = flags.provider.is_some() || flags.base_url.is_some();
    let model = starting_model(
        &routing,
        &codex_home,
        if flags.model.is_none() { resumed } else { None },
        names_a_provider,
    )
    .await?;
    if let Some(warning) = &preflight::window_warning(&routing, &model) {
        tell(warning);
    }
    let is_chosen = names_a_provider || flags.model.is_some();
    gateway.keep_threads_in_place(Box::new(ThreadFiles::in_state(
        &state,
        (!is_chosen).then(|| model.id.clone()),
    )?));
    let codex = Program::codex()?;
    codex.check_version(&codex_home.path).await?;

    let keys = selection::keys(&flags, &config, Some(&gateway));
    let ledger = start_ledger(&config)?;
    gateway.record_with(ledger.clone());
    let afterword = Arc::new(Afterword::default());
    gateway.tell_losses_to(afterword.clone());
    let private = PrivateGateway::start(gateway, socket, &state)?;
    let mut command = Launch {
        home: &codex_home,
        model: &model,
        private: &private,
        keys: &keys,
        environment: std::env::vars_os().collect(),
        session: None,
        is_sealed: false,
        may_sign_in: true,
    }
    .command(&codex)?;
    command
        .args(
            codex_arguments
                .overrides
                .iter()
                .flat_map(|setting| ["-c", setting]),
        )
        .args(codex_arguments.rest);
    let command = without_key_files(command, &flags, &config, &private).await;
    let began = SystemTime::now();
    let outcome = foreground::run(command).await;
    say_how_to_resume(&codex_home, began, &flags);
    ledger.flush().await;
    outcome.map(|code| afterword.say(code))
}

async fn run_another(
    interface: &Interface,
    arguments: RunArguments,
    mut config: Config,
) -> Result<ExitCode> {
    let flags = &arguments.provider;
    let wish = flags.model.clone().or(config.model.clone());
    let (gateway, socket) = open_gateway(
        flags,
        &mut config,
        wish.as_deref(),
        arguments.toolset,
        arguments.port,
        arguments.log_level,
    )
    .await?;
    let model = preflight::choose_model(&gateway.routing(), None, None).await?;
    let keys = selection::keys(flags, &config, Some(&gateway));
    let ledger = start_ledger(&config)?;
    gateway.record_with(ledger.clone());
    let afterword = Arc::new(Afterword::default());
    gateway.tell_losses_to(afterword.clone());
    let private = PrivateGateway::start(gateway, socket, &home::state()?)?;
    let mut command = interface.command(&private, &model, &keys)?;
    command.args(arguments.codex);
    let command = without_key_files(command, flags, &config, &private).await;
    let outcome = foreground::run(command).await;
    ledger.flush().await;
    outcome.map(|code| afterword.say(code))
}

/// Hides the files with crossdex's own secrets from the agent, where that is possible.
async fn without_key_files(
    command: Command,
    flags: &ProviderArguments,
    config: &Config,
    private: &PrivateGateway,
) -> Command {
    if !config.sandbox.hide_keys {
        return command;
    }
    let secrets = private.gateway.routing().secrets();
    veil::around(command, secrets::files(flags.config.as_deref(), &secrets)).await
}

/// `wish` is the model that the user would like to start on.
async fn open_gateway(
    flags: &ProviderArguments,
    config: &mut Config,
    wish: Option<&str>,
    toolset: Option<Toolset>,
    port: Option<u16>,
    log_level: Option<LogLevel>,
) -> Result<(Arc<Gateway>, TcpListener)> {
    first_run::for_run(flags, config, wish).await?;
    config.secrets = secrets::values(config, None);
    let mut settings = selection::settings(flags, config, Wanted::ForRun)?;
    let of_providers = settings
        .providers
        .iter_mut()
        .map(|provider| &mut provider.facts);
    for facts in of_providers.chain(settings.models.values_mut()) {
        facts.toolset = toolset.or(facts.toolset);
    }
    let gateway = Gateway::new(settings)?;
    let socket = port::bind("127.0.0.1", port.unwrap_or(0)).await?;
    // The agent owns the screen.
    logging::start(
        log_level,
        LogFormat::Json,
        logging::open_file(home::state()?.join("run.log"))?,
    );
    preflight::check_providers(&gateway.routing()).await?;
    Ok((gateway, socket))
}

fn start_ledger(config: &Config) -> Result<Arc<Ledger>> {
    let address = store::in_use(None, config)?;
    let store = async move {
        store::visit(&address)
            .await
            .inspect_err(|error| tracing::warn!(target: "usage", "keeping no usage: {error:#}"))
            .ok()
    };
    let limits = SharedLimits::new(config.limits.checked()?);
    let folder = std::env::current_dir()?.display().to_string();
    Ok(Ledger::start(store, limits, Spenders::OfARun { folder }))
}

fn say_how_to_resume(home: &CodexHome, began: SystemTime, flags: &ProviderArguments) {
    if let Some(thread) = threads::written_since(&home.path, began) {
        tell(&format!(
            "plain `codex resume` does not have this thread; use `crossdex run{} -- resume {thread}`",
            provider_flags(flags)
        ));
    }
}

async fn starting_model(
    routing: &Routing,
    home: &CodexHome,
    mut resumed: Option<String>,
    names_a_provider: bool,
) -> Result<CatalogModel> {
    if names_a_provider {
        // The user has named where the thread is to go.
        resumed.take_if(|model| !routing.knows_model(model));
    } else if let Some(model) = &resumed {
        preflight::check_thread_can_go_on(routing, model).await?;
    }
    let of_plain_codex = if routing.backends[0].provider().is_plan() {
        home.users_model()
    } else {
        None
    };
    let picked = home
        .picked_model()
        .filter(|model| routing.knows_model(model));
    preflight::choose_model(
        routing,
        resumed,
        picked.or(of_plain_codex.map(|model| format!("chatgpt/{model}"))),
    )
    .await
}

fn provider_flags(flags: &ProviderArguments) -> String {
    let given = [
        ("--provider", flags.provider.clone()),
        (
            "--base-url",
            flags.base_url.as_ref().map(ToString::to_string),
        ),
        ("--api-key-env", flags.api_key_env.clone()),
    ];
    given
        .into_iter()
        .filter_map(|(flag, value)| Some(format!(" {flag} {}", shlex::try_quote(&value?).ok()?)))
        .collect()
}
