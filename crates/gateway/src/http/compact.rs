//! The route behind `responses.compact` in OpenAI's SDKs. Its answer is the whole new history.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::body::read;
use super::errors::{error_response, failure_response};
use crate::exchange;
use crate::gateway::Gateway;
use crate::origin::Origin;

pub(super) async fn compact(
    Extension(gateway): Extension<Arc<Gateway>>,
    origin: Option<Extension<Origin>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Response> {
    let origin = Origin::of(origin, &headers);
    let mut request: Value =
        serde_json::from_slice(&read(headers, body).await?).unwrap_or_default();
    let Some(items) = request.get_mut("input").and_then(Value::as_array_mut) else {
        return Err(error_response(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            "send a JSON object whose `input` is a list",
        ));
    };
    let mut output: Vec<_> = items
        .iter()
        .filter(|item| item["role"] == "user")
        .cloned()
        .collect();
    items.push(json!({ "type": "compaction_trigger" }));
    let response = exchange::ask(&gateway, origin, &request)
        .await
        .map_err(|failure| failure_response(&failure))?;
    let own_id = response["id"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("resp_");
    for (place, message) in output.iter_mut().enumerate() {
        complete_message(message, format!("msg_{own_id:.42}{place:08x}"));
    }
    output.extend(response["output"].as_array().cloned().unwrap_or_default());
    let [id, created_at, usage] = ["id", "created_at", "usage"].map(|member| &response[member]);
    Ok(Json(json!({
        "id": id,
        "object": "response.compaction",
        "created_at": created_at,
        "output": output,
        "usage": usage,
    })))
}

/// An input message may leave out what an output message must have.
fn complete_message(message: &mut Value, id: String) {
    if let Some(text) = message["content"].as_str() {
        message["content"] = json!([{ "type": "input_text", "text": text }]);
    }
    for part in message["content"].as_array_mut().into_iter().flatten() {
        if part["type"] == "input_image" && part["detail"].is_null() {
            part["detail"] = json!("auto");
        }
    }
    for (member, value) in [("type", "message"), ("status", "completed"), ("id", &id)] {
        if message[member].is_null() {
            message[member] = json!(value);
        }
    }
}
