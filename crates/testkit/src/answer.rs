//! A Responses stream, read as Codex reads it.

use serde_json::Value;

#[derive(Debug)]
pub struct Answer {
    pub events: Vec<Value>,
}

impl Answer {
    /// Also checks what holds for every stream: numbering, one open item at a time, one ending.
    pub fn parse(stream: &str) -> Self {
        let events: Vec<Value> = stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .map(|data| serde_json::from_str(data).unwrap())
            .collect();
        let mut open = None;
        for (position, event) in events.iter().enumerate() {
            assert_eq!(event["sequence_number"], position, "{stream}");
            let kind = event["type"].as_str().unwrap();
            let is_ending = [
                "response.completed",
                "response.failed",
                "response.incomplete",
            ]
            .contains(&kind);
            assert_eq!(is_ending, position + 1 == events.len(), "{stream}");
            match kind {
                "response.output_item.added" => {
                    assert_eq!(open.replace(&event["item"]["id"]), None, "{stream}")
                }
                "response.output_item.done" => {
                    assert_eq!(open.take(), Some(&event["item"]["id"]), "{stream}")
                }
                "response.completed" | "response.incomplete" => assert_eq!(open, None, "{stream}"),
                _ if event["response"].is_null() => {
                    assert_eq!(open, Some(&event["item_id"]), "{stream}")
                }
                _ => {}
            }
        }
        assert!(!events.is_empty(), "no events in: {stream}");
        Self { events }
    }

    pub fn of(&self, kind: &str) -> impl Iterator<Item = &Value> {
        let kind = format!("response.{kind}");
        self.events
            .iter()
            .filter(move |event| event["type"] == *kind)
    }

    pub fn items(&self) -> Vec<Value> {
        self.of("output_item.done")
            .map(|event| event["item"].clone())
            .collect()
    }

    pub fn calls(&self) -> Vec<Value> {
        self.items()
            .into_iter()
            .filter(|item| item["call_id"].is_string())
            .collect()
    }

    pub fn arguments(&self) -> Vec<String> {
        self.calls()
            .iter()
            .map(|call| {
                call["arguments"]
                    .as_str()
                    .or(call["input"].as_str())
                    .unwrap()
                    .to_owned()
            })
            .collect()
    }

    pub fn text(&self) -> String {
        self.items()
            .iter()
            .filter_map(|item| item["content"][0]["text"].as_str())
            .collect()
    }

    pub fn thought(&self) -> String {
        self.items()
            .iter()
            .filter_map(|item| item["summary"][0]["text"].as_str())
            .collect()
    }

    pub fn deltas(&self, kind: &str) -> String {
        self.of(&format!("{kind}.delta"))
            .filter_map(|event| event["delta"].as_str())
            .collect()
    }

    pub fn response(&self) -> &Value {
        &self.events.last().unwrap()["response"]
    }

    /// The error's code if it failed, and otherwise its status.
    pub fn outcome(&self) -> &str {
        self.response()["error"]["code"]
            .as_str()
            .or(self.response()["status"].as_str())
            .unwrap()
    }

    pub fn error_message(&self) -> &str {
        self.response()["error"]["message"]
            .as_str()
            .unwrap_or_default()
    }
}
