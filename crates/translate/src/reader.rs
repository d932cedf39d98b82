//! The reply pipeline, from a provider's bytes to deltas.

use crate::conversation::delta::{Delta, Piece, allow_calls, push};
use crate::conversation::{Class, Failure, Plan};
use crate::provider::sse::{Framer, SseEvent};
use crate::provider::{self, Decode};
use crate::repair::salvage::Salvage;

/// Far above any model's output limit, even at one token an event.
const LARGEST_REPLY: usize = 256 << 20;

/// Reads one provider reply. Feed it until it [is done](Self::is_done) or the bytes end, then
/// [finish](Self::finish).
pub struct Reader {
    plan: Plan,
    framer: Framer,
    decoder: Box<dyn Decode>,
    salvage: Salvage,
    bytes_read: usize,
    has_output: bool,
}

impl Reader {
    pub fn new(mut plan: Plan) -> Self {
        plan.tools.forget_descriptions();
        let salvage = Salvage::new(&plan);
        let decoder = provider::decoder(&plan);
        Self {
            plan,
            framer: Framer::default(),
            decoder,
            salvage,
            bytes_read: 0,
            has_output: false,
        }
    }

    pub fn plan(&self) -> &Plan {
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
        let mut ending = self.decoder.finish()?;
        self.salvage.finish(&self.plan, &mut ending, out);
        allow_calls(ending.calls.len())?;
        if !ending.hit_token_limit && ending.calls.iter().any(|call| call.name.trim().is_empty()) {
            return Err(Failure::new(
                Class::Overload,
                "the provider sent a tool call that has no name",
            ));
        }
        if ending.announces_calls && ending.calls.is_empty() {
            return Err(Failure::new(
                Class::Overload,
                "the provider announced a tool call and sent none",
            ));
        }
        // Some servers trim a prompt that does not fit, and then have no room to answer.
        let full = ending
            .usage
            .zip(self.plan.context_window)
            .is_some_and(|(usage, window)| usage.input >= window - window / 100);
        if ending.hit_token_limit && full {
            return Err(Failure::new(
                Class::Overflow,
                "the conversation fills the model's context window",
            ));
        }
        push(out, Piece::End(Box::new(ending)));
        Ok(())
    }

    fn decode(&mut self, bytes: Option<&[u8]>, out: &mut Vec<Delta>) -> Result<(), Failure> {
        let mut sink = |event: SseEvent<'_>| match event {
            _ if self.decoder.has_terminator() => Ok(()),
            SseEvent {
                is_error: true,
                data,
            } => Err(Failure::in_stream(data)),
            SseEvent { data, .. } => self
                .decoder
                .event(data, &mut |piece| self.salvage.push(piece, &self.plan, out)),
        };
        let outcome = match bytes {
            Some(bytes) => self.framer.feed(bytes, &mut sink),
            None => self.framer.finish(&mut sink),
        };
        self.has_output |= !out.is_empty();
        outcome
    }
}
