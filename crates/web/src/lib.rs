//! The web page. The server writes all its HTML, through an escaping template, and a small script
//! puts that in place.
//!
//! It has no cookie, since those go to every port of a host. A browser keeps its key in the
//! origin's own storage and sends it as a bearer token, like any other client.

mod approvals;
mod charts;
mod form;
mod format;
mod heading;
mod items;
mod list;
mod live;
mod manage;
mod markdown;
mod mcp_form;
mod pickers;
mod race;
mod requests;
mod review;
mod send;
mod sign_in;
mod start;
mod state;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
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

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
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
    ("/ui/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/ui/forms.js", SCRIPT, include_str!("../page/forms.js")),
    ("/ui/host.js", SCRIPT, include_str!("../page/host.js")),
    ("/ui/list.js", SCRIPT, include_str!("../page/list.js")),
    ("/ui/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/ui/session.js", SCRIPT, include_str!("../page/session.js")),
];
/// Room for a message's images, in base64.
const LARGEST_FORM: usize = 32 << 20;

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
    let driving = driving
        .route("/ui/start", post(start::start))
        .route("/ui/sessions/{id}/send", post(send::send))
        .route("/ui/sessions/{id}/interrupt", post(send::interrupt))
        .route(
            "/ui/sessions/{id}/approvals/{approval}",
            post(approvals::answer),
        )
        .route("/ui/sessions/{id}/controls", get(manage::controls))
        .route("/ui/sessions/{id}/rename", post(manage::rename))
        .route("/ui/sessions/{id}/model", post(manage::change_model))
        .route("/ui/sessions/{id}/limits", post(manage::limit))
        .route("/ui/sessions/{id}/fork", post(manage::fork))
        .route("/ui/sessions/{id}/archive", post(manage::archive))
        .route("/ui/sessions/{id}/delete", post(manage::delete))
        .route("/ui/sessions/{id}/diff", get(review::diff))
        .route("/ui/sessions/{id}/merge", post(review::merge))
        .route("/ui/races/{id}/check", post(race::check))
        .layer(DefaultBodyLimit::max(LARGEST_FORM));
    let watching = Router::new()
        .route("/ui/caller", get(sign_in::caller))
        .route("/ui/new", get(start::page))
        .route("/ui/sessions", get(list::list))
        .route("/ui/sessions/{id}", get(live::follow))
        .route("/ui/sessions/{id}/manage", get(manage::page))
        .route("/ui/sessions/{id}/review", get(review::page))
        .route("/ui/races/{id}", get(race::page))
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
