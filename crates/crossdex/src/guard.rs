//! Who may call: the token, and the checks that keep web pages out.

use std::sync::Arc;

use axum::Router;
use axum::extract::{OriginalUri, Request, State};
use axum::http::header::{HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use crossdex_gateway::{Origin, is_loopback};
use crossdex_session::{Caller, PREFIXES, Scope};
use futures_util::future::OptionFuture;
use url::{Host, Url};

use crate::access::Access;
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

/// What a group of routes gives access to.
#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Models,
    /// Reading sessions. A route that can do more gives the sessions its [`Caller`]'s view of them.
    Watching,
    /// Changing sessions, and their files.
    Driving,
}

/// Who needs no token, though a named one still counts.
#[derive(Clone)]
pub enum Open {
    ToNone,
    ToAll,
    /// All but those who come through the reverse proxy at this URL.
    UnlessThrough(Url),
}

impl Open {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let Self::UnlessThrough(public) = self else { return matches!(self, Self::ToAll) };
        let is_direct = |host: Authority| {
            let is_public = public.host_str().is_some_and(|name| name.eq_ignore_ascii_case(host.host()))
                && host.port_u16() == public.port();
            is_loopback(host.host()) && !is_public
        };
        // A proxy may put its own target in Host.
        let was_forwarded = headers.keys().any(|name| {
            ["forwarded", "via", "x-real-ip"].contains(&name.as_str()) || name.as_str().starts_with("x-forwarded-")
        });
        !was_forwarded && headers.get(HOST).and_then(|host| host.to_str().ok()?.parse().ok()).is_some_and(is_direct)
    }
}

#[derive(Clone)]
pub struct Guard {
    pub access: Arc<Access>,
    pub area: Area,
    pub open: Open,
}

impl Guard {
    /// For a listener that has one token.
    pub fn of(token: Token, area: Area) -> Self {
        Self { access: Access::new(token, None), area, open: Open::ToNone }
    }

    pub fn around(self, routes: Router) -> Router {
        routes.route_layer(from_fn_with_state(self, with_token))
    }

    fn objection(&self, caller: &Caller) -> Option<&'static str> {
        match (caller.scope, self.area) {
            (Scope::Full, _) | (Scope::Gateway, Area::Models) | (Scope::Watch, Area::Watching) => None,
            (Scope::Watch, _) => Some(Caller::ONLY_WATCHES),
            (Scope::Gateway, _) => Some("this token opens only the gateway"),
        }
    }
}

async fn with_token(State(guard): State<Guard>, mut request: Request, next: Next) -> Response {
    let (presented, connection) = (Token::presented_in(request.headers()), request.extensions().get().cloned());
    let identified =
        OptionFuture::from(presented.as_ref().map(|token| guard.access.identify(token, connection.as_ref())));
    match identified.await.unwrap_or(Ok(None)) {
        Ok(Some(caller)) => {
            if let Some(objection) = guard.objection(&caller) {
                return refusal(&request, StatusCode::FORBIDDEN, "forbidden", objection);
            }
            request.extensions_mut().insert(Origin { token: Some(caller.name.clone()), ..Origin::default() });
            request.extensions_mut().insert(caller);
        }
        Ok(None) if guard.open.admits(request.headers()) && !presented.is_some_and(|token| token.is_of_a_store()) => {}
        Ok(None) => {
            let message = "send the crossdex token as `Authorization: Bearer TOKEN`";
            let mut response = refusal(&request, StatusCode::UNAUTHORIZED, "invalid_api_key", message);
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return response;
        }
        Err(error) => {
            let message = format!("the token cannot be checked just now: {error}");
            return refusal(&request, StatusCode::SERVICE_UNAVAILABLE, "server_is_overloaded", &message);
        }
    }
    next.run(request).await
}
