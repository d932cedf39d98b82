//! Holds a reply to its request: no call under `none`, a call where one was forced, JSON where JSON was demanded.

use serde_json::Value;

use crate::conversation::delta::{Delta, Ending, Output, Piece};
use crate::conversation::{Calls, Class, Failure, Member, Plan};
use crate::repair::fence::unfenced;
use crate::schema_check;

/// What the model has put out so far.
#[derive(Default)]
pub(crate) struct Said {
    /// Anything but blanks, so that the provider has taken the request.
    pub has_output: bool,
    pub has_text: bool,
    /// Output that is neither text, reasoning nor a call to a function.
    pub has_other: bool,
    pub has_other_call: bool,
    has_media: bool,
    pub declines: bool,
    /// The last message, if JSON is demanded.
    answer: String,
    is_answer_over: bool,
}

impl Said {
    pub fn take_note_of(&mut self, deltas: &[Delta], plan: &Plan) {
        let is_carried = plan.carriage.is_some();
        for delta in deltas {
            match &delta.0 {
                Piece::Text(text) => {
                    self.has_text = self.has_text || !text.trim().is_empty();
                    if plan.json_demand.is_some() {
                        if std::mem::take(&mut self.is_answer_over) {
                            self.answer.clear();
                        }
                        self.answer += text;
                    }
                }
                Piece::TextWasReasoning => {
                    self.has_text = false;
                    self.answer.clear();
                }
                Piece::Declines => self.declines = true,
                // A translated reply is one message, and has no form for other output.
                Piece::NextItem | Piece::Other(Output::Unknown | Output::Call) if !is_carried => {
                    continue;
                }
                Piece::NextItem => {
                    self.has_output = true;
                    self.is_answer_over = true;
                }
                Piece::Other(output) => {
                    self.has_output = true;
                    self.has_other = true;
                    self.has_other_call |= *output == Output::Call;
                    self.has_media |= *output == Output::Media;
                    self.is_answer_over = true;
                }
                _ => {}
            }
            self.has_output |= !delta.is_blank();
        }
    }

    /// Whether the text so far may yet fail the reply, so that the client must not see it.
    pub fn is_in_doubt(&self, plan: &Plan) -> bool {
        let looks_like_json = || self.answer.trim_start().starts_with(['{', '[']);
        self.has_text
            && !self.declines
            && (self.lacks_a_forced_call(plan)
                || (plan.json_demand.is_some() && !looks_like_json()))
    }

    /// Unless it calls a function. Other output counts where a tool that is no function would do.
    fn lacks_a_forced_call(&self, plan: &Plan) -> bool {
        plan.calls == Calls::Required && (plan.needs_a_function || !self.has_other)
    }

    /// The answer and the JSON in it, if that has a fence around it.
    pub fn fenced_json(&self) -> Option<(&str, &str)> {
        let inside = unfenced(&self.answer);
        let is_fenced = inside.len() < self.answer.len();
        (is_fenced && is_json(inside)).then(|| (&*self.answer, inside.trim()))
    }

    /// For a reply that ended in any way. `has_calls`: whole or not.
    pub fn check_nothing_forbidden(
        &self,
        ending: &Ending,
        has_calls: bool,
        plan: &Plan,
    ) -> Result<(), Failure> {
        let choice = Member::ToolChoice.path(plan.clients_wire);
        if self.has_media && plan.carriage.is_none() {
            let words = "the model answered with an image or a sound, and only a client of its own API can be given that";
            return Err(broken(None, words));
        }
        if plan.calls == Calls::Forbidden
            && (has_calls || self.has_other_call || !ending.calls.is_empty())
        {
            return Err(broken(
                Some(choice),
                "the model made a tool call, though none was allowed",
            ));
        }
        let Some(allowed) = &plan.allowed_tools else {
            return Ok(());
        };
        for call in ending.calls.iter().filter(|call| !call.name.is_empty()) {
            let known = plan.tools.resolve(&call.name);
            let name = known.map_or(&call.name, |(_, function)| &function.wire_name);
            if !allowed.contains(name) {
                let words =
                    format!("the model called {name:.64}, which is not among the allowed tools");
                return Err(broken(Some(choice), &words));
            }
        }
        Ok(())
    }

    /// For a reply that the model itself ended.
    pub fn check_all_demanded(&self, ending: &Ending, plan: &Plan) -> Result<(), Failure> {
        if !ending.calls.is_empty() || self.declines {
            return Ok(());
        }
        if self.lacks_a_forced_call(plan) {
            let choice = Member::ToolChoice.path(plan.clients_wire);
            return Err(broken(
                Some(choice),
                "the model made no tool call, though one was demanded",
            ));
        }
        // A tool that the client runs may have a form of its own, and the answer comes after it.
        let Some(member) = plan
            .json_demand
            .filter(|_| !self.is_answer_over || !self.has_other)
        else {
            return Ok(());
        };
        let json = unfenced(&self.answer);
        check_json(json, member)?;
        let read = |json: &str| serde_json::from_str::<Value>(json).ok();
        if let Some(schema) = plan
            .unenforced_schema
            .as_ref()
            .and_then(|schema| read(schema.get()))
            && let Some(answer) = read(json)
            && let Err(misfit) = schema_check::fit(&answer, &schema)
        {
            let words = format!("the model's answer does not fit the schema: {misfit}");
            return Err(broken(Some(member), &words));
        }
        Ok(())
    }
}

/// `member` is the one that demands it.
pub(crate) fn check_json(answer: &str, member: &str) -> Result<(), Failure> {
    if is_json(answer) {
        return Ok(());
    }
    Err(broken(Some(member), "the model's answer is not JSON"))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The reply has been paid for, so nobody is to ask again by itself.
fn broken(member: Option<&str>, words: &str) -> Failure {
    let message = match member {
        Some(member) => format!("`{member}` was not met: {words}"),
        None => words.to_owned(),
    };
    let mut failure = Failure::new(Class::BadRequest, message);
    failure.is_final = true;
    failure.param = member.map(str::to_owned);
    failure
}
