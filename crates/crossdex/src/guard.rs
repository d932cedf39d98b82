//! Who may call: the token, and the checks that keep web pages out.

use std::sync::Arc;

use axum::Router;
use axum::extract::{OriginalUri, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use crossdex_gateway::is_loopback;
use crossdex_session::PREFIXES;
use url::{Host, Url};

use crate::token::Token;

pub struct Site {
    pub is_loopback: bool,
    pub scheme: &'static str,
    pub public_url: Option<Url>,
}

impl Site {
    pub const LOOPBACK: Self = Self { is_loopback: true, scheme: "http", public_url: None };

    fn objection(&self, headers: &HeaderMap) -> Option<&'static str> {
        let [host, origin] =
            [HOST, ORIGIN].map(|name| headers.get(name).map(|value| value.to_str().unwrap_or_default()));
        if host.is_some_and(|host| !self.answers_to(host)) {
            return Some(
                "this server does not answer to that Host; behind a reverse proxy, start it with --public-url",
            );
        }
        origin
            .is_some_and(|origin| !self.is_own(origin, host.unwrap_or_default()))
            .then_some("requests from other web origins are refused")
    }

    /// A foreign name that leads to loopback is a page's DNS trick.
    fn answers_to(&self, host: &str) -> bool {
        let is_public = |name: &str| {
            self.public_url.as_ref().and_then(Url::host_str).is_some_and(|public| public.eq_ignore_ascii_case(name))
        };
        !self.is_loopback
            || host.parse::<Authority>().is_ok_and(|host| is_loopback(host.host()) || is_public(host.host()))
    }

    fn is_own(&self, origin: &str, host: &str) -> bool {
        // Anyone can point a name of theirs at us, but not an address.
        let cannot_be_rebound =
            |host: Authority| is_loopback(host.host()) || !matches!(Host::parse(host.host()), Ok(Host::Domain(_)));
        self.public_url.as_ref().is_some_and(|public| public.origin().ascii_serialization() == origin)
            || (origin.split_once("://") == Some((self.scheme, host)) && host.parse().is_ok_and(cannot_be_rebound))
    }
}

/// In the shape that the route's own clients read.
pub fn refusal(request: &Request, status: StatusCode, code: &str, message: &str) -> Response {
    let uri = request.extensions().get::<OriginalUri>().map_or(request.uri(), |original| &original.0);
    if PREFIXES.iter().any(|prefix| uri.path().starts_with(prefix)) {
        crossdex_host::error_response(status, message)
    } else {
        crossdex_gateway::error_response(status, code, message)
    }
}

pub async fn same_site(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    match site.objection(request.headers()) {
        Some(reason) => refusal(&request, StatusCode::FORBIDDEN, "forbidden", reason),
        None => next.run(request).await,
    }
}

pub fn needing(token: Token, routes: Router) -> Router {
    routes.route_layer(from_fn_with_state(token, with_token))
}

async fn with_token(State(token): State<Token>, request: Request, next: Next) -> Response {
    let authorization = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    if authorization.is_some_and(|authorization| token.opens(authorization)) {
        return next.run(request).await;
    }
    let message = "send the crossdex token as `Authorization: Bearer TOKEN`";
    let mut response = refusal(&request, StatusCode::UNAUTHORIZED, "invalid_api_key", message);
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}
