//! Fills in what a server's Responses events leave out and the SDKs count on: indexes, and the
//! events that open an item and its text.

use serde_json::{Value, json};

/// What has been opened in one stream.
#[derive(Default)]
pub(super) struct Gaps {
    /// The ids of the items, in their order.
    items: Vec<Value>,
    /// The latest item has a part that text can be added to.
    has_part: bool,
}

fn fill(object: &mut Value, name: &str, value: Value) {
    if let Some(members) = object.as_object_mut()
        && members.get(name).is_none_or(Value::is_null)
    {
        members.insert(name.to_owned(), value);
    }
}

impl Gaps {
    /// Whether a delta of this kind that has its indexes needs no event before it.
    pub fn is_ready_for(&self, kind: &str) -> bool {
        self.has_part || kind != "response.output_text.delta"
    }

    /// Completes an event, and returns those that must come before it.
    pub fn close(&mut self, event: &mut Value) -> Vec<Value> {
        let kind = event["type"].as_str().unwrap_or_default().to_owned();
        let kind = kind.trim_start_matches("response.");
        let mut missing = Vec::new();
        if let Some(response) = event.get_mut("response") {
            fill(response, "output", json!([]));
            return missing;
        }
        let is_of_text = [
            "output_text.",
            "refusal.",
            "content_part.",
            "reasoning_text.",
        ]
        .iter()
        .any(|start| kind.starts_with(start));
        let id = event.get("item_id").unwrap_or(&event["item"]["id"]).clone();
        let known = self.items.iter().rposition(|item| *item == id);
        match kind {
            "output_item.added" => {
                if event["item"]["type"] == "message" {
                    fill(&mut event["item"], "content", json!([]));
                }
                self.has_part = event["item"]["content"][0].is_object();
                self.items.push(id);
                fill(event, "output_index", json!(self.items.len() - 1));
                return missing;
            }
            "content_part.added" => self.has_part = true,
            "output_text.delta" if !self.has_part => {
                if self.items.is_empty() || (known.is_none() && !id.is_null()) {
                    let item = json!({ "type": "message", "id": id, "role": "assistant", "status": "in_progress", "content": [] });
                    missing.push(json!({ "type": "response.output_item.added", "output_index": self.items.len(), "item": item }));
                    self.items.push(id.clone());
                }
                let part = json!({ "type": "output_text", "text": "", "annotations": [] });
                missing.push(json!({ "type": "response.content_part.added", "item_id": id, "output_index": self.items.len() - 1, "content_index": 0, "part": part }));
                self.has_part = true;
            }
            _ => {}
        }
        if let Some(last) = self.items.len().checked_sub(1)
            && (is_of_text || !id.is_null())
        {
            fill(event, "output_index", json!(known.unwrap_or(last)));
        }
        if is_of_text {
            fill(event, "content_index", json!(0));
        } else if kind.starts_with("reasoning_summary_") {
            fill(event, "summary_index", json!(0));
        }
        missing
    }
}
