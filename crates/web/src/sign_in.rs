//! One-time links, and the keys that browsers get for them.

use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::{Extension, Json};
use crossdex_server::access::{BROWSER, OWNER, issue};
use crossdex_server::token::{self, Token};
use crossdex_session::{Caller, Error, Scope};
use crossdex_store::GrantKind;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::state::{Hosted, Reply, ShownHost};

const LINK_LASTS: Duration = Duration::from_secs(600);
const KEY_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);

async fn grant(host: &ShownHost, kind: GrantKind, lasts: Duration) -> Result<Token, Error> {
    let caller = Caller {
        name: BROWSER.to_owned(),
        scope: Scope::Full,
    };
    issue(&host.store, kind, caller, Some(lasts), None)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))
}

/// Only for the owner: a named token could otherwise outlive its revocation.
pub(crate) async fn link(
    host: Hosted,
    Extension(caller): Extension<Caller>,
    address: String,
) -> Reply<Json<Value>> {
    if caller.name != OWNER {
        return Err(
            Error::Unauthorized("only the host's own token can make a link".to_owned()).into(),
        );
    }
    // In the fragment, which no server or proxy logs.
    let code = grant(&host, GrantKind::Link, LINK_LASTS).await?;
    Ok(Json(
        json!({ "url": format!("{address}#code={}", code.0.expose_secret()) }),
    ))
}

async fn use_up(host: &ShownHost, request: Request, kind: GrantKind) -> Result<bool, Error> {
    let Some(presented) = Token::presented_in(request.headers()).filter(Token::is_of_a_store)
    else {
        return Ok(false);
    };
    host.store
        .grants
        .redeem(&token::hash(&presented), kind)
        .await
}

pub(crate) async fn redeem(host: Hosted, request: Request) -> Reply<Json<Value>> {
    if !use_up(&host, request, GrantKind::Link).await? {
        return Err(Error::Unauthorized("This link was used or has expired.".to_owned()).into());
    }
    Ok(Json(
        json!({ "key": grant(&host, GrantKind::Browser, KEY_LASTS).await?.0.expose_secret() }),
    ))
}

pub(crate) async fn leave(host: Hosted, request: Request) -> Reply<StatusCode> {
    Ok(use_up(&host, request, GrantKind::Browser)
        .await
        .map(|_| StatusCode::NO_CONTENT)?)
}

pub(crate) async fn caller(Extension(caller): Extension<Caller>) -> Json<Caller> {
    Json(caller)
}
