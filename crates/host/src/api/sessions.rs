//! The routes that read and make sessions.

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use crossdex_server::Refusal;
use crossdex_session::{Agent, Caller, Entrant, Error, Page, Session, SessionId, Sessions, Status};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::commands::Named;
use super::requests::{
    Body, Hosted, Outcome, aside, not_offered, parse, query, session_id, unreadable_body,
};
use crate::sessions::node::detached;
use crate::workspace::manifest::{self, Manifest};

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
    let body = body.map_err(unreadable_body)?;
    if body.len() > manifest::LARGEST {
        return Err(Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a manifest may be at most 1 MiB".to_owned(),
        ));
    }
    match kind.trim().to_lowercase().as_str() {
        "application/x-yaml" | "application/yaml" | "text/yaml" | "text/x-yaml" => {
            let manifest = Manifest::from_yaml(&body)?;
            Ok(named(
                detached(async move { host.lifecycle.create_from(manifest).await }).await?,
            ))
        }
        "application/json" => {
            let other: OtherForms = parse(Ok(body.clone()))?;
            if other.config_id.is_some() {
                return Err(not_offered("saved configs"));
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
