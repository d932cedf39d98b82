//! The web search, images, notes and history of a GPT model. Codex runs these tools by asking OpenAI.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::response::{IntoResponse, Response};
use crossdex_translate::{Class, Failure, Usage};
use serde_json::{Value, json};

use super::body::{LARGEST_BODY, read};
use super::errors::failure_response;
use crate::catalog::price::Pricing;
use crate::gateway::Gateway;
use crate::meter::{Meter, RequestEnd};
use crate::origin::Origin;
use crate::providers::login::{Heard, Login};
use crate::routing::SIDE_MODEL;

const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn as_heard(heard: Heard) -> Response {
    (
        heard.status,
        heard.headers,
        [(CONTENT_TYPE, "application/json")],
        heard.body,
    )
        .into_response()
}

pub(super) async fn relay(
    Extension(gateway): Extension<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Response> {
    let (origin, login) = (Origin::of(origin, &headers), Login::in_headers(&headers));
    let kind = headers
        .get(CONTENT_TYPE)
        .cloned()
        .unwrap_or(HeaderValue::from_static("application/json"));
    let turn = headers
        .get("x-codex-turn-metadata")
        .map(HeaderValue::as_bytes);
    let turn: Value = serde_json::from_slice(turn.unwrap_or_default()).unwrap_or_default();
    let bytes = read(headers, body).await?;
    let mut bytes = gateway.routing().masked(&bytes, &origin).unwrap_or(bytes);
    let mut request: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let name = turn["model"]
        .as_str()
        .or(request["model"].as_str())
        // Calls for notes and history name no model, and go by their thread.
        .unwrap_or(SIDE_MODEL)
        .to_owned();
    let thread = request["context"]["session_id"].as_str().map(str::to_owned);
    let path = uri.path().trim_start_matches('/');

    let mut meter = Meter::start(gateway.recorder(), origin.clone());
    meter.default_thread(turn["thread_id"].as_str().or(thread.as_deref()));
    meter.record.model = format!("chatgpt/{path:.100}");
    let answer = async {
        if !path
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"/_".contains(&byte))
        {
            return Err(Failure::new(Class::BadRequest, "there is no such route"));
        }
        meter.check_admitted(Pricing::Free).await?;
        let route = gateway
            .route(&gateway.routing(), &origin, thread.as_deref(), &name)
            .await
            .ok();
        let route = route
            .filter(|route| route.backend.provider().is_plan())
            .ok_or_else(|| {
                Failure::new(
                    Class::BadRequest,
                    "this thread is not on the ChatGPT plan, so nothing was sent to OpenAI",
                )
            })?;
        if request["model"] == name {
            request["model"] = json!(route.id);
            bytes = request.to_string().into();
        }
        let client = &route.backend.client;
        let request = client.post(client.provider.base_url.join(path), bytes.into());
        let request = request
            .headers(HeaderMap::from_iter([(CONTENT_TYPE, kind)]))
            .timeout(TIMEOUT);
        client
            .read(
                client.send_to_plan(request, login.as_deref()).await?,
                LARGEST_BODY,
            )
            .await
    };
    match answer.await {
        Ok(body) => {
            (meter.record.usage, meter.record.cost) = (Some(Usage::default()), Some(0.0));
            meter.record.ending = RequestEnd::Answered;
            Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
        }
        Err(failure) => {
            meter.fail(&failure);
            let refusal = login
                .and_then(|login| login.take_heard(&name))
                .filter(|heard| !heard.status.is_success());
            Err(refusal.map_or_else(|| failure_response(&failure), as_heard))
        }
    }
}
