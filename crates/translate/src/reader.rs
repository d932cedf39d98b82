//! The reply pipeline, from a provider's bytes to deltas.

use crate::client::responses::UsageShape;
use crate::conversation::delta::{Delta, Ending, Piece, allow_calls, push};
use crate::conversation::{Change, Class, Failure, Plan, Usage};
use crate::provider::sse::{Framer, SseEvent};
use crate::provider::{self, Decode};
use crate::repair::salvage::Salvage;
use serde_json::json;
use std::sync::Arc;

/// Far above any model's output limit, even at one token an event.
const LARGEST_REPLY: usize = 256 << 20;
/// The output caps that are sent once a reply has hit a lower one that nobody chose.
const RAISED_CAPS: [u64; 3] = [16_384, 32_768, 65_536];

/// Reads one provider reply. Feed it until it [is done](Self::is_done) or the bytes end, then
/// [finish](Self::finish).
pub struct Reader {
    plan: Arc<Plan>,
    framer: Framer,
    decoder: Box<dyn Decode>,
    salvage: Salvage,
    bytes_read: usize,
    has_output: bool,
    /// Of text and reasoning.
    bytes_said: usize,
    has_text: bool,
    hit_token_limit: bool,
    final_usage: Option<Usage>,
}

impl Reader {
    pub fn new(mut plan: Plan) -> Self {
        plan.tools.forget_descriptions();
        let salvage = Salvage::new(&plan);
        let decoder = provider::decoder(&plan);
        Self {
            plan: Arc::new(plan),
            framer: Framer::default(),
            decoder,
            salvage,
            bytes_read: 0,
            has_output: false,
            bytes_said: 0,
            has_text: false,
            hit_token_limit: false,
            final_usage: None,
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The model has begun to answer, so the provider took the request.
    pub fn has_output(&self) -> bool {
        self.has_output || self.decoder.has_calls()
    }

    /// The reply is whole, though its usage may still follow.
    pub fn is_whole(&self) -> bool {
        self.decoder.is_whole()
    }

    pub fn is_done(&self) -> bool {
        self.decoder.has_terminator()
    }

    /// Grows with every piece of output, and not with keep-alives.
    pub fn progress(&self) -> usize {
        self.bytes_said + self.decoder.unsaid_bytes()
    }

    pub fn has_reported_usage(&self) -> bool {
        self.decoder.usage().is_some()
    }

    /// So far, with estimates for what the provider has not said.
    pub fn usage(&self) -> Usage {
        self.final_usage.unwrap_or_else(|| {
            let reported = self.decoder.usage().unwrap_or_default();
            reported.completed(self.plan.estimated_input, self.progress(), self.is_whole())
        })
    }

    /// A higher cap for the next request, if this reply ended at one that nobody chose.
    pub fn better_cap(&self) -> Option<Change> {
        if !self.hit_token_limit || self.plan.is_cap_chosen {
            return None;
        }
        let hit = self.plan.output_cap.unwrap_or(self.usage().output);
        let raised = RAISED_CAPS
            .into_iter()
            .find(|cap| *cap >= hit.saturating_mul(2))?
            .min(self.plan.output_limit.unwrap_or(u64::MAX));
        (raised > hit).then_some(Change::OutputCap(raised))
    }

    pub fn feed(&mut self, bytes: &[u8], out: &mut Vec<Delta>) -> Result<(), Failure> {
        self.bytes_read += bytes.len();
        if self.bytes_read > LARGEST_REPLY {
            return Err(Failure::new(
                Class::BadRequest,
                format!("the provider's reply is over {} MiB", LARGEST_REPLY >> 20),
            ));
        }
        self.decode(Some(bytes), out)
    }

    pub fn finish(&mut self, out: &mut Vec<Delta>) -> Result<(), Failure> {
        self.decode(None, out)?;
        let usage = self.usage();
        self.final_usage = Some(usage);
        let mut ending = self.decoder.finish()?;
        if let Some(failure) = ending.failure.take() {
            return Err(failure);
        }
        if self.plan.passes_through {
            fill_in_usage(out, usage);
            return Ok(());
        }
        ending.usage = Some(usage);
        self.salvage.finish(&self.plan, &mut ending, out);
        self.take_note_of(out);
        if !self.has_text && ending.calls.is_empty() && !ending.hit_token_limit {
            ending.calls = self.salvage.calls_in_reasoning(&self.plan);
        }
        self.check(&ending, usage)?;
        self.hit_token_limit = ending.hit_token_limit;
        push(out, Piece::End(Box::new(ending)));
        Ok(())
    }

    /// Refuses an ending that would be a false success.
    fn check(&self, ending: &Ending, usage: Usage) -> Result<(), Failure> {
        allow_calls(ending.calls.len())?;
        let fault = |words: &str| Err(Failure::new(Class::Overload, words));
        if !ending.hit_token_limit && ending.calls.iter().any(|call| call.name.trim().is_empty()) {
            return fault("the provider sent a tool call that has no name");
        }
        if ending.announces_calls && ending.calls.is_empty() {
            return fault("the provider announced a tool call and sent none");
        }
        if self.plan.is_limited_to_tools
            && let Some(call) = ending
                .calls
                .iter()
                .find(|call| self.plan.tools.resolve(&call.name).is_none())
        {
            return fault(&format!(
                "the model called {:.64}, which is not among the allowed tools",
                call.name
            ));
        }
        // Some servers trim a prompt that does not fit, and then have no room to answer.
        let is_full = self
            .plan
            .context_window
            .is_some_and(|window| usage.input >= window - window / 100);
        if ending.hit_token_limit && is_full {
            return Err(Failure::new(
                Class::Overflow,
                "the conversation fills the model's context window",
            ));
        }
        if self.plan.needs_an_answer
            && !ending.hit_token_limit
            && !self.has_text
            && ending.calls.is_empty()
        {
            return Err(Failure::empty_reply());
        }
        Ok(())
    }

    fn take_note_of(&mut self, out: &[Delta]) {
        self.has_output = self.has_output || !out.iter().all(Delta::is_blank);
        for Delta(piece) in out {
            match piece {
                Piece::Text(text) if !self.has_text => self.has_text = !text.trim().is_empty(),
                Piece::TextWasReasoning => self.has_text = false,
                _ => {}
            }
        }
    }

    fn decode(&mut self, bytes: Option<&[u8]>, out: &mut Vec<Delta>) -> Result<(), Failure> {
        let mut sink = |event: SseEvent<'_>| match event {
            _ if self.decoder.has_terminator() => Ok(()),
            SseEvent {
                is_error: true,
                data,
            } => Err(Failure::in_stream(data)),
            SseEvent { data, .. } => self.decoder.event(data, &mut |piece| {
                if let Piece::Text(text) | Piece::Reasoning(_, text) = &piece {
                    self.bytes_said += text.len();
                }
                self.salvage.push(piece, &self.plan, out);
            }),
        };
        let outcome = match bytes {
            Some(bytes) => self.framer.feed(bytes, &mut sink),
            None => self.framer.finish(&mut sink),
        };
        self.take_note_of(out);
        outcome
    }
}

/// Codex compacts by the usage in the closing event, so a provider's that lacks it gets ours.
fn fill_in_usage(out: &mut [Delta], usage: Usage) {
    if usage.is_estimated
        && let Some(Delta(Piece::Event(closing))) = out.last_mut()
        && let Some(response) = closing
            .get_mut("response")
            .and_then(|response| response.as_object_mut())
    {
        response.insert("usage".to_owned(), json!(UsageShape(usage)));
    }
}
