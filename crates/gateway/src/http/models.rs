//! The list of models, and one model by its id, in the form of each wire.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use crossdex_translate::Wire;
use serde_json::{Value, json};

use super::errors::{error_response, wire_of};
use crate::catalog::entries::CatalogModel;
use crate::gateway::Gateway;
use crate::providers::login::Login;
use crate::routing::Routing;

/// No provider's listing is asked for a model's age.
const NO_DATE: &str = "1970-01-01T00:00:00Z";

/// The models of the ChatGPT plan are only for a client that has its login.
async fn usable(routing: &Routing, headers: &HeaderMap) -> Vec<CatalogModel> {
    routing.freshen().await;
    let mut models = routing.models();
    if Login::in_headers(headers).is_none() {
        models.retain(|model| model.facts.codex_entry.is_none());
    }
    models
}

pub(super) async fn list(
    Extension(gateway): Extension<Arc<Gateway>>,
    uri: Uri,
    headers: HeaderMap,
) -> Json<Value> {
    let routing = gateway.routing();
    let models = usable(&routing, &headers).await;
    Json(match wire_of(uri.path(), &headers) {
        Wire::Anthropic => json!({
            "data": models.iter().map(for_anthropic).collect::<Vec<_>>(),
            "has_more": false,
            "first_id": models.first().map(|model| &model.id),
            "last_id": models.last().map(|model| &model.id),
        }),
        Wire::Gemini => json!({ "models": models.iter().map(for_gemini).collect::<Vec<_>>() }),
        Wire::Chat | Wire::Responses => routing.catalog(&models),
    })
}

pub(super) async fn one(
    Extension(gateway): Extension<Arc<Gateway>>,
    Path(id): Path<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let routing = gateway.routing();
    let models = usable(&routing, &headers).await;
    let name = routing.model(&id).id;
    let Some(model) = models.into_iter().find(|model| model.id == name) else {
        let words = format!("no provider lists the model `{id:.200}`");
        return error_response(StatusCode::NOT_FOUND, "model_not_found", &words);
    };
    let entry = match wire_of(uri.path(), &headers) {
        Wire::Anthropic => for_anthropic(&model),
        Wire::Gemini => for_gemini(&model),
        Wire::Chat | Wire::Responses => routing.catalog(&[model])["data"][0].take(),
    };
    Json(entry).into_response()
}

fn for_anthropic(model: &CatalogModel) -> Value {
    json!({
        "type": "model",
        "id": model.id,
        "display_name": model.id,
        "created_at": NO_DATE,
        "max_input_tokens": model.facts.context_window,
        "max_tokens": model.facts.output_limit,
    })
}

fn for_gemini(model: &CatalogModel) -> Value {
    json!({
        "name": format!("models/{}", model.id),
        "displayName": model.id,
        "inputTokenLimit": model.facts.context_window,
        "outputTokenLimit": model.facts.output_limit,
        "supportedGenerationMethods": ["generateContent", "countTokens"],
    })
}
