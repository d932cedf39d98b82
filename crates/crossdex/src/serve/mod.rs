//! `crossdex serve`: the gateway and the sessions on one port.

mod guards;
mod health;
mod hosting;
mod models;
mod notices;
mod ports;
mod reload;
mod stopping;

use self::reload::{Reloader, Watched};
use axum::middleware::map_request_with_state;
use crossdex_setup::providers::GatewaySlot;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use crossdex_gateway::thread;
use crossdex_host::{Address, Host, SharedLimits};
use crossdex_server::{Connections, on_runtime};
use crossdex_setup::config::Config;
use crossdex_setup::variables::flag_or_variable;
use crossdex_setup::{home, own_token, secrets};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use self::guards::Guards;
use self::hosting::Hosting;
use self::ports::Ports;
use self::stopping::Signals;
use crate::cli::ServeArguments;
use crate::client::local::turn_to_start;
use crate::logging::{self, LogFormat};
use crossdex_bridge::SessionLogs;
use crossdex_bridge::usage::{Ledger, Spenders};

/// What one `serve` offers. Either half may be missing: the gateway with no provider, the sessions
/// on a read-only machine.
struct Service {
    gateway: Arc<GatewaySlot>,
    reloader: Arc<Reloader>,
    hosting: Option<Hosting>,
    ledger: Arc<Ledger>,
    page_url: String,
}

/// Runs the command.
pub async fn serve(mut arguments: ServeArguments) -> Result<ExitCode> {
    prepare_process(&mut arguments)?;
    let files = Watched::of(&arguments.provider);
    let mut config = Config::load(arguments.provider.config.as_deref())?;
    // It is one of the secrets, so it must exist by now. Why it cannot is said when it is needed.
    let _ = own_token::get();
    config.secrets = secrets::values(&config, arguments.store.as_deref());
    let gateway = Arc::<GatewaySlot>::default();
    reload::load(&gateway, &arguments.provider, &config)?;
    let mut signals = Signals::catch()?;
    // A command that sees the open port must not start a second host. It waits for this turn instead.
    let turn = match home::state() {
        Ok(state) if !arguments.background => turn_to_start(&state).await.ok(),
        _ => None,
    };
    let ports = Ports::bind(&arguments).await?;
    let service = Service::open(&arguments, &config, gateway, files, &ports).await?;
    drop(turn);
    let routes = service.routes(&arguments, &ports)?;

    let upstream = service
        .gateway
        .get()
        .map(|gateway| reload::upstreams(gateway));
    tracing::info!(target: "server", upstream, "listening on {}://{}", ports.site.scheme, ports.address);
    let connections = Connections::default();
    let local_routes = || service.session_routes(Address::Scheme("http"));
    tokio::select! {
        ended = ports.serve(&connections, routes, local_routes) => ended?,
        () = signals.next() => {}
        () = service.asked_to_stop() => {}
    }

    let grace = Duration::from_millis(arguments.graceful_shutdown_timeout);
    stopping::wind_down(&connections, service.host().as_deref(), signals, grace).await;
    service.ledger.flush().await;
    if let Some(host) = service.host() {
        host.store().close().await;
    }
    Ok(ExitCode::SUCCESS)
}

fn prepare_process(arguments: &mut ServeArguments) -> Result<()> {
    if arguments.background {
        // Apart from the terminal, so that closing it sends no signal here. A service is so already.
        let _ = rustix::process::setsid();
        let file = logging::open_file(home::state()?.join("host.log"))?;
        logging::start(arguments.log_level, LogFormat::Json, file);
        return Ok(());
    }
    read_generic_variables(arguments)?;
    let format = if std::io::stdout().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    };
    logging::start(arguments.log_level, format, std::io::stdout());
    Ok(())
}

/// These often belong to the user's own project, so only a `serve` that the user typed reads them.
fn read_generic_variables(arguments: &mut ServeArguments) -> Result<()> {
    let flags = &mut arguments.provider;
    if flags.provider.is_none() {
        flags.base_url = flag_or_variable(flags.base_url.take(), "BASE_URL")?;
    }
    flags.models = flag_or_variable(flags.models.take(), "MODELS_PATH")?;
    arguments.host = flag_or_variable(arguments.host.take(), "HOST")?;
    arguments.port = flag_or_variable(arguments.port, "PORT")?;
    arguments.log_level = flag_or_variable(arguments.log_level, "LOG_LEVEL")?;
    Ok(())
}

impl Service {
    async fn open(
        arguments: &ServeArguments,
        config: &Config,
        gateway: Arc<GatewaySlot>,
        files: Watched,
        ports: &Ports,
    ) -> Result<Self> {
        let limits = SharedLimits::new(config.limits.checked()?);
        let hosting = Hosting::open(arguments, config, &gateway, limits.clone(), ports).await?;
        let host = hosting.as_ref().map(|hosting| hosting.host.clone());

        let store = host.as_ref().map(|host| host.store().clone());
        let spenders = match &hosting {
            Some(hosting) => Spenders::OfAHost {
                host: hosting.host.clone(),
                keyring: hosting.access.clone(),
            },
            None => Spenders::Unnamed,
        };
        let ledger = Ledger::start(std::future::ready(store), limits.clone(), spenders);
        gateway.record_with(ledger.clone());
        if let Some(host) = &host {
            gateway.tell_losses_to(Arc::new(SessionLogs::of(host.clone())));
        }

        let page_url = ports.page_url();
        let webhook = flag_or_variable(arguments.webhook.clone(), "CROSSDEX_WEBHOOK")?
            .or(config.webhook.clone());
        if let Some(host) = &host {
            let notices = notices::Notices::start(host, webhook, page_url.clone())?;
            let triggers = crossdex_host::Triggers::of(host.clone());
            triggers
                .clone()
                .keep_running(move |notice| notices.tell_of_run(&triggers, notice));
            host.start_jobs();
        }
        let hangups = signal(SignalKind::hangup())?;
        let reloader = Reloader::new(
            gateway.clone(),
            hosting
                .as_ref()
                .map(|hosting| (hosting.host.clone(), hosting.agents.clone())),
            limits,
            arguments,
            files,
        );
        tokio::spawn(reloader.clone().watch(hangups));
        Ok(Self {
            gateway,
            reloader,
            hosting,
            ledger,
            page_url,
        })
    }

    fn host(&self) -> Option<Arc<Host>> {
        self.hosting.as_ref().map(|hosting| hosting.host.clone())
    }

    fn routes(&self, arguments: &ServeArguments, ports: &Ports) -> Result<Router> {
        let access = self.hosting.as_ref().map(|hosting| hosting.access.clone());
        let guards = Guards::new(access, arguments, &ports.site)?;
        let address = match &ports.site.public_url {
            Some(url) => Address::Public(url.to_string()),
            None => Address::Scheme(ports.site.scheme),
        };
        let models = models::routes(self.gateway.clone(), guards.models).route_layer(
            map_request_with_state(self.reloader.clone(), reload::before_request),
        );
        let health = health::routes(self.ledger.clone(), self.host(), guards.metrics);
        let sessions = self.session_routes(address).merge(health);
        let on_gateways_thread = on_runtime(thread::runtime()?.clone(), models);
        Ok(on_gateways_thread.merge(on_runtime(Handle::current(), sessions)))
    }

    fn session_routes(&self, address: Address) -> Router {
        match &self.hosting {
            Some(hosting) => hosting.routes(address, &self.page_url, &self.reloader),
            None => Router::new(),
        }
    }

    async fn asked_to_stop(&self) {
        match &self.hosting {
            Some(hosting) => hosting.asked_to_stop().await,
            None => std::future::pending().await,
        }
    }
}
