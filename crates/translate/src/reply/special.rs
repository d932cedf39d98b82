//! Replies that are not a model's own words in items of our making: summaries, events passed through, and our notes.

use serde_json::Value;

use super::events::{Item, Status};
use super::{Kind, Reply, Usage};
use crate::delta::Piece;
use crate::envelope::Envelope;
use crate::{Class, Failure, Plan};

/// Starts a message of ours, which no model is shown. It stays in users' histories, so it must not change.
pub(crate) const FALLBACK_NOTE: &str = "[crossdex] Fallback: ";

impl Reply {
    /// Another model answers in place of the one that was asked for. Codex shows only what a message says.
    pub fn answer_as(&mut self, model: &str, note: Option<&str>, plan: &Plan) {
        model.clone_into(&mut self.response.model);
        if let Some(note) = note {
            self.write(Kind::Message, &format!("{FALLBACK_NOTE}{note}"), plan);
            self.close(Envelope::new(plan.issuer.clone()), Status::Completed, plan);
        }
    }

    /// Ends a reply for which no model is asked.
    pub fn complete_empty(&mut self) {
        self.conclude(Status::Completed, "response.completed");
    }

    /// For a reply that failed though its provider did not.
    pub fn own_failure(&self) -> Option<Failure> {
        self.response.error.as_ref().map(|error| Failure::new(Class::Overload, error.message.clone()))
    }

    /// The id by which a client goes on from this reply, and its items. `None` if it failed.
    pub fn continuation(&self) -> Option<(String, Vec<Box<serde_json::value::RawValue>>)> {
        let id = self.passed.as_ref().and_then(|passed| passed["id"].as_str()).unwrap_or(&self.response.id);
        (self.response.status != Status::Failed)
            .then(|| (id.to_owned(), self.response.output.iter().map(crate::json::raw).collect()))
    }

    pub(super) fn pass_on(&mut self, mut event: Value) {
        let is_first = !std::mem::replace(&mut self.has_passed_events, true);
        if event["type"] == "response.created"
            && !(is_first && self.response.output.is_empty() && self.events.restart())
        {
            return;
        }
        self.events.pass_on(&mut event);
        match event["type"].as_str() {
            Some("response.output_item.done") => self.response.output.push(Item::Passed(event["item"].take())),
            Some("response.completed" | "response.incomplete") => {
                (self.response.status, self.response.usage) =
                    (Status::Completed, Usage::of_response(&event["response"]));
                self.passed = Some(event["response"].take());
            }
            _ => {}
        }
    }

    /// Codex wants exactly one item, and would take a cut summary for the whole history.
    pub(super) fn summarise(&mut self, piece: Piece, plan: &Plan) {
        match piece {
            Piece::Text(text) => self.summary += &text,
            Piece::TextWasReasoning => self.summary.clear(),
            Piece::End(ending) if ending.hit_token_limit || self.summary.trim().is_empty() => {
                self.fail(&Failure::new(Class::Overload, "the model wrote no whole summary"));
            }
            Piece::End(ending) => {
                let envelope =
                    Envelope { summary: Some(self.summary.trim().to_owned()), ..Envelope::new(plan.issuer.clone()) };
                let id = self.ids.item("cmp_");
                let item = Item::Compaction { id: id.clone(), encrypted_content: envelope.seal() };
                self.added(&id, &item);
                self.done(&id, item);
                self.response.usage = ending.usage;
                self.complete_empty();
            }
            Piece::Reasoning(..) | Piece::Event(_) | Piece::PassedDelta { .. } => {}
        }
    }
}
