//! The ports that `serve` listens on.

use std::net::SocketAddr;

use anyhow::Result;
use axum::Router;
use crossdex_gateway::thread;
use crossdex_server::{Connections, Site, port, tls};
use crossdex_setup::presence;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::cli::{DEFAULT_PORT, ServeArguments};

const DEFAULT_HOST: &str = "127.0.0.1";

/// The open ports, before they are served.
pub struct Ports {
    main: TcpListener,
    tls: Option<TlsAcceptor>,
    /// Only beside TLS. The local commands could not check a certificate that is made out to the
    /// public name.
    local: Option<TcpListener>,
    pub address: SocketAddr,
    pub site: Site,
}

impl Ports {
    /// Opens those that the arguments ask for.
    pub async fn bind(arguments: &ServeArguments) -> Result<Self> {
        let tls = match (&arguments.tls_cert, &arguments.tls_key) {
            (Some(certificate), Some(key)) => Some(tls::acceptor(certificate, key)?),
            _ => None,
        };
        let main = bind_main(arguments).await?;
        let local = match tls {
            Some(_) => Some(port::bind(DEFAULT_HOST, 0).await?),
            None => None,
        };
        let address = main.local_addr()?;
        let site = Site {
            is_loopback: address.ip().to_canonical().is_loopback(),
            scheme: if tls.is_some() { "https" } else { "http" },
            public_url: arguments.public_url.clone(),
        };
        Ok(Self {
            main,
            tls,
            local,
            address,
            site,
        })
    }

    /// Where the local commands find this host.
    pub fn local_address(&self) -> Result<SocketAddr> {
        Ok(self.local.as_ref().unwrap_or(&self.main).local_addr()?)
    }

    /// Where a browser finds the web page.
    pub fn page_url(&self) -> String {
        let base = match &self.site.public_url {
            Some(public) => public.to_string(),
            None => format!("{}://{}", self.site.scheme, port::reachable(self.address)),
        };
        format!("{}/ui", base.trim_end_matches('/'))
    }

    /// Ends only if it cannot begin. Dropping it closes the ports, and leaves the open connections.
    pub async fn serve(
        self,
        connections: &Connections,
        routes: Router,
        local_routes: impl FnOnce() -> Router,
    ) -> Result<()> {
        // The gateway's thread accepts, so that a new request for a model never waits for the other.
        let socket = port::hand_over(self.main, thread::runtime()?)?;
        let main = thread::run(port::serve(
            connections.clone(),
            socket,
            self.tls,
            routes,
            self.site,
        ));
        let Some(socket) = self.local else {
            return Ok(main.await?);
        };
        let local = port::serve(
            connections.clone(),
            socket,
            None,
            local_routes(),
            Site::LOOPBACK,
        );
        tokio::select! {
            ended = main => Ok(ended?),
            () = local => Ok(()),
        }
    }
}

async fn bind_main(arguments: &ServeArguments) -> Result<TcpListener> {
    if !arguments.background {
        let host = arguments.host.as_deref().unwrap_or(DEFAULT_HOST);
        return port::bind(host, arguments.port.unwrap_or(DEFAULT_PORT)).await;
    }
    // On its last port if it can, where TUIs that lost it are looking for it.
    match port::bind(DEFAULT_HOST, presence::last_port().unwrap_or(0)).await {
        Ok(socket) => Ok(socket),
        Err(_) => port::bind(DEFAULT_HOST, 0).await,
    }
}
