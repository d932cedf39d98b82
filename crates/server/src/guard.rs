//! Who may call which routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{HOST, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use crossdex_session::{Caller, Scope};

use url::Url;

use crate::access::Keyring;
use crate::errors::turn_away;
use crate::site::is_loopback;
use crate::token::Token;

/// By who may call them. The first two go behind a [`Guard`], which adds the [`Caller`] to each
/// request.
pub struct Routes {
    /// These change nothing, and give out no file.
    pub watching: Router,
    pub driving: Router,
    /// These hold no secret, or have their own.
    pub open: Router,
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
        let Self::UnlessThrough(public) = self else {
            return matches!(self, Self::ToAll);
        };
        let is_direct = |host: Authority| {
            let is_public = public
                .host_str()
                .is_some_and(|name| name.eq_ignore_ascii_case(host.host()))
                && host.port_u16() == public.port();
            is_loopback(host.host()) && !is_public
        };
        // A proxy may put its own target in Host.
        let was_forwarded = headers.keys().any(|name| {
            ["forwarded", "via", "x-real-ip"].contains(&name.as_str())
                || name.as_str().starts_with("x-forwarded-")
        });
        !was_forwarded
            && headers
                .get(HOST)
                .and_then(|host| host.to_str().ok()?.parse().ok())
                .is_some_and(is_direct)
    }
}

/// Checks the token of each request to one area.
#[derive(Clone)]
pub struct Guard {
    pub access: Arc<Keyring>,
    pub area: Area,
    pub open: Open,
}

impl Guard {
    /// For a listener that has one token.
    pub fn of(token: Token, area: Area) -> Self {
        Self {
            access: Keyring::new(token, None),
            area,
            open: Open::ToNone,
        }
    }

    /// Has these routes refuse whoever may not use them.
    pub fn around(self, routes: Router) -> Router {
        routes.route_layer(from_fn_with_state(self, with_token))
    }

    fn objection(&self, caller: &Caller) -> Option<&'static str> {
        match (caller.scope, self.area) {
            (Scope::Full, _) | (Scope::Gateway, Area::Models) | (Scope::Watch, Area::Watching) => {
                None
            }
            (Scope::Watch, _) => Some(Caller::ONLY_WATCHES),
            (Scope::Gateway, _) => Some("this token opens only the gateway"),
        }
    }
}

async fn with_token(State(guard): State<Guard>, mut request: Request, next: Next) -> Response {
    let presented = Token::presented_in(request.headers());
    let connection = request.extensions().get().cloned();
    let identified = match &presented {
        Some(token) => guard.access.identify(token, connection.as_ref()).await,
        None => Ok(None),
    };
    match identified {
        Ok(Some(caller)) => {
            if let Some(objection) = guard.objection(&caller) {
                return turn_away(&request, StatusCode::FORBIDDEN, "forbidden", objection);
            }
            request.extensions_mut().insert(caller);
        }
        Ok(None)
            if guard.open.admits(request.headers())
                && !presented.is_some_and(|token| token.is_of_a_store()) => {}
        Ok(None) => return unauthorized(&request),
        Err(error) => {
            let message = format!("the token cannot be checked just now: {error}");
            return turn_away(
                &request,
                StatusCode::SERVICE_UNAVAILABLE,
                "server_is_overloaded",
                &message,
            );
        }
    }
    next.run(request).await
}

/// The answer to a request that has no valid token.
pub fn unauthorized(request: &Request) -> Response {
    let message = "send the crossdex token as `Authorization: Bearer TOKEN`";
    let mut response = turn_away(
        request,
        StatusCode::UNAUTHORIZED,
        "invalid_api_key",
        message,
    );
    response
        .headers_mut()
        .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}
