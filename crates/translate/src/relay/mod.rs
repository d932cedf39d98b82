//! A provider's own events on their way to a client of the same wire.
//!
//! The reader decodes each event as it would for any client, and says what may pass. An event is
//! edited only where a repair changes what it says. The last events wait for the end of the reply,
//! which is when its calls are mended and it is held to the request.

mod chat;
mod gemini;
mod merge;
mod messages;
mod responses;

use serde_json::Value;

use crate::conversation::delta::{Delta, Ending, Piece, WireCall};
use crate::conversation::envelope::ThoughtOrigin;
use crate::conversation::{Calls, Carriage, Finish, Plan, Usage, Wire};
use crate::json::{may_have_surrogates, with_whole_surrogates};
use crate::repair::calls::mended;

/// What one wire's events look like.
struct Events {
    /// The events that a whole reply stands for. `None` for an event.
    unfold: fn(&Value) -> Option<Vec<Value>>,
    /// The event with the framing that its server left out and the SDKs count on, if any is missing.
    /// It is also told whether this is the first.
    framed: fn(&str, bool) -> Option<Value>,
    /// Adds an event to the reply so far.
    fold: fn(&mut Value, Value),
    /// Makes the wire's document of all that was folded.
    complete: fn(&mut Value),
    /// The pieces of the answer's text in an event.
    texts: fn(&mut Value) -> Vec<&mut Value>,
    /// Mends the last events. It is also given the first event of the reply.
    close: fn(&mut Vec<Value>, &Value, &Closing),
}

/// How a reply ended, and what the repairs have to add to its events.
pub(crate) struct Closing {
    finish: Finish,
    /// `None` if the reply is not mended.
    calls: Option<Vec<WireCall>>,
    is_call_forced: bool,
    /// The client's sequence that the text ends at.
    stop_sequence: Option<String>,
    /// What the salvage held back, and has now let go.
    rest: Words,
    /// Our count, if the provider left out some of its own.
    estimate: Option<Usage>,
    /// A Chat client is to get the usage.
    wants_usage: bool,
}

/// What the salvage let through.
#[derive(Default)]
struct Words {
    text: String,
    /// Reasoning that the model wrote as text.
    thought: String,
}

impl Words {
    fn of(deltas: &[Delta]) -> Self {
        let mut words = Self::default();
        for Delta(piece) in deltas {
            match piece {
                Piece::Text(text) => words.text += text,
                Piece::Reasoning(ThoughtOrigin::ThinkTags, text) => words.thought += text,
                _ => {}
            }
        }
        words
    }
}

impl Closing {
    pub fn of(ending: Ending, rest: &[Delta], usage: Usage, plan: &Plan) -> Self {
        let finish = ending.finish();
        let is_mended = plan.carriage.is_some_and(|carriage| carriage.is_mended);
        Self {
            calls: is_mended.then(|| mended(ending.calls, plan)),
            finish,
            stop_sequence: ending.stop_sequence,
            is_call_forced: plan.calls == Calls::Required,
            rest: Words::of(rest),
            estimate: usage.is_estimated.then_some(usage),
            wants_usage: plan
                .carriage
                .is_some_and(|carriage| carriage.wants_usage || !carriage.streams),
        }
    }

    /// The calls that the client must get. A reply that did not end by itself keeps its own.
    fn whole_calls(&self) -> Option<&[WireCall]> {
        match self.finish {
            Finish::Done => self.calls.as_deref(),
            _ => None,
        }
    }
}

/// One reply's events, between the reader and the client.
pub(crate) struct Relay {
    wire: Wire,
    events: &'static Events,
    is_mended: bool,
    /// The salvage or a stop sequence may change the text.
    has_text_edits: bool,
    /// The reply so far, for a client that wants one document.
    document: Option<Value>,
    first: Option<String>,
    waiting: Vec<String>,
    holds_the_rest: bool,
    /// Bytes of text that the salvage has taken in and not let through.
    withheld: usize,
}

fn parsed(event: &str) -> Value {
    serde_json::from_str(&with_whole_surrogates(event)).unwrap_or_default()
}

impl Relay {
    pub fn new(plan: &Plan, carriage: Carriage) -> Self {
        let wire = plan.clients_wire;
        let events = match wire {
            Wire::Chat => &chat::EVENTS,
            Wire::Anthropic => &messages::EVENTS,
            Wire::Gemini => &gemini::EVENTS,
            Wire::Responses => &responses::EVENTS,
        };
        // The writer of the Responses wire keeps the document itself, as a WebSocket needs it too.
        let is_folded = !carriage.streams && wire != Wire::Responses;
        Self {
            wire,
            events,
            is_mended: carriage.is_mended,
            has_text_edits: carriage.is_mended || !plan.stop_sequences.is_empty(),
            document: is_folded.then(|| Value::Object(Default::default())),
            first: None,
            waiting: Vec::new(),
            holds_the_rest: false,
            withheld: 0,
        }
    }

    /// The events of a provider that answered with one document.
    pub fn unfold(&self, data: &str) -> Option<Vec<String>> {
        if self.first.is_some() {
            return None;
        }
        let events = (self.events.unfold)(&parsed(data))?;
        let mut events: Vec<_> = events.iter().map(Value::to_string).collect();
        if self.wire == Wire::Chat {
            events.push("[DONE]".to_owned());
        }
        Some(events)
    }

    /// From now on nothing passes before the reply has ended.
    pub fn hold_the_rest(&mut self) {
        self.holds_the_rest = true;
    }

    /// `heard` is the event's text, and `said` what the salvage made of it. Until the reply
    /// `has_output` all events wait, as a refusal may still follow them.
    pub fn take(
        &mut self,
        data: &str,
        heard: &str,
        said: &[Delta],
        has_output: bool,
        out: &mut Vec<Delta>,
    ) {
        let data = data.trim();
        if !data.starts_with('{') {
            return;
        }
        let framed =
            (self.events.framed)(data, self.first.is_none()).map(|event| event.to_string());
        let data = framed.as_deref().unwrap_or(data);
        self.first.get_or_insert_with(|| data.to_owned());
        let event = if self.has_text_edits {
            self.with_salvage(data, heard, said)
        } else {
            data.to_owned()
        };
        if self.holds_the_rest || !has_output {
            return self.waiting.push(event);
        }
        for earlier in std::mem::take(&mut self.waiting) {
            self.pass(earlier, out);
        }
        self.pass(event, out);
    }

    fn with_salvage(&mut self, data: &str, heard: &str, said: &[Delta]) -> String {
        let is_untouched = match said {
            [Delta(Piece::Text(text))] => text == heard,
            _ => heard.is_empty(),
        };
        // What is withheld belongs in the block that this event ends.
        if self.withheld > 0 && self.wire == Wire::Anthropic && data.contains("content_block_stop")
        {
            self.hold_the_rest();
        }
        // The text may be half a letter, or stand in a whole message where a client looks for a delta.
        let is_hard_to_read =
            !heard.is_empty() && (may_have_surrogates(data) || data.contains("\"message\""));
        if is_untouched && !is_hard_to_read {
            return data.to_owned();
        }
        let words = Words::of(said);
        self.withheld = (self.withheld + heard.len()).saturating_sub(words.text.len());
        if words.text == heard && words.thought.is_empty() && !is_hard_to_read {
            return data.to_owned();
        }
        let mut event = parsed(data);
        let mut text = words.text;
        // The text of this event, and of those before it, turned out to be reasoning.
        if let Some(end) = said
            .iter()
            .position(|delta| matches!(delta.0, Piece::TextWasReasoning))
            && let Some(document) = &mut self.document
        {
            for earlier in self.waiting.drain(..) {
                (self.events.fold)(document, parsed(&earlier));
            }
            chat::take_text_for_reasoning(document, &Words::of(&said[..end]).text);
            text = Words::of(&said[end..]).text;
        }
        match self.wire {
            Wire::Chat => chat::set_words(&mut event, text, words.thought),
            _ => put_text((self.events.texts)(&mut event), &mut Some(text)),
        }
        event.to_string()
    }

    fn pass(&mut self, event: String, out: &mut Vec<Delta>) {
        let Some(document) = &mut self.document else {
            return out.push(Delta(Piece::Passed(event)));
        };
        let mut event = parsed(&event);
        if self.is_mended && self.wire == Wire::Chat {
            chat::make_the_only_choice(&mut event);
        }
        (self.events.fold)(document, event);
    }

    /// `fenced` is an answer that should be bare JSON, and the JSON in it. All its events are waiting.
    pub fn finish(
        &mut self,
        closing: &Closing,
        fenced: Option<(&str, &str)>,
        out: &mut Vec<Delta>,
    ) {
        let written = std::mem::take(&mut self.waiting);
        let before: Vec<_> = written.iter().map(|event| parsed(event)).collect();
        let mut events = before.clone();
        let first = parsed(self.first.as_deref().unwrap_or_default());
        (self.events.close)(&mut events, &first, closing);
        if let Some((answer, json)) = fenced {
            let mut text = Some(json.to_owned());
            for event in &mut events {
                put_text((self.events.texts)(event), &mut text);
                merge::replace_string(event, answer, json);
            }
        }
        let mut originals = before.iter().zip(written);
        for event in events {
            let original = originals.next().filter(|(before, _)| **before == event);
            let event = original.map_or_else(|| event.to_string(), |(_, written)| written);
            self.pass(event, out);
        }
        let document = self.document.take().map(|mut document| {
            (self.events.complete)(&mut document);
            document.to_string()
        });
        out.push(Delta(Piece::PassedAll(document)));
    }
}

/// Puts the text in the first of these places, and empties the others.
fn put_text(places: Vec<&mut Value>, text: &mut Option<String>) {
    for place in places {
        *place = text.take().unwrap_or_default().into();
    }
}
