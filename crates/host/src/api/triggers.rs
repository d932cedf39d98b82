//! The routes of triggers and their executions.

use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::header::{CONTENT_LENGTH, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, patch, post};
use axum::{Extension, Json, Router};
use crossdex_server::Refusal;
use crossdex_session::{
    Added, Caller, Error, ExecutionStatus, Page, Query, Rotated, Sessions, TriggerKind,
    TriggerStatus,
};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::requests::{Body, Hosted, Outcome, id_of, parse, query, session_id};
use super::transfers::ApiState;
use crate::sessions::node::detached;
use crate::triggers::{Delivered, LARGEST_DELIVERY, Triggers};

const TIME_TO_DELIVER: Duration = Duration::from_secs(10);

type Api = State<ApiState>;
type Ids = Path<(String, String)>;

pub(super) fn open() -> Router<ApiState> {
    Router::new().route("/triggers/{id}/webhook", post(deliver))
}

pub(super) fn watching() -> Router<ApiState> {
    Router::new()
        .route("/triggers", get(list))
        .route("/triggers/reusable-sessions", get(reusable_sessions))
        .route("/triggers/by-session/{id}", get(of_session))
        .route("/triggers/{id}", get(show))
        .route("/triggers/{id}/executions", get(executions))
        .route("/triggers/{id}/executions/{execution}", get(execution))
        .route("/webhook-providers", get(providers))
}

pub(super) fn driving() -> Router<ApiState> {
    Router::new()
        .route("/triggers", post(add))
        .route("/triggers/{id}", patch(update).delete(delete))
        .route("/triggers/{id}/rotate-secret", post(rotate))
        .route("/triggers/{id}/executions", post(run))
        .route("/triggers/{id}/executions/{execution}/cancel", post(cancel))
}

fn trigger_id(text: &str) -> Outcome<Uuid> {
    id_of("trigger", text)
}

async fn list(State(api): Api, headers: HeaderMap, uri: Uri) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    struct Filter {
        kind: Option<TriggerKind>,
        status: Option<TriggerStatus>,
    }
    let Filter { kind, status } = query(&uri)?;
    let base = api.address.base(&headers);
    let (triggers, next) = Triggers::of(api.host)
        .list(&query(&uri)?, kind, status, &base)
        .await?;
    Ok(Json(
        json!({ "triggers": triggers, "next_page_token": next }),
    ))
}

async fn show(State(api): Api, Path(id): Path<String>, headers: HeaderMap) -> Outcome<Json<Value>> {
    let base = api.address.base(&headers);
    let trigger = Triggers::of(api.host).show(trigger_id(&id)?, &base).await?;
    Ok(Json(json!({ "trigger": trigger })))
}

async fn of_session(
    State(api): Api,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Outcome<Json<Value>> {
    let base = api.address.base(&headers);
    let trigger = Triggers::of(api.host)
        .of_session(session_id(&id)?, &base)
        .await?;
    Ok(Json(json!({ "trigger": trigger })))
}

async fn reusable_sessions(State(host): Hosted, uri: Uri) -> Outcome<Json<Page>> {
    let paused = Query {
        status: Some("SESSION_STATUS_PAUSED".to_owned()),
        ..query(&uri)?
    };
    Ok(Json(host.list(paused).await?))
}

async fn add(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    body: Body,
) -> Outcome<(StatusCode, Json<Added>)> {
    let asked = parse(body)?;
    let base = api.address.base(&headers);
    let add = async move { Triggers::of(api.host).add(asked, caller.name, &base).await };
    Ok((StatusCode::CREATED, Json(detached(add).await?)))
}

async fn update(
    State(api): Api,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Outcome<Json<Value>> {
    let id = trigger_id(&id)?;
    let asked = parse(body)?;
    let base = api.address.base(&headers);
    let update = async move { Triggers::of(api.host).update(id, asked, &base).await };
    Ok(Json(json!({ "trigger": detached(update).await? })))
}

async fn delete(State(host): Hosted, Path(id): Path<String>) -> Outcome<StatusCode> {
    Triggers::of(host).delete(trigger_id(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn rotate(State(host): Hosted, Path(id): Path<String>, uri: Uri) -> Outcome<Json<Rotated>> {
    #[derive(Deserialize)]
    struct Grace {
        grace_period_seconds: Option<u64>,
    }
    let Grace {
        grace_period_seconds,
    } = query(&uri)?;
    Ok(Json(
        Triggers::of(host)
            .rotate(trigger_id(&id)?, grace_period_seconds)
            .await?,
    ))
}

async fn run(
    State(host): Hosted,
    Path(id): Path<String>,
    body: Body,
) -> Outcome<(StatusCode, Json<Value>)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Run {
        payload: Option<String>,
    }
    let Run { payload } = parse(body)?;
    let execution = Triggers::of(host).run(trigger_id(&id)?, payload).await?;
    Ok((
        StatusCode::ACCEPTED,
        Json(json!({ "execution": execution })),
    ))
}

async fn executions(State(host): Hosted, Path(id): Path<String>, uri: Uri) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    struct Filter {
        status: Option<ExecutionStatus>,
    }
    let Filter { status } = query(&uri)?;
    let (executions, next) = Triggers::of(host)
        .executions(trigger_id(&id)?, &query(&uri)?, status)
        .await?;
    Ok(Json(
        json!({ "executions": executions, "next_page_token": next }),
    ))
}

async fn execution(State(host): Hosted, Path((trigger, id)): Ids) -> Outcome<Json<Value>> {
    let execution = Triggers::of(host)
        .execution(trigger_id(&trigger)?, id_of("execution", &id)?)
        .await?;
    Ok(Json(json!({ "execution": execution })))
}

async fn cancel(State(host): Hosted, Path((trigger, id)): Ids, uri: Uri) -> Outcome<Json<Value>> {
    #[derive(Deserialize)]
    struct Cancel {
        #[serde(default)]
        force: bool,
    }
    let Cancel { force } = query(&uri)?;
    let execution = Triggers::of(host)
        .cancel(trigger_id(&trigger)?, id_of("execution", &id)?, force)
        .await?;
    Ok(Json(json!({ "execution": execution })))
}

/// Anybody can call it, so it says nothing of the host or the trigger until the signature is right.
async fn deliver(
    State(host): Hosted,
    Path(id): Path<String>,
    request: Request,
) -> Outcome<Response> {
    let too_large = || {
        Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a delivery may be at most {} KiB", LARGEST_DELIVERY >> 10),
        )
    };
    let (head, body) = request.into_parts();
    let announced = head
        .headers
        .get(CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    if announced > Some(LARGEST_DELIVERY) {
        return Err(too_large());
    }
    let body = tokio::time::timeout(
        TIME_TO_DELIVER,
        axum::body::to_bytes(body, LARGEST_DELIVERY),
    )
    .await;
    let body = body.map_err(|_| {
        Refusal(
            StatusCode::REQUEST_TIMEOUT,
            "the delivery took too long".to_owned(),
        )
    })?;
    let body = body.map_err(|_| too_large())?;
    let deliver = async move {
        Triggers::of(host)
            .deliver(id.parse().unwrap_or_default(), &head.headers, &body)
            .await
    };
    let delivered = detached(deliver).await.map_err(|error| {
        tracing::warn!(target: "host", "a delivery was not taken: {error}");
        Error::Unavailable("try again in a moment".to_owned())
    })?;
    match delivered {
        Delivered::Taken(id) => {
            Ok((StatusCode::ACCEPTED, Json(json!({ "execution_id": id }))).into_response())
        }
        Delivered::PassedOver => Ok(StatusCode::ACCEPTED.into_response()),
        Delivered::Unsigned => {
            Err(Error::Unauthorized("the signature is missing, wrong or old".to_owned()).into())
        }
        Delivered::TooMany(limit) => Ok((
            [(RETRY_AFTER, "60")],
            Refusal(StatusCode::TOO_MANY_REQUESTS, limit),
        )
            .into_response()),
    }
}

async fn providers() -> Json<Value> {
    Json(json!({ "providers": [
        {
            "key": "github",
            "display_name": "GitHub",
            "description": "Events of a repository or an organization",
            "docs_url": "https://docs.github.com/en/webhooks",
            "paste_hint": "Under Settings, Webhooks, put it in Secret, and choose application/json",
            "signature": { "header": "X-Hub-Signature-256", "scheme": "hmac-sha256" },
        },
        {
            "key": "gitlab",
            "display_name": "GitLab",
            "description": "Events of a project or a group",
            "docs_url": "https://docs.gitlab.com/user/project/integrations/webhooks/",
            "paste_hint": "Under Settings, Webhooks, put it in Secret token",
            "signature": { "header": "X-Gitlab-Token", "scheme": "plaintext" },
        },
        {
            "key": "custom",
            "display_name": "Custom",
            "description": "Any program that can sign a request",
            "docs_url": "",
            "paste_hint": "Send t=UNIX,v1=HEX, where HEX is the HMAC-SHA256 of UNIX.BODY under the secret",
            "signature": { "header": "X-DigitalOcean-Signature", "scheme": "do-signature-v1" },
        },
    ] }))
}
