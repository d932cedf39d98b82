//! A port, and what every one of ours answers.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_rustls::TlsAcceptor;

use crate::connections::Connections;
use crate::errors::turn_away;
use crate::site::{Site, same_site};

/// Opens a port, or says what to do if it cannot.
pub async fn bind(host: &str, port: u16) -> Result<TcpListener> {
    TcpListener::bind((host.trim().trim_matches(['[', ']']), port))
        .await
        .map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                anyhow!(
                    "port {port} is in use; stop what listens there, or choose another with --port"
                )
            }
            _ => anyhow!("cannot listen on {host} port {port}: {error}; check --host and --port"),
        })
}

/// Has another runtime watch the socket and those that it accepts.
pub fn hand_over(socket: TcpListener, runtime: &Handle) -> std::io::Result<TcpListener> {
    let socket = socket.into_std()?;
    let _entered = runtime.enter();
    TcpListener::from_std(socket)
}

/// Where this machine finds a listener, which may be bound to every address.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, bound.port()).into()
    } else {
        bound
    }
}

/// Serves the routes with what every listener has: health, a JSON 404, and the checks that keep web
/// pages out.
pub async fn serve(
    connections: Connections,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    site: Site,
) {
    let not_found = async |request: Request| {
        let message = "there is no such route; the gateway's are GET /models, and POST /responses, /chat/completions, /messages and /models/MODEL:generateContent";
        turn_away(&request, StatusCode::NOT_FOUND, "not_found", message)
    };
    let routes = routes
        .route(
            "/healthz",
            get(|| async { Json(json!({ "status": "ok" })) }),
        )
        .fallback(not_found)
        .method_not_allowed_fallback(not_found)
        .layer(from_fn_with_state(Arc::new(site), same_site));
    connections.accept(socket, tls, routes, turn_away).await;
}
