//! Ollama drops old messages, and then the start of the prompt, until a request fits. It says nothing of it.

use crossdex_translate::template::Rendering;
use crossdex_translate::{Class, Failure, Translation, Trimming, Wire};
use serde_json::{Value, json};

use super::rendering::render;
use crate::providers::backend::Backend;
use crate::providers::presets::Server;

/// Put before the oldest message, which is the first to be dropped.
const MARK: &str = "xq_oldest ";
/// What a template may add to a request's own text.
const TEMPLATES_TOKENS: u64 = 500;

/// The request with its oldest message marked. `None` if that is also the last one, which is never dropped.
fn marked(body: &[u8]) -> Option<Value> {
    let mut request: Value = serde_json::from_slice(body).ok()?;
    let (_, earlier) = request
        .get_mut("messages")?
        .as_array_mut()?
        .split_last_mut()?;
    let oldest = earlier
        .iter_mut()
        .find(|message| message["role"] != "system")?;
    match oldest.get_mut("content")? {
        Value::String(text) => text.insert_str(0, MARK),
        Value::Array(parts) => parts.insert(0, json!({ "type": "text", "text": MARK })),
        _ => return None,
    }
    Some(request)
}

impl Backend {
    /// Refuses a request that would be cut. Where that cannot be told beforehand, the reply's count of tokens decides.
    pub(crate) async fn check_fits(
        &self,
        id: &str,
        wire: Wire,
        translation: &mut Translation,
    ) -> Result<(), Failure> {
        let Some(server @ Server::Ollama) = self.server() else {
            return Ok(());
        };
        if !self.is_local(id) {
            return Ok(());
        }
        let loaded = server.loaded_window(&self.client, id).await;
        let Some(window) = loaded
            .or(self.model(id).facts.context_window)
            .map(u64::from)
        else {
            return Ok(());
        };
        let advice = server.window_advice().unwrap_or_default();
        let overflow = Failure::new(
            Class::Overflow,
            format!(
                "the conversation does not fit the {window} tokens that {id} is loaded with; {advice}"
            ),
        );
        // No token is shorter than a byte.
        let mut may_be_cut = translation.body.size() as u64 + TEMPLATES_TOKENS > window;
        if may_be_cut {
            // The estimate may be a fifth too high.
            let tokens = translation.plan.estimated_input;
            match self.keeps_all_messages(id, wire, &translation.body).await {
                Some(true) => may_be_cut = false,
                Some(false) => return Err(overflow),
                None if tokens - tokens / 5 > window => return Err(overflow),
                None => {}
            }
        }
        translation.plan.trimming = Some(Trimming {
            window,
            holds_back: may_be_cut,
            failure: overflow,
        });
        Ok(())
    }

    async fn keeps_all_messages(&self, id: &str, wire: Wire, body: &[u8]) -> Option<bool> {
        if wire != Wire::Chat || self.abilities(id).template.is_none() {
            return None;
        }
        match render(&self.client, Server::Ollama, marked(body)?).await {
            Rendering::Prompt(prompt) => Some(prompt.contains(MARK.trim())),
            Rendering::Refused | Rendering::Unknown => None,
        }
    }
}
