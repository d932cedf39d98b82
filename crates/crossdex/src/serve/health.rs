//! `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use crossdex_host::Host;
use crossdex_server::Guard;
use serde_json::json;

use crossdex_bridge::usage::Ledger;
use crossdex_bridge::usage::metrics;

/// The routes for readiness and for metrics.
pub fn routes(ledger: Arc<Ledger>, host: Option<Arc<Host>>, guard: Guard) -> Router {
    let checked = host.clone();
    let ready = async move || match checked.map_or(Ok(()), |host| host.check_ready()) {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ready" }))),
        Err(why) => (
            StatusCode::SERVICE_UNAVAILABLE,
            Json(json!({ "status": "not_ready", "message": why.to_string() })),
        ),
    };
    let figures = async move || {
        (
            [(CONTENT_TYPE, metrics::CONTENT_TYPE)],
            metrics::page(&ledger.metrics, host.as_deref()).await,
        )
    };
    guard
        .around(Router::new().route("/metrics", get(figures)))
        .route("/readyz", get(ready))
}
