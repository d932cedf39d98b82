//! Has a server turn a request into the prompt that its model would read, without running the model.

use std::time::Duration;

use crossdex_translate::Wire;
use crossdex_translate::template::Rendering;
use serde_json::{Value, json};

use crate::providers::client::Client;
use crate::providers::presets::Server;

/// Ollama loads the model first.
const TIMEOUT: Duration = Duration::from_secs(300);
const LARGEST_PROMPT: usize = 64 << 20;

/// `request` is a Chat request.
pub(super) async fn render(client: &Client, server: Server, mut request: Value) -> Rendering {
    let Some(members) = request.as_object_mut() else {
        return Rendering::Unknown;
    };
    let base = &client.provider.base_url;
    let (url, place) = if server == Server::Ollama {
        members.shift_remove("stream_options");
        members.insert("stream".to_owned(), json!(false));
        members.insert("max_tokens".to_owned(), json!(1));
        members.insert("_debug_render_only".to_owned(), json!(true));
        (
            base.join("chat/completions"),
            "/_debug_info/rendered_template",
        )
    } else {
        (base.sibling("apply-template"), "/prompt")
    };
    let request = client
        .post(url, request.to_string().into())
        .timeout(TIMEOUT);
    let response = match client.send(Wire::Chat, request).await {
        Ok(response) => response,
        // A template that raises an error gives a 500.
        Err(refusal) if matches!(refusal.status, Some(400 | 500)) => return Rendering::Refused,
        Err(_) => return Rendering::Unknown,
    };
    let body = client
        .read(response, LARGEST_PROMPT)
        .await
        .unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    match body.pointer(place).and_then(Value::as_str) {
        Some(prompt) => Rendering::Prompt(prompt.to_owned()),
        None => Rendering::Unknown,
    }
}
