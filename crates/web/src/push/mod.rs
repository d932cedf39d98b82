//! Web Push: the routes by which a browser asks for it, and the sending.

mod sender;

use axum::Json;
use axum::http::HeaderMap;
use crossdex_server::access::OWNER;
use crossdex_server::token::{self, Token};
use crossdex_store::Subscription;
use serde_json::{Value, json};

pub use self::sender::Pusher;
use self::sender::{Recipient, Signer};
use crate::state::{Asker, Hosted, Reply};

pub(crate) async fn key(host: Hosted) -> Reply<Json<Value>> {
    Ok(Json(
        json!({ "key": Signer::of(&host.store).await?.public_key() }),
    ))
}

/// It ends with the token that asked, so a lost phone is told nothing once that is revoked.
pub(crate) async fn subscribe(
    host: Hosted,
    caller: Asker,
    headers: HeaderMap,
    Json(asked): Json<Subscription>,
) -> Reply<Json<Value>> {
    Recipient::of(&asked)?;
    let stored = Token::presented_in(&headers).filter(|_| caller.name != OWNER);
    host.store
        .phones
        .add(&asked, stored.as_ref().map(token::hash))
        .await?;
    Ok(Json(json!({})))
}

pub(crate) async fn unsubscribe(
    host: Hosted,
    Json(asked): Json<Subscription>,
) -> Reply<Json<Value>> {
    host.store.phones.remove(&asked.endpoint).await?;
    Ok(Json(json!({})))
}
