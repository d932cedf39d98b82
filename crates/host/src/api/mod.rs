//! The host's REST routes, in the shapes of DigitalOcean's session API, with additions of our own.

mod errors;
mod stream;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Json, Router};
use crossdex_session::{
    Cancelled, Error, Frame, Input, PREFIXES, Page, Session, SessionId, Sessions, Snapshot, Status,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::errors::Refusal;
pub use self::errors::error_response;
use crate::Host;

/// Room for a frame of the largest size, in base64.
const LARGEST_BODY: usize = 96 << 20;

type Reply<T> = Result<T, Refusal>;
type Body = Result<Bytes, BytesRejection>;
type Hosted = State<Arc<Host>>;

/// Who may call them is the caller's to check.
pub fn router(host: Arc<Host>) -> Router {
    let routes = Router::new()
        .route("/agents", get(async |State(host): Hosted| Reply::Ok(Json(json!({ "agents": host.agents().await? })))))
        .route("/sessions", get(list).post(create))
        .route("/sessions/{id}", get(show).patch(update).delete(destroy))
        .route("/sessions/{id}/events", get(stream::events))
        .route("/sessions/{id}/stream", get(stream::events))
        .route("/sessions/{id}/snapshot", get(snapshot))
        .route("/sessions/{id}/input", post(input))
        .route("/sessions/{id}/cancel", post(cancel))
        .route("/sessions/{id}/request", post(relay))
        .route("/sessions/{id}/hitl/{approval}", post(answer))
        .route("/sessions/{id}/pause", post(pause))
        .route("/sessions/{id}/resume", post(resume))
        .route("/sessions/{id}/start", post(start))
        .route("/sessions/{id}/roll-back", post(roll_back))
        .layer(DefaultBodyLimit::max(LARGEST_BODY));
    PREFIXES.iter().fold(Router::new(), |all, prefix| all.nest(prefix, routes.clone())).with_state(host)
}

fn session_id(text: &str) -> Reply<SessionId> {
    Ok(text
        .parse()
        .map_err(|_| Error::NotFound(format!("there is no session {text:.80}; the path takes an id, not a name")))?)
}

/// No body is an empty object.
fn parse<T: DeserializeOwned>(body: Body) -> Reply<T> {
    let bytes = body?;
    let json = if bytes.trim_ascii().is_empty() { b"{}" } else { &*bytes };
    Ok(serde_json::from_slice(json)
        .map_err(|error| Error::Invalid(format!("the body is not the JSON that this route takes: {error}")))?)
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Reply<T> {
    Ok(axum::extract::Query::try_from_uri(uri).map_err(|error| Error::Invalid(error.body_text()))?.0)
}

fn wrapped(session: &Session) -> Json<Value> {
    Json(json!({ "session": session }))
}

async fn list(State(host): Hosted, uri: Uri) -> Reply<Json<Page>> {
    Ok(Json(host.list(query(&uri)?).await?))
}

async fn create(State(host): Hosted, body: Body) -> Reply<Json<Value>> {
    Ok(wrapped(&host.create(parse(body)?).await?))
}

async fn show(State(host): Hosted, Path(id): Path<String>) -> Reply<Json<Value>> {
    Ok(wrapped(&host.get(session_id(&id)?).await?))
}

async fn update(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Value>> {
    Ok(wrapped(&host.update(session_id(&id)?, parse(body)?).await?))
}

async fn destroy(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.destroy(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn snapshot(State(host): Hosted, Path(id): Path<String>) -> Reply<Json<Snapshot>> {
    Ok(Json(host.snapshot(session_id(&id)?).await?))
}

async fn input(State(host): Hosted, Path(id): Path<String>, headers: HeaderMap, body: Body) -> Reply<Json<Value>> {
    let key = headers
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
        .filter(|key| !key.is_empty());
    Ok(Json(json!({ "run_id": host.input(session_id(&id)?, Input { key, ..parse(body)? }).await? })))
}

async fn cancel(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Cancelled>> {
    #[derive(Deserialize)]
    struct Cancel {
        run_id: Option<String>,
    }
    Ok(Json(host.cancel(session_id(&id)?, parse::<Cancel>(body)?.run_id).await?))
}

async fn relay(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<Json<Value>> {
    #[derive(Deserialize)]
    struct Relay {
        source_raw: Frame,
    }
    let reply = host.relay(session_id(&id)?, parse::<Relay>(body)?.source_raw).await?;
    Ok(Json(reply.map_or_else(|| json!({}), |frame| json!({ "source_raw": frame }))))
}

async fn answer(State(host): Hosted, Path((id, approval)): Path<(String, String)>, body: Body) -> Reply<StatusCode> {
    host.answer(session_id(&id)?, approval, parse(body)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn pause(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.pause(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn resume(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    if host.get(session_id(&id)?).await?.status != Status::Paused {
        return Err(Error::Conflict("the session is not paused".to_owned()).into());
    }
    start(State(host), Path(id)).await
}

async fn start(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.resume(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn roll_back(State(host): Hosted, Path(id): Path<String>, body: Body) -> Reply<StatusCode> {
    #[derive(Deserialize)]
    struct RollBack {
        before_run_id: String,
    }
    host.roll_back(session_id(&id)?, parse::<RollBack>(body)?.before_run_id).await?;
    Ok(StatusCode::NO_CONTENT)
}
