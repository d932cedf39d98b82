//! An HTTP listener.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::guard::{self, Site};

/// A connection keeps its read buffer for as long as its reply streams.
const READ_BUFFER: usize = 64 << 10;
/// Longer than clients keep an idle connection, so that they are the ones to close it.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);
const HANDSHAKE: Duration = Duration::from_secs(10);

pub async fn bind(host: &str, port: u16) -> Result<TcpListener> {
    TcpListener::bind((host.trim().trim_matches(['[', ']']), port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("port {port} is in use; stop what listens there, or choose another with --port")
        }
        _ => anyhow!("cannot listen on {host} port {port}: {error}; check --host and --port"),
    })
}

/// Adds what every listener has: health, a JSON 404, and the checks that keep web pages out.
pub fn site(routes: Router, site: Site) -> Router {
    let not_found = async |request: Request| {
        let message = "there is no such route; the gateway's are POST /responses and GET /models";
        guard::refusal(&request, StatusCode::NOT_FOUND, "not_found", message)
    };
    routes
        .route("/healthz", get(|| async { Json(json!({ "status": "ok" })) }))
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        .layer(from_fn_with_state(Arc::new(site), guard::same_site))
}

/// The open connections of a listener. Each holds a receiver until it ends or becomes a WebSocket.
#[derive(Clone, Default)]
pub struct Connections(watch::Sender<()>);

impl Connections {
    /// Accepts connections until the future is dropped.
    pub async fn accept(self, listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let _ = socket.set_nodelay(true);
                    let (routes, draining) = (routes.clone(), self.0.subscribe());
                    match &tls {
                        None => tokio::spawn(serve(socket, routes, draining)),
                        Some(tls) => {
                            let handshake = tokio::time::timeout(HANDSHAKE, tls.accept(socket));
                            tokio::spawn(async move {
                                if let Ok(Ok(socket)) = handshake.await {
                                    serve(socket, routes, draining).await;
                                }
                            })
                        }
                    };
                }
                // Out of descriptors, most likely, which passes as streams end.
                Err(error) => {
                    tracing::warn!(target: "server", "could not accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    /// Closes each connection once its reply has ended.
    pub async fn drain(&self) {
        self.0.send_replace(());
        self.0.closed().await;
    }
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut draining: watch::Receiver<()>,
) {
    let connection = http1::Builder::new()
        .max_buf_size(READ_BUFFER)
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_CONNECTION)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes))
        .with_upgrades();
    tokio::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        Ok(()) = draining.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
