//! The reply pipeline, from a provider's bytes to deltas.

use std::sync::Arc;

use crate::choices::Choices;
use crate::conversation::delta::{Delta, Ending, Piece, allow_calls, push};
use crate::conversation::{Calls, Change, Class, Client, Failure, Finish, Plan, Usage, Wire};
use crate::demands::Said;
use crate::provider::sse::{Framer, SseEvent};
use crate::provider::{self, Decode};
use crate::relay::{Closing, Relay};
use crate::repair::salvage::Salvage;
use crate::repair::stops::Stops;
use crate::toolset::ActionReader;

/// Far above any model's output limit, even at one token an event.
const LARGEST_REPLY: usize = 256 << 20;
/// The output caps that are sent once a reply has hit a lower one that nobody chose.
const RAISED_CAPS: [u64; 3] = [16_384, 32_768, 65_536];

/// Reads one provider reply. Feed it until it [is done](Self::is_done) or the bytes end, then
/// [finish](Self::finish).
pub struct Reader {
    framer: Framer,
    bytes_read: usize,
    events: EventReader,
    hit_token_limit: bool,
    has_calls: bool,
    final_usage: Option<Usage>,
    stop: Option<Failure>,
}

/// The part of a reader that takes whole events.
struct EventReader {
    plan: Arc<Plan>,
    decoder: Box<dyn Decode>,
    /// `None` for a carried reply that is not mended.
    salvage: Option<Salvage>,
    /// `None` for a model that uses the client's own tools.
    actions: Option<ActionReader>,
    stops: Stops,
    outlet: Outlet,
    said: Said,
    /// `None` for a reply of one choice.
    choices: Option<Choices>,
    /// What the first event says, if that is an error in a wrapper that no decoder knows.
    first_words: Option<Failure>,
    has_events: bool,
    /// Of text and reasoning.
    bytes_said: usize,
    /// Of events that hold other output, such as a hosted tool's.
    bytes_of_other: usize,
    /// What the latest event said, before the salvage and after it.
    heard: String,
    deltas: Vec<Delta>,
}

/// What the client is given.
enum Outlet {
    /// What the provider's events mean. Those deltas wait here that a demand may yet fail.
    Meaning(Vec<Delta>),
    /// The events themselves.
    Events(Relay),
}

impl Reader {
    pub fn new(mut plan: Plan) -> Self {
        plan.tools.forget_descriptions();
        let is_mended = plan.carriage.is_none_or(|carriage| carriage.is_mended);
        let events = EventReader {
            decoder: provider::decoder(&plan),
            salvage: is_mended.then(|| Salvage::new(&plan)),
            actions: ActionReader::of(&plan),
            outlet: match plan.carriage {
                Some(carriage) => Outlet::Events(Relay::new(&plan, carriage)),
                None => Outlet::Meaning(Vec::new()),
            },
            choices: (plan.choices > 1).then(Choices::default),
            first_words: None,
            has_events: false,
            plan: Arc::new(plan),
            stops: Stops::default(),
            said: Said::default(),
            bytes_said: 0,
            bytes_of_other: 0,
            heard: String::new(),
            deltas: Vec::new(),
        };
        Self {
            framer: Framer::default(),
            bytes_read: 0,
            events,
            hit_token_limit: false,
            has_calls: false,
            final_usage: None,
            stop: None,
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.events.plan
    }

    /// The model has begun to answer, so the provider took the request.
    pub fn has_output(&self) -> bool {
        self.events.has_output()
    }

    /// The reply is whole, though its usage may still follow.
    pub fn is_whole(&self) -> bool {
        self.events.is_whole()
    }

    pub fn is_done(&self) -> bool {
        self.events.decoder.has_terminator()
    }

    /// Grows with every piece of output, and not with keep-alives.
    pub fn progress(&self) -> usize {
        self.written() + self.events.bytes_of_other
    }

    /// The bytes that the model itself wrote.
    fn written(&self) -> usize {
        self.events.bytes_said + self.events.decoder.unsaid_bytes()
    }

    pub fn has_reported_usage(&self) -> bool {
        self.events.decoder.usage().is_some()
    }

    /// So far, with estimates for what the provider has not said.
    pub fn usage(&self) -> Usage {
        self.final_usage.unwrap_or_else(|| {
            let reported = self.events.decoder.usage().unwrap_or_default();
            reported.completed(self.plan().estimated_input, self.written(), self.is_whole())
        })
    }

    /// The safety stop or the full window that ended the reply, if the client is told of it by a
    /// finish reason and not by an error.
    pub fn stop(&self) -> Option<&Failure> {
        self.stop.as_ref()
    }

    /// The output limit ended the reply.
    pub fn is_cut(&self) -> bool {
        self.hit_token_limit
    }

    /// The reply ended in a call, so the client will ask again.
    pub fn has_calls(&self) -> bool {
        self.has_calls
    }

    /// A higher cap for the next request, if this reply ended at one that nobody chose.
    pub fn better_cap(&self) -> Option<Change> {
        let plan = self.plan();
        if !self.hit_token_limit || plan.is_cap_chosen {
            return None;
        }
        let hit = plan.output_cap.unwrap_or(self.usage().output);
        let raised = RAISED_CAPS
            .into_iter()
            .find(|cap| *cap >= hit.saturating_mul(2))?
            .min(plan.output_limit.unwrap_or(u64::MAX));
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
        self.framer
            .feed(bytes, &mut |event| self.events.take(event, out))
    }

    pub fn finish(&mut self, out: &mut Vec<Delta>) -> Result<(), Failure> {
        self.framer
            .finish(&mut |event| self.events.take(event, out))?;
        let usage = self.usage();
        self.final_usage = Some(usage);
        let ending = self.events.end(usage)?;
        self.hit_token_limit = ending.hit_token_limit;
        self.has_calls = !ending.calls.is_empty();
        self.stop.clone_from(&ending.failure);
        self.events.deliver(ending, usage, out);
        Ok(())
    }
}

impl EventReader {
    fn has_output(&self) -> bool {
        self.said.has_output || self.decoder.has_calls()
    }

    fn is_whole(&self) -> bool {
        match &self.choices {
            Some(choices) => choices.have_ended(&self.plan),
            None => self.decoder.is_whole(),
        }
    }

    fn take(&mut self, event: SseEvent<'_>, out: &mut Vec<Delta>) -> Result<(), Failure> {
        if self.decoder.has_terminator() {
            return Ok(());
        }
        if event.is_error {
            return Err(Failure::in_stream(event.data));
        }
        if !std::mem::replace(&mut self.has_events, true) {
            self.first_words = Failure::wrapped_in(event.data);
        }
        if let Outlet::Events(relay) = &mut self.outlet
            && let Some(events) = relay.unfold(event.data)
        {
            return events.iter().try_for_each(|data| self.read(data, out));
        }
        self.read(event.data, out)
    }

    fn read(&mut self, data: &str, out: &mut Vec<Delta>) -> Result<(), Failure> {
        let plan = &*self.plan;
        let is_carried = plan.carriage.is_some();
        let progress = self.bytes_said + self.decoder.unsaid_bytes();
        self.heard.clear();
        if let Some(choices) = &mut self.choices {
            choices.take_note_of(data, plan);
        }
        let outcome = self.decoder.event(data, &mut |piece| {
            if let Piece::Text(text) | Piece::Reasoning(_, text) = &piece {
                self.bytes_said += text.len();
            }
            if let Piece::Text(text) = &piece
                && is_carried
            {
                self.heard += text;
            }
            match (&mut self.salvage, piece) {
                (Some(salvage), piece @ (Piece::Text(_) | Piece::Reasoning(..))) => {
                    salvage.push(piece, plan, &mut self.deltas)
                }
                (_, piece) => push(&mut self.deltas, piece),
            }
        });
        if let Some(actions) = &mut self.actions {
            actions.pass(&mut self.deltas, plan);
        }
        self.said.take_note_of(&self.deltas, plan);
        if !plan.stop_sequences.is_empty() {
            self.stops.pass_all(&mut self.deltas, &plan.stop_sequences);
        }
        let may_be_trimmed = plan
            .trimming
            .as_ref()
            .is_some_and(|trimming| trimming.holds_back);
        let is_in_doubt = may_be_trimmed || self.said.is_in_doubt(plan);
        let (has_output, is_whole) = (self.has_output(), self.is_whole());
        match &mut self.outlet {
            Outlet::Meaning(waiting) => {
                let waits = is_in_doubt || !waiting.is_empty();
                let place = if waits { waiting } else { out };
                for Delta(piece) in self.deltas.drain(..) {
                    push(place, piece);
                }
            }
            Outlet::Events(relay) => {
                outcome.clone()?;
                if self.said.has_other && progress == self.bytes_said + self.decoder.unsaid_bytes()
                {
                    self.bytes_of_other += usize::from(!data.contains("\"ping\"")) * data.len();
                }
                let has_rules = plan.calls == Calls::Forbidden || plan.allowed_tools.is_some();
                let holds_calls = has_rules || self.salvage.is_some();
                if is_in_doubt
                    || is_whole
                    || (holds_calls
                        && (self.decoder.has_calls()
                            || self.said.has_other_call && plan.calls == Calls::Forbidden))
                {
                    relay.hold_the_rest();
                }
                relay.take(data, &self.heard, &self.deltas, has_output, out);
                self.deltas.clear();
            }
        }
        outcome
    }

    /// The ending, once it is known to be no false success.
    fn end(&mut self, usage: Usage) -> Result<Ending, Failure> {
        let has_calls = self.decoder.has_calls();
        let first_words = self.first_words.take().filter(|_| !self.has_output());
        let ended = self.decoder.finish();
        let mut ending = ended.map_err(|cut| first_words.unwrap_or(cut))?;
        if let Some(choices) = &self.choices {
            choices.check(&self.plan)?;
        }
        let is_the_providers_own = self.settle_failure(&mut ending)?;
        ending.usage = Some(usage);
        self.check_not_trimmed()?;
        self.gather_the_rest(&mut ending)?;
        let plan = &*self.plan;
        if !plan.stop_sequences.is_empty() {
            self.stops.pass_all(&mut self.deltas, &plan.stop_sequences);
            push(&mut self.deltas, Piece::Text(self.stops.release()));
        }
        // All that came after it is dropped.
        if let Some(sequence) = self.stops.met.take() {
            ending.stop_sequence = Some(sequence);
            ending.calls.clear();
            ending.announces_calls = false;
            ending.hit_token_limit = false;
        }
        // Only OpenAI's wires have a form for a refusal, so on the others it would be read as JSON.
        if self.said.declines
            && plan.json_demand.is_some()
            && matches!(plan.clients_wire, Wire::Anthropic | Wire::Gemini)
        {
            ending.failure = Some(Failure::new(Class::Stopped, "the model declined to answer"));
        }
        allow_calls(ending.calls.len())?;
        if plan.takes_one_call {
            ending.calls.truncate(1);
        }
        self.said
            .check_nothing_forbidden(&ending, has_calls, plan)?;
        match ending.finish() {
            Finish::Done if !is_the_providers_own => self.check_done(&ending)?,
            Finish::Cut => self.check_cut(usage)?,
            _ => {}
        }
        Ok(ending)
    }

    /// Takes in the text and the calls that were held back until the end.
    fn gather_the_rest(&mut self, ending: &mut Ending) -> Result<(), Failure> {
        let plan = &*self.plan;
        let Some(salvage) = &mut self.salvage else {
            return Ok(());
        };
        salvage.finish(plan, ending, &mut self.deltas);
        if let Some(actions) = &mut self.actions {
            actions.pass(&mut self.deltas, plan);
        }
        self.said.take_note_of(&self.deltas, plan);
        if !self.said.has_text && ending.calls.is_empty() && !ending.hit_token_limit {
            ending.calls = salvage.calls_in_reasoning(plan);
        }
        if let Some(actions) = &mut self.actions {
            let mut answer = Vec::new();
            actions.end(ending, plan, &mut answer)?;
            self.said.take_note_of(&answer, plan);
            self.deltas.extend(answer);
        }
        Ok(())
    }

    fn check_not_trimmed(&self) -> Result<(), Failure> {
        match (&self.plan.trimming, self.decoder.usage()) {
            (Some(trimming), Some(usage)) if usage.input >= trimming.window => {
                Err(trimming.failure.clone())
            }
            _ => Ok(()),
        }
    }

    /// Fails the reply for its finish reason, unless the client's wire has one that says the same.
    /// True for a reason that we do not know, and that a client of the same wire may.
    fn settle_failure(&self, ending: &mut Ending) -> Result<bool, Failure> {
        let Some(failure) = ending.failure.take() else {
            return Ok(false);
        };
        // Chat's many servers each have reasons of their own, which its clients do not know.
        let is_understood = self.plan.carriage.is_some() && self.plan.clients_wire != Wire::Chat;
        match failure.class {
            Class::Stopped | Class::Overflow if self.plan.client != Client::Codex => {
                ending.failure = Some(failure);
                Ok(false)
            }
            Class::BadRequest if is_understood => Ok(true),
            Class::Overload if is_understood && ending.is_paused => Ok(true),
            _ => Err(failure),
        }
    }

    fn check_done(&self, ending: &Ending) -> Result<(), Failure> {
        let fault = |words: &str| Err(Failure::new(Class::Overload, words));
        if self.salvage.is_some() {
            if ending.calls.iter().any(|call| call.name.trim().is_empty()) {
                return fault("the provider sent a tool call that has no name");
            }
            if ending.announces_calls && ending.calls.is_empty() && !self.said.has_other {
                return fault("the provider announced a tool call and sent none");
            }
        }
        let has_an_answer = self.said.has_text || self.said.has_other || !ending.calls.is_empty();
        if self.plan.needs_an_answer && !has_an_answer {
            return Err(Failure::empty_reply());
        }
        self.said.check_all_demanded(ending, &self.plan)
    }

    /// Some servers trim a prompt that does not fit, and then have no room to answer.
    fn check_cut(&self, usage: Usage) -> Result<(), Failure> {
        let is_full = |window: u64| (window - window / 100..=window).contains(&usage.input);
        if self.plan.context_window.is_some_and(is_full) {
            let words = "the conversation fills the model's context window";
            return Err(Failure::new(Class::Overflow, words));
        }
        Ok(())
    }

    fn deliver(&mut self, ending: Ending, usage: Usage, out: &mut Vec<Delta>) {
        match &mut self.outlet {
            Outlet::Meaning(waiting) => {
                for Delta(piece) in waiting.drain(..).chain(self.deltas.drain(..)) {
                    push(out, piece);
                }
                push(out, Piece::End(Box::new(ending)));
            }
            Outlet::Events(relay) => {
                let closing = Closing::of(ending, &self.deltas, usage, &self.plan);
                relay.finish(&closing, self.said.fenced_json(), out);
            }
        }
    }
}
