//! The web page. The server writes all its HTML, through an escaping template, and a small script
//! puts that in place.
//!
//! It has no cookie, since those go to every port of a host. A browser keeps its key in the
//! origin's own storage and sends it as a bearer token, like any other client.

mod approvals;
mod batches;
mod charts;
mod deletion;
mod discarded;
mod files;
mod form;
mod format;
mod going_on;
mod heading;
mod items;
mod job_form;
mod list;
mod live;
mod manage;
mod markdown;
mod mcp_form;
mod patience;
mod pickers;
mod push;
mod race;
mod requests;
mod review;
mod send;
mod sign_in;
mod start;
mod state;
mod triggers;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use crossdex_host::{Address, Host, Triggers};
use crossdex_server::Routes;
use crossdex_session::PREFIXES;

pub use self::push::Pusher;
use self::state::ShownHost;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// `page` is where users find the page.
pub fn routes(host: Arc<Host>, address: Address, page: String) -> Routes {
    let host = Arc::new(ShownHost {
        sessions: host.clone(),
        store: host.store().clone(),
        triggers: Triggers::of(host.clone()),
        whole: host,
        address,
    });
    let open = files::routes()
        .route("/ui/", get(async || Redirect::to("../ui")))
        .route("/ui/sign-in", post(sign_in::redeem))
        .route("/ui/sign-out", post(sign_in::leave));
    let link = post(move |host, caller| sign_in::link(host, caller, page));
    let driving = PREFIXES.iter().fold(driving(), |routes, prefix| {
        routes.route(&format!("{prefix}/host/links"), link.clone())
    });
    let [watching, driving, open] = [watching(), driving, open]
        .map(|routes| routes.layer(map_response(protect)).with_state(host.clone()));
    Routes {
        watching,
        driving,
        open,
    }
}

/// What a `watch` token opens too.
fn watching() -> Router<Arc<ShownHost>> {
    Router::new()
        .route("/ui/caller", get(sign_in::caller))
        .route("/ui/new", get(start::page))
        .route("/ui/sessions", get(list::list))
        .route("/ui/sessions/{id}", get(live::follow))
        .route("/ui/sessions/{id}/manage", get(manage::page))
        .route("/ui/sessions/{id}/review", get(review::page))
        .route("/ui/races/{id}", get(race::page))
        .route("/ui/requests", get(requests::page))
        .route("/ui/triggers", get(triggers::list))
        .route("/ui/triggers/{id}", get(triggers::history))
}

/// All that changes something, or shows a file.
fn driving() -> Router<Arc<ShownHost>> {
    Router::new()
        .route("/ui/start", post(start::start))
        .route("/ui/new/defaults", get(job_form::defaults))
        .route("/ui/sessions/{id}/send", post(send::send))
        .route("/ui/sessions/{id}/interrupt", post(send::interrupt))
        .route("/ui/sessions/{id}/go-on", post(going_on::go_on))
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
        .route("/ui/sessions/{id}/delete", post(deletion::delete))
        .route("/ui/sessions/{id}/diff", get(review::diff))
        .route("/ui/sessions/{id}/scope", post(review::choose_scope))
        .route("/ui/sessions/{id}/file", get(review::files::one))
        .route("/ui/sessions/{id}/verdict", get(review::verdict::live))
        .route("/ui/sessions/{id}/comments", post(review::comments::send))
        .route("/ui/sessions/{id}/merge", post(review::actions::merge))
        .route("/ui/sessions/{id}/check", post(review::actions::check))
        .route("/ui/sessions/{id}/resolve", post(review::actions::resolve))
        .route("/ui/discarded", get(discarded::page))
        .route("/ui/sessions/{id}/undo", post(review::actions::undo))
        .route("/ui/sessions/{id}/push", post(review::actions::push))
        .route("/ui/races/{id}/check", post(race::check))
        .route(
            "/ui/batch/{action}",
            get(batches::sheet).post(batches::choose),
        )
        .route("/ui/batch/{action}/start", post(batches::start))
        .route("/ui/batches/{key}", get(batches::results))
        .route("/ui/triggers", post(triggers::add))
        .route("/ui/triggers/new", get(triggers::form))
        .route("/ui/triggers/{id}", post(triggers::act))
        .route("/ui/push/key", post(push::key))
        .route("/ui/push/subscribe", post(push::subscribe))
        .route("/ui/push/unsubscribe", post(push::unsubscribe))
        .layer(Extension(batches::Batches::default()))
        .layer(DefaultBodyLimit::max(form::LARGEST))
        .layer(from_fn(patience::with_a_pulse))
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
