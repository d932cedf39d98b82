//! The routes that read and drive sessions.

use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use crossdex_server::Refusal;
use crossdex_session::{
    Agent, Caller, Cancelled, Error, Frame, Input, Page, Session, SessionId, Sessions, Status,
};
use crossdex_session::{Check, Merged};
use serde::Deserialize;
use serde_json::{Value, json};

use super::requests::{
    Body, Hosted, Reply, not_offered, parse, query, session_id, unreadable_body,
};
use crate::workspace::manifest::{self, Manifest};

fn wrapped(session: &Session) -> Json<Value> {
    Json(json!({ "session": session }))
}

pub(super) async fn list(State(host): Hosted, uri: Uri) -> Reply<Json<Page>> {
    Ok(Json(host.list(query(&uri)?).await?))
}

pub(super) async fn about(State(host): Hosted) -> Json<Value> {
    let agents: Vec<_> = host.agent_names().collect();
    Json(
        json!({ "product": "crossdex", "version": env!("CARGO_PKG_VERSION"), "agents": agents, "borrows_variables": host.borrows_variables }),
    )
}

pub(super) async fn agent(
    State(host): Hosted,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Reply<Json<Agent>> {
    #[derive(Deserialize)]
    struct Of {
        session_id: Option<SessionId>,
    }
    Ok(Json(
        caller
            .view_of(host)
            .agent(query::<Of>(&uri)?.session_id)
            .await?,
    ))
}

pub(super) async fn create(
    State(host): Hosted,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Value>> {
    let kind = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or("application/json");
    let body = body.map_err(unreadable_body)?;
    if body.len() > manifest::LARGEST {
        return Err(Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a manifest may be at most 1 MiB".to_owned(),
        ));
    }
    let manifest = match kind
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .as_str()
    {
        "application/x-yaml" | "application/yaml" | "text/yaml" | "text/x-yaml" => {
            Manifest::from_yaml(&body)?
        }
        "application/json" => match parse::<Value>(Ok(body.clone()))? {
            json if json.get("config_id").is_some() => return Err(not_offered("saved configs")),
            json if json.get("agent_kind").is_some() => Manifest::from_legacy(&json)?,
            _ => return Ok(wrapped(&host.create(parse(Ok(body))?).await?)),
        },
        _ => {
            return Err(Refusal(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send application/x-yaml or application/json".to_owned(),
            ));
        }
    };
    // Apart from the request, so that a client that leaves does not leave half a workspace.
    let created = tokio::spawn(async move { host.lifecycle.create_from(manifest).await });
    let session = created.await.map_err(std::io::Error::other)??;
    let mut reply = wrapped(&session);
    reply["session"]["warnings"] = json!(session.warnings);
    Ok(reply)
}

pub(super) async fn show(State(host): Hosted, Path(id): Path<String>) -> Reply<Json<Value>> {
    Ok(wrapped(&host.get(session_id(&id)?).await?))
}

pub(super) async fn update(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<Json<Value>> {
    let body = body.map_err(unreadable_body)?;
    let json: Value = parse(Ok(body.clone()))?;
    if let Some(key) = ["resume_on_topoff", "manifest_yaml"]
        .into_iter()
        .find(|key| json.get(key).is_some())
    {
        return Err(not_offered(key));
    }
    Ok(wrapped(
        &host.update(session_id(&id)?, parse(Ok(body))?).await?,
    ))
}

pub(super) async fn destroy(
    State(host): Hosted,
    Path(id): Path<String>,
    uri: Uri,
) -> Reply<StatusCode> {
    #[derive(Deserialize)]
    struct Deletion {
        #[serde(default)]
        force: bool,
    }
    let id = session_id(&id)?;
    if query::<Deletion>(&uri)?.force {
        host.discard(id).await?
    } else {
        host.destroy(id).await?
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn snapshot(
    State(host): Hosted,
    Path(id): Path<String>,
    uri: Uri,
) -> Reply<Response> {
    let snapshot = host.excerpt(session_id(&id)?, query(&uri)?).await?;
    written_aside(snapshot).await
}

/// For a reply that may be large.
async fn written_aside(value: impl serde::Serialize + Send + 'static) -> Reply<Response> {
    Ok(
        tokio::task::spawn_blocking(move || Json(value).into_response())
            .await
            .map_err(std::io::Error::other)?,
    )
}

pub(super) async fn input(
    State(host): Hosted,
    Path(id): Path<String>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Value>> {
    let key = headers
        .get("idempotency-key")
        .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned())
        .filter(|key| !key.is_empty());
    let id = session_id(&id)?;
    // It may bring megabytes of images.
    let input = tokio::task::spawn_blocking(move || parse(body))
        .await
        .map_err(std::io::Error::other)??;
    let run = caller
        .view_of(host)
        .input(id, Input { key, ..input })
        .await?;
    Ok(Json(json!({ "run_id": run })))
}

pub(super) async fn cancel(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<Json<Cancelled>> {
    #[derive(Deserialize)]
    struct Cancel {
        run_id: Option<String>,
        #[serde(default)]
        keep_commands: bool,
    }
    let (
        id,
        Cancel {
            run_id,
            keep_commands,
        },
    ) = (session_id(&id)?, parse(body)?);
    Ok(Json(if keep_commands {
        host.interrupt(id, run_id).await?
    } else {
        host.cancel(id, run_id).await?
    }))
}

pub(super) async fn lend_variables(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<StatusCode> {
    if !host.borrows_variables {
        return Err(Error::Conflict(
            "only the background host takes variables from its clients".to_owned(),
        )
        .into());
    }
    host.node
        .shells
        .lend(host.get(session_id(&id)?).await?.session_id, parse(body)?);
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn relay(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<Json<Value>> {
    #[derive(Deserialize)]
    struct Relay {
        source_raw: Frame,
    }
    let reply = host
        .relay(session_id(&id)?, parse::<Relay>(body)?.source_raw)
        .await?;
    Ok(Json(reply.map_or_else(
        || json!({}),
        |frame| json!({ "source_raw": frame }),
    )))
}

pub(super) async fn answer(
    State(host): Hosted,
    Path((id, approval)): Path<(String, String)>,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> Reply<StatusCode> {
    caller
        .view_of(host)
        .answer(session_id(&id)?, approval, parse(body)?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn pause(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.pause(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn resume(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    if host.get(session_id(&id)?).await?.status != Status::Paused {
        return Err(Error::Conflict("the session is not paused".to_owned()).into());
    }
    start(State(host), Path(id)).await
}

pub(super) async fn start(State(host): Hosted, Path(id): Path<String>) -> Reply<StatusCode> {
    host.resume(session_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn roll_back(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<StatusCode> {
    #[derive(Deserialize)]
    struct RollBack {
        before_run_id: String,
    }
    host.roll_back(session_id(&id)?, parse::<RollBack>(body)?.before_run_id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn import(State(host): Hosted, body: Body) -> Reply<Json<Value>> {
    Ok(wrapped(&host.import(parse(body)?).await?))
}

pub(super) async fn diff(State(host): Hosted, Path(id): Path<String>) -> Reply<Response> {
    written_aside(host.diff(session_id(&id)?).await?).await
}

pub(super) async fn merge(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<Json<Merged>> {
    Ok(Json(host.merge(session_id(&id)?, parse(body)?).await?))
}

pub(super) async fn check(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Reply<Json<Check>> {
    #[derive(Deserialize)]
    struct Asked {
        command: String,
    }
    Ok(Json(
        host.check(session_id(&id)?, parse::<Asked>(body)?.command)
            .await?,
    ))
}
