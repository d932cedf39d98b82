//! The routes that read and make sessions.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use crossdex_server::Refusal;
use crossdex_session::{
    Agent, Caller, Entrant, Error, NewSession, Page, Session, SessionId, Sessions, Status,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::commands::Named;
use super::configs;
use super::requests::{Body, Hosted, Outcome, aside, id_of, manifest_in, parse, query, session_id};
use crate::host::Host;
use crate::sessions::node::detached;
use crate::workspace::manifest::Manifest;

const MOST_FORKS: i64 = 4;

/// What the host says of itself.
#[derive(Serialize)]
pub(super) struct About {
    product: &'static str,
    version: &'static str,
    agents: Vec<String>,
    borrows_variables: bool,
}

/// The answer to a new job.
#[derive(Serialize)]
pub(super) struct Job {
    entrants: Vec<Entrant>,
}

/// The members that mark DigitalOcean's other ways to make a session.
#[derive(Deserialize)]
struct OtherForms {
    config_id: Option<IgnoredAny>,
    agent_kind: Option<IgnoredAny>,
}

/// The request for a session from a saved config.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FromConfig {
    name: Option<String>,
    config_id: String,
}

fn named(session: Session) -> Json<Named> {
    Json(Named::Session(Box::new(session)))
}

pub(super) async fn about(State(host): Hosted) -> Json<About> {
    Json(About {
        product: "crossdex",
        version: env!("CARGO_PKG_VERSION"),
        agents: host.agent_names(),
        borrows_variables: host.borrows_variables,
    })
}

pub(super) async fn agent(
    State(host): Hosted,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Outcome<Json<Agent>> {
    #[derive(Deserialize)]
    struct Of {
        session_id: Option<SessionId>,
    }
    let Of { session_id } = query(&uri)?;
    Ok(Json(caller.view_of(host).agent(session_id).await?))
}

pub(super) async fn list(State(host): Hosted, uri: Uri) -> Outcome<Json<Page>> {
    Ok(Json(host.list(query(&uri)?).await?))
}

pub(super) async fn show(State(host): Hosted, Path(id): Path<String>) -> Outcome<Json<Named>> {
    Ok(named(host.get(session_id(&id)?).await?))
}

pub(super) async fn snapshot(
    State(host): Hosted,
    Path(id): Path<String>,
    uri: Uri,
) -> Outcome<Response> {
    let snapshot = host.excerpt(session_id(&id)?, query(&uri)?).await?;
    aside(move || Json(snapshot).into_response()).await
}

pub(super) async fn create(
    State(host): Hosted,
    headers: HeaderMap,
    body: Body,
) -> Outcome<Json<Named>> {
    let kind = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok());
    let kind = kind
        .and_then(|kind| kind.split(';').next())
        .unwrap_or("application/json");
    let body = manifest_in(body)?;
    match kind.trim().to_lowercase().as_str() {
        "application/x-yaml" | "application/yaml" | "text/yaml" | "text/x-yaml" => {
            create_from(host, Manifest::from_yaml(&body)?, None).await
        }
        "application/json" => {
            let other: OtherForms = parse(Ok(body.clone()))?;
            if other.config_id.is_some() {
                return create_from_config(host, parse(Ok(body))?).await;
            }
            if other.agent_kind.is_some() {
                let advice = "`agent_kind` makes no session; send a manifest such as `harness: codex`, as application/x-yaml";
                return Err(Error::Invalid(advice.to_owned()).into());
            }
            Ok(named(host.create(parse(Ok(body))?).await?))
        }
        _ => Err(Refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send application/x-yaml or application/json".to_owned(),
        )),
    }
}

async fn create_from(
    host: Arc<Host>,
    manifest: Manifest,
    config_id: Option<Uuid>,
) -> Outcome<Json<Named>> {
    let create = async move {
        host.lifecycle
            .create_from(manifest, NewSession::default(), config_id)
            .await
    };
    Ok(named(detached(create).await?))
}

async fn create_from_config(host: Arc<Host>, asked: FromConfig) -> Outcome<Json<Named>> {
    let config = host
        .store()
        .configs
        .load(id_of("config", &asked.config_id)?)
        .await?;
    let id = config.id;
    let mut manifest = configs::manifest_of(config)?;
    manifest.name = asked.name;
    create_from(host, manifest, Some(id)).await
}

/// Makes forks of one checkpoint: all of them, or none.
pub(super) async fn fork(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Forks {
        count: Option<i64>,
        from_checkpoint_id: Option<String>,
    }
    let id = session_id(&id)?;
    let asked: Forks = parse(body)?;
    let count = asked.count.unwrap_or(1);
    if !(1..=MOST_FORKS).contains(&count) {
        return Err(Error::Invalid(format!("`count` must be from 1 to {MOST_FORKS}")).into());
    }
    let checkpoint = asked.from_checkpoint_id.filter(|id| !id.is_empty());
    let sessions =
        detached(async move { host.fork_all(id, checkpoint, count as usize).await }).await?;
    Ok(Json(json!({ "sessions": sessions })))
}

pub(super) async fn import(State(host): Hosted, body: Body) -> Outcome<Json<Named>> {
    Ok(named(host.import(parse(body)?).await?))
}

pub(super) async fn start_job(
    State(host): Hosted,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Outcome<Json<Job>> {
    let entrants = caller.view_of(host).start_job(parse(body)?).await?;
    Ok(Json(Job { entrants }))
}

/// DigitalOcean's way to start an agent, which only a paused session takes.
pub(super) async fn resume(State(host): Hosted, Path(id): Path<String>) -> Outcome<StatusCode> {
    let id = session_id(&id)?;
    if host.get(id).await?.status != Status::Paused {
        return Err(Error::Conflict("the session is not paused".to_owned()).into());
    }
    host.resume(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn lend_variables(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Outcome<StatusCode> {
    host.check_borrows_variables()?;
    let session = host.get(session_id(&id)?).await?;
    host.node.shells.lend(session.session_id, parse(body)?);
    Ok(StatusCode::NO_CONTENT)
}
