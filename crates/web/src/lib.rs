//! The web page. The server writes all its HTML, through an escaping template, and a small script
//! puts that in place.
//!
//! It has no cookie, since those go to every port of a host. A browser keeps its key in the
//! origin's own storage and sends it as a bearer token, like any other client.

mod approvals;
mod charts;
mod format;
mod items;
mod live;
mod markdown;
mod requests;
mod sessions;
mod sign_in;
mod state;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use crossdex_server::Routes;
use crossdex_session::PREFIXES;

pub use self::state::ShownHost;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const FILES: [(&str, &str, &str); 6] = [
    (
        "/ui",
        "text/html; charset=utf-8",
        include_str!("../page/index.html"),
    ),
    (
        "/ui/style.css",
        "text/css; charset=utf-8",
        include_str!("../page/style.css"),
    ),
    (
        "/ui/icon.svg",
        "image/svg+xml",
        include_str!("../page/icon.svg"),
    ),
    (
        "/ui/main.js",
        "text/javascript; charset=utf-8",
        include_str!("../page/main.js"),
    ),
    (
        "/ui/host.js",
        "text/javascript; charset=utf-8",
        include_str!("../page/host.js"),
    ),
    (
        "/ui/session.js",
        "text/javascript; charset=utf-8",
        include_str!("../page/session.js"),
    ),
];

/// `address` is where users find the page.
pub fn routes(host: ShownHost, address: String) -> Routes {
    let host = Arc::new(host);
    let files = FILES
        .iter()
        .fold(Router::new(), |files, &(path, kind, text)| {
            files.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
        });
    let open = files
        .route("/ui/", get(async || Redirect::to("../ui")))
        .route("/ui/sign-in", post(sign_in::redeem));
    let open = open.route("/ui/sign-out", post(sign_in::leave));
    let link = post(move |host, caller| sign_in::link(host, caller, address));
    let driving = PREFIXES.iter().fold(Router::new(), |routes, prefix| {
        routes.route(&format!("{prefix}/host/links"), link.clone())
    });
    let watching = Router::new()
        .route("/ui/caller", get(sign_in::caller))
        .route("/ui/new", get(sessions::form))
        .route("/ui/sessions", get(sessions::list))
        .route("/ui/sessions/{id}", get(live::follow))
        .route("/ui/requests", get(requests::page));
    let [watching, driving, open] = [watching, driving, open]
        .map(|routes| routes.layer(map_response(protect)).with_state(host.clone()));
    Routes {
        watching,
        driving,
        open,
    }
}

/// Sends a browser that asks for the bare address to the page.
pub async fn front_door(request: Request, next: Next) -> Response {
    let wants_a_page = request
        .headers()
        .get(ACCEPT)
        .is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"));
    if wants_a_page && request.uri().path() == "/" {
        Redirect::to("ui").into_response()
    } else {
        next.run(request).await
    }
}

async fn protect(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}
