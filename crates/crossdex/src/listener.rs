//! The HTTP listener that `serve` and `run` share.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use crossdex_gateway::{Gateway, error_response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::net::TcpListener;

use crate::guard::{self, Site};
use crate::token::Token;

/// A connection keeps its read buffer for as long as its reply streams.
const READ_BUFFER: usize = 64 << 10;
/// Longer than clients keep an idle connection, so that they are the ones to close it.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);

pub async fn bind(host: &str, port: u16) -> Result<TcpListener> {
    TcpListener::bind((host.trim().trim_matches(['[', ']']), port)).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("port {port} is in use; stop what listens there, or choose another with --port")
        }
        _ => anyhow!("cannot listen on {host} port {port}: {error}; check --host and --port"),
    })
}

pub fn routes(gateway: Arc<Gateway>, token: Option<Token>, site: Site) -> Router {
    let mut routes = crossdex_gateway::router(gateway);
    if let Some(token) = token {
        routes = routes.route_layer(from_fn_with_state(token, guard::with_token));
    }
    let not_found = || async {
        error_response(
            StatusCode::NOT_FOUND,
            "not_found",
            "the routes are POST /responses, GET /models and GET /healthz",
        )
    };
    routes
        .route("/healthz", get(|| async { Json(json!({ "status": "ok" })) }))
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        .layer(from_fn_with_state(Arc::new(site), guard::same_site))
}

/// Accepts connections until the future is dropped. `connections` can then wait for the open ones.
pub async fn accept(listener: TcpListener, routes: Router, connections: &GracefulShutdown) -> ! {
    let mut http = http1::Builder::new();
    http.max_buf_size(READ_BUFFER).timer(TokioTimer::new()).header_read_timeout(IDLE_CONNECTION);
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                let _ = socket.set_nodelay(true);
                tokio::spawn(
                    connections
                        .watch(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes.clone()))),
                );
            }
            // Out of descriptors, most likely, which passes as streams end.
            Err(error) => {
                tracing::warn!(target: "server", "could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
