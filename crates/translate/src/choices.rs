//! The choices of a reply that has several. A decoder reads such a reply as one, so it cannot tell that each has ended.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::conversation::{Failure, Plan, Wire};
use crate::demands;

#[derive(Default)]
pub(crate) struct Choices(BTreeMap<u64, Choice>);

#[derive(Default)]
struct Choice {
    /// Kept only if JSON is demanded.
    text: String,
    /// In lower case.
    finish_reason: Option<String>,
}

impl Choices {
    pub fn take_note_of(&mut self, event: &str, plan: &Plan) {
        let event: Value = serde_json::from_str(event).unwrap_or_default();
        let (list, reason) = match plan.clients_wire {
            Wire::Gemini => ("candidates", "finishReason"),
            _ => ("choices", "finish_reason"),
        };
        for piece in event[list].as_array().into_iter().flatten() {
            let index = piece["index"].as_u64().unwrap_or(0);
            let choice = self.0.entry(index).or_default();
            if let Some(reason) = piece[reason].as_str().filter(|reason| !reason.is_empty()) {
                choice.finish_reason = Some(reason.to_lowercase());
            }
            if plan.json_demand_of_each.is_some() {
                let parts = piece["content"]["parts"].as_array().into_iter().flatten();
                let spoken = parts.filter(|part| part["thought"] != true);
                let texts = spoken.map(|part| &part["text"]);
                let texts = texts.chain([&piece["delta"]["content"]]);
                choice.text.extend(texts.filter_map(Value::as_str));
            }
        }
    }

    pub fn have_ended(&self, plan: &Plan) -> bool {
        self.0.len() as u64 >= plan.choices && !self.has_an_open_one()
    }

    fn has_an_open_one(&self) -> bool {
        self.0.values().any(|choice| choice.finish_reason.is_none())
    }

    pub fn check(&self, plan: &Plan) -> Result<(), Failure> {
        let has_reasons = self.0.values().any(|one| one.finish_reason.is_some());
        if has_reasons && self.has_an_open_one() {
            return Err(Failure::cut());
        }
        let Some(member) = plan.json_demand_of_each else {
            return Ok(());
        };
        let is_an_answer = |choice: &&Choice| {
            choice.finish_reason.as_deref() == Some("stop") && !choice.text.is_empty()
        };
        let mut answers = self.0.values().filter(is_an_answer);
        answers.try_for_each(|choice| demands::check_json(&choice.text, member))
    }
}
