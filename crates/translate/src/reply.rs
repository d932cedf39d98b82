//! The second half of the reply pipeline: the assembler, joined to the writer of the client's wire.

use serde_json::value::RawValue;

use crate::client::AnswerWriter;
use crate::client::responses::{Echo, ResponsesWriter, Transport};
use crate::conversation::delta::{Delta, Piece};
use crate::conversation::{
    Client, Failure, Finish, Loss, Notices, Plan, ReplyEvent, ReplyWriter, Request, SearchOutcome,
    Wire,
};
use crate::json::{Field, Splices, to_json};
use crate::repair::assembler::Assembler;

/// One reply on its way to a client. Once it is over, it takes nothing more.
pub struct Reply {
    assembler: Assembler,
    writer: ClientWriter,
    /// The client's name for the model that answers.
    model: String,
    is_fallback: bool,
}

enum ClientWriter {
    Responses(Box<ResponsesWriter>),
    Other(Box<AnswerWriter>),
}

/// Calls what both writers have.
macro_rules! either {
    ($writer:expr, $name:ident => $call:expr) => {
        match $writer {
            ClientWriter::Responses($name) => $call,
            ClientWriter::Other($name) => $call,
        }
    };
}

impl ReplyWriter for ClientWriter {
    fn write(&mut self, event: ReplyEvent<'_>) {
        either!(self, writer => writer.write(event))
    }
}

impl Reply {
    /// On the Responses wire. `seed` must be random: every id is drawn from it.
    pub fn new(
        model: &str,
        seed: [u8; 32],
        created_at: u64,
        transport: Transport,
        echo: Echo,
    ) -> Self {
        Self::with(
            model,
            seed,
            ClientWriter::Responses(Box::new(ResponsesWriter::new(
                model, seed, created_at, transport, echo,
            ))),
        )
    }

    /// For a request on any other wire.
    pub fn answering(request: &Request<'_>, model: &str, seed: [u8; 32], created_at: u64) -> Self {
        Self::with(
            model,
            seed,
            ClientWriter::Other(Box::new(AnswerWriter::new(
                request, model, seed, created_at,
            ))),
        )
    }

    fn with(model: &str, seed: [u8; 32], writer: ClientWriter) -> Self {
        // So that the two do not draw the same numbers.
        Self {
            assembler: Assembler::new(seed.map(|byte| !byte)),
            writer,
            model: model.to_owned(),
            is_fallback: false,
        }
    }

    pub fn push(&mut self, mut delta: Delta, plan: &Plan) {
        if self.is_over() {
            return;
        }
        if let Piece::Passed(json) | Piece::PassedAll(Some(json)) = &mut delta.0
            && (self.is_fallback || self.model != plan.issuer.model)
            && plan.client != Client::Codex
            && let Some(renamed) = self.with_our_models_name(json, plan)
        {
            *json = renamed;
        }
        self.assembler.push(delta, plan, &mut self.writer);
    }

    /// A carried event with the client's name for the model. A provider's more exact name stays,
    /// unless the client is to see that a fallback answers.
    fn with_our_models_name(&self, json: &str, plan: &Plan) -> Option<String> {
        let whole = Field(Some(json));
        let [kind, message, response] = whole.fields(["type", "message", "response"]);
        let (holder, member) = match plan.clients_wire {
            Wire::Chat => (whole, "model"),
            Wire::Gemini => (whole, "modelVersion"),
            Wire::Anthropic if kind.0 == Some(r#""message""#) => (whole, "model"),
            Wire::Anthropic => (message, "model"),
            Wire::Responses => (response, "model"),
        };
        let [stated] = holder.fields([member]);
        let mut splices = Splices::new(json);
        let name = to_json(&self.model);
        match stated.0 {
            Some(value) if self.is_fallback || stated.string()? == plan.issuer.model => {
                splices.replace(value, name)
            }
            Some(_) => {}
            None => splices.add_member(
                holder.0.filter(|object| object.contains(':'))?,
                member,
                &name,
            ),
        }
        splices.finish()
    }

    pub fn fail(&mut self, failure: &Failure) {
        if !self.is_over() {
            self.writer.write(ReplyEvent::Failed(failure));
        }
    }

    /// Ends a reply for which no model is asked.
    pub fn complete_empty(&mut self) {
        self.writer.write(ReplyEvent::Finished {
            usage: None,
            finish: Finish::Done,
            goes_on: false,
        });
    }

    /// Another model answers in place of the one that was asked for. The note tells the user so.
    pub fn answer_as(&mut self, model: &str, note: Option<&str>, plan: &Plan) {
        model.clone_into(&mut self.model);
        self.is_fallback = true;
        either!(&mut self.writer, writer => writer.set_model(model));
        if let Some(note) = note {
            self.assembler.note_fallback(note, plan, &mut self.writer);
        }
    }

    /// The reply waits for this web search, until [`Self::end_search`].
    pub fn next_query(&self) -> Option<&str> {
        self.assembler.held.as_ref()?.next_query()
    }

    /// Shows the search to the user. One that is not run is never shown.
    pub fn begin_search(&mut self) {
        self.writer.write(ReplyEvent::SearchBegan);
    }

    pub fn end_search(&mut self, outcome: SearchOutcome, plan: &Plan) {
        if let Some(held) = &mut self.assembler.held {
            held.answer(outcome, plan, &mut self.writer);
        }
        self.assembler.release(plan, &mut self.writer);
    }

    pub fn note_loss(&mut self, loss: &Loss, plan: &Plan) {
        self.assembler.note_loss(loss, plan, &mut self.writer);
    }

    /// In seconds since 1970. To be called before the last deltas are pushed.
    pub fn set_end_time(&mut self, time: u64) {
        if let ClientWriter::Responses(writer) = &mut self.writer {
            writer.set_end_time(time);
        }
    }

    pub fn keep_alive(&mut self) {
        either!(&mut self.writer, writer => writer.keep_alive());
    }

    pub fn has_events(&self) -> bool {
        either!(&self.writer, writer => writer.has_events())
    }

    /// The next events must not reach the client in one read with those before.
    pub fn stands_apart(&self) -> bool {
        matches!(&self.writer, ClientWriter::Other(writer) if writer.stands_apart())
    }

    /// For [`Transport::Stream`]: the events written since the last call.
    pub fn take_events(&mut self) -> Vec<u8> {
        either!(&mut self.writer, writer => writer.take_stream())
    }

    /// The same for [`Transport::WebSocket`].
    pub fn take_messages(&mut self) -> Vec<Vec<u8>> {
        match &mut self.writer {
            ClientWriter::Responses(writer) => writer.take_messages(),
            ClientWriter::Other(_) => Vec::new(),
        }
    }

    /// The response as one JSON document.
    pub fn whole(&self) -> String {
        either!(&self.writer, writer => writer.document())
    }

    /// The id by which a client goes on from this reply, and its items. `None` if it failed.
    pub fn continuation(&self) -> Option<(String, Vec<Box<RawValue>>)> {
        match &self.writer {
            ClientWriter::Responses(writer) => writer.continuation(),
            ClientWriter::Other(_) => None,
        }
    }

    pub fn has_output(&self) -> bool {
        either!(&self.writer, writer => writer.has_output())
    }

    pub fn is_over(&self) -> bool {
        either!(&self.writer, writer => writer.is_over())
    }

    /// For a reply that failed though its provider did not.
    pub fn own_failure(&self) -> Option<Failure> {
        either!(&self.writer, writer => writer.failure())
    }

    pub fn notices(&self) -> &Notices {
        &self.assembler.notices
    }
}
