//! `crossdex serve`: the gateway and the sessions on one port.

mod agents;
mod destination;
mod health;
mod hosting;
mod launcher;

mod webhook;

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
use crossdex_gateway::{Gateway, error_response};
use crossdex_host::{Address, Host};
use crossdex_listener::Connections;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::hosting::Hosting;
use crate::access::Access;
use crate::cli::{ProviderArguments, ServeArguments};
use crate::config::Config;
use crate::environment::flag_or_variable;
use crate::guard::{Area, Guard, Open, Site};
use crate::ledger::Ledger;
use crate::logging::{self, Format};
use crate::selection::{self, Command};
use crate::token::{self, Token};
use crate::{listener, presence, tls};

const DEFAULT_HOST: &str = "127.0.0.1";
pub const DEFAULT_PORT: u16 = 4444;

pub async fn serve(mut arguments: ServeArguments) -> Result<ExitCode> {
    if arguments.background {
        // Apart from the terminal, so that closing it sends no signal here.
        rustix::process::setsid()?;
    } else {
        read_generic_variables(&mut arguments)?;
    }
    let format = if std::io::stdout().is_terminal() { Format::Text } else { Format::Json };
    logging::start(arguments.log_level, format, std::io::stdout);

    let (flags, config) = (&arguments.provider, Config::load(arguments.provider.config.as_deref())?);
    let settings = selection::is_wanted(flags, &config).then(|| selection::settings(flags, &config, Command::Serve));
    let gateway = settings.transpose()?.map(Gateway::new).transpose()?;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // A file that may not grow is then an error, as on a full disk, and not our end.
    let _too_large = signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ))?;
    let mut signalled = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let tls = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let tls = tls.map(|(certificate, key)| tls::acceptor(certificate, key)).transpose()?;
    let socket = bind(&arguments).await?;
    let (address, scheme) = (socket.local_addr()?, if tls.is_some() { "https" } else { "http" });
    let site = Site {
        is_loopback: address.ip().to_canonical().is_loopback(),
        scheme,
        public_url: arguments.public_url.clone(),
    };
    // The local commands could not check a certificate that is made out to the public name.
    let local = OptionFuture::from(tls.is_some().then(|| listener::bind(DEFAULT_HOST, 0))).await.transpose()?;
    let hosting =
        Hosting::open(&arguments, &config, gateway.as_ref(), local.as_ref().unwrap_or(&socket).local_addr()?).await?;
    let upstream = gateway.as_ref().map(|gateway| upstreams(gateway));
    let host = hosting.as_ref().map(|hosting| hosting.host.clone());
    tokio::spawn(reload_on(signal(SignalKind::hangup())?, gateway.clone(), host.clone(), flags.clone()));
    let (ledger, page) = (ledger_of(gateway.as_deref(), host.as_ref()), page_of(&site, address));
    if let (Some(url), Some(host)) =
        (flag_or_variable(arguments.webhook.clone(), "CROSSDEX_WEBHOOK")?.or(config.webhook), &host)
    {
        webhook::start(url, page.clone(), host.alerts())?;
    }
    let session_routes = |address| hosting.as_ref().map(|hosting| hosting.routes(address, &page)).unwrap_or_default();
    let public = site.public_url.as_ref().map_or(Address::Scheme(scheme), |url| Address::Public(url.to_string()));
    let [models, figures] = guards(hosting.as_ref(), &arguments, &site)?;
    let routes = gateway_routes(gateway, models).merge(session_routes(public)).merge(health::routes(
        ledger.clone(),
        host,
        figures,
    ));
    tracing::info!(target: "server", upstream, "listening on {scheme}://{address}");

    let connections = Connections::default();
    let local = local.map(|local| {
        listener::serve(connections.clone(), local, None, session_routes(Address::Scheme("http")), Site::LOOPBACK)
    });
    tokio::select! {
        () = signalled() => {}
        Some(()) = OptionFuture::from(hosting.as_ref().map(Hosting::asked_to_stop)) => {}
        () = listener::serve(connections.clone(), socket, tls, routes, site) => {}
        Some(()) = OptionFuture::from(local) => {}
    }
    tracing::info!(target: "server", "stopping once open streams and turns have finished");
    let deadline = async {
        tokio::select! {
            () = signalled() => {}
            () = tokio::time::sleep(Duration::from_millis(arguments.graceful_shutdown_timeout)) => {
                tracing::warn!(target: "server", "cutting the streams and turns that are still open");
            }
        }
    };
    let deadline = deadline.shared();
    let streams = async {
        tokio::select! { () = connections.drain() => {}, () = deadline.clone() => {} }
    };
    let turns = OptionFuture::from(hosting.as_ref().map(|hosting| hosting.host.shut_down(deadline.clone())));
    tokio::join!(streams, turns);
    connections.cut().await;
    ledger.flush().await;
    Ok(ExitCode::SUCCESS)
}

fn upstreams(gateway: &Gateway) -> String {
    gateway.routing().providers().map(|provider| provider.base_url.to_string()).collect::<Vec<_>>().join(" ")
}

async fn reload_on(
    mut hangups: Signal,
    gateway: Option<Arc<Gateway>>,
    host: Option<Arc<Host>>,
    flags: ProviderArguments,
) {
    while hangups.recv().await.is_some() {
        let (gateway, flags) = (gateway.clone(), flags.clone());
        // A key's command may take its time.
        let reloaded = tokio::task::spawn_blocking(move || {
            let gateway = gateway.context("this server was started with no provider, so it must be restarted")?;
            gateway.reload(selection::settings(&flags, &Config::load(flags.config.as_deref())?, Command::Serve)?)?;
            anyhow::Ok(upstreams(&gateway))
        });
        match reloaded.await.map_err(Into::into).and_then(|outcome| outcome) {
            Ok(upstream) => {
                OptionFuture::from(host.as_ref().map(|host| host.forget_models())).await;
                tracing::info!(target: "server", upstream, "reloaded the config");
            }
            Err(error) => tracing::error!(target: "server", "keeping the old config: {error:#}"),
        }
    }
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

async fn bind(arguments: &ServeArguments) -> Result<TcpListener> {
    // On its last port if it can, where TUIs that lost it are looking for it.
    if arguments.background {
        let last = listener::bind(DEFAULT_HOST, presence::last_port().unwrap_or(0)).await;
        return if last.is_ok() { last } else { listener::bind(DEFAULT_HOST, 0).await };
    }
    listener::bind(arguments.host.as_deref().unwrap_or(DEFAULT_HOST), arguments.port.unwrap_or(DEFAULT_PORT)).await
}

fn ledger_of(gateway: Option<&Gateway>, host: Option<&Arc<Host>>) -> Arc<Ledger> {
    let ledger = Ledger::start(std::future::ready(host.map(|host| host.store().clone())));
    ledger.host.get_or_init(|| host.map(Arc::downgrade).unwrap_or_default());
    gateway.into_iter().for_each(|gateway| gateway.record_with(ledger.clone()));
    ledger
}

/// Where a browser finds the web page.
fn page_of(site: &Site, address: SocketAddr) -> String {
    let address = listener::reachable(address);
    let base = site.public_url.as_ref().map_or_else(|| format!("{}://{address}", site.scheme), ToString::to_string);
    format!("{}/ui", base.trim_end_matches('/'))
}

/// For the gateway's routes, and for the metrics.
fn guards(hosting: Option<&Hosting>, arguments: &ServeArguments, site: &Site) -> Result<[Guard; 2]> {
    let is_chosen = Token::from_variable(token::VARIABLE).is_some();
    let is_private = site.is_loopback && !is_chosen && !arguments.background;
    let is_open = is_private || arguments.no_auth;
    let [to_models, to_figures] = match &site.public_url {
        _ if arguments.no_auth => {
            [Open::ToAll, if is_private && site.public_url.is_none() { Open::ToAll } else { Open::ToNone }]
        }
        _ if !is_private => [Open::ToNone, Open::ToNone],
        Some(public) => [Open::UnlessThrough(public.clone()), Open::ToNone],
        None => [Open::ToAll, Open::ToAll],
    };
    if !is_open && !is_chosen {
        tracing::info!(target: "server", "clients need the token in {}", token::file()?.display());
    }
    let access = match hosting {
        Some(hosting) => hosting.access.clone(),
        // There may be nowhere to keep one.
        None => Access::new(
            if is_open && !is_chosen && (arguments.no_auth || site.public_url.is_none()) {
                Token::random()?
            } else {
                Token::local()?
            },
            None,
        ),
    };
    Ok([
        Guard { access: access.clone(), area: Area::Models, open: to_models },
        Guard { access, area: Area::Watching, open: to_figures },
    ])
}

fn gateway_routes(gateway: Option<Arc<Gateway>>, guard: Guard) -> Router {
    let Some(gateway) = gateway else {
        let message = "no provider is chosen; start crossdex serve with --base-url URL or --provider NAME";
        tracing::warn!(target: "server", "{message}. Sessions run on your own Codex login");
        let refuse = any(async move || error_response(StatusCode::SERVICE_UNAVAILABLE, "no_provider", message));
        let routes = Router::new().route("/responses", refuse.clone()).route("/models", refuse);
        return routes.clone().nest("/v1", routes);
    };
    guard.around(crossdex_gateway::router(gateway))
}
