//! Groups items into turns: one assistant step per model reply, its results, then whatever sat
//! between.

use foldhash::{HashMap, HashMapExt};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::arguments;
use crate::conversation::envelope::{Envelope, Issuer, Search, Thought, ThoughtOrigin};
use crate::conversation::{
    AnsweredCall, Call, Client, Conversation, Item, Member, Notices, Part, Quirk, Quirks, Request,
    Role, Step, Target, ToolRef, Turn, WEB_SEARCH, Wire,
};
use crate::json::{Field, Text};

/// Stands before the result of a call that failed, on wires that have no mark for that.
const FAILED: &str = "[The tool reported an error.]";
/// A longer record of a hosted tool's work is mostly data that no model can read.
const LONGEST_FOREIGN_ITEM: usize = 32 << 10;

pub(super) fn group<'a>(
    request: &Request<'a>,
    issuer: &Issuer,
    target: &Target,
    notices: &mut Notices,
) -> Conversation<'a> {
    let partners = pair(&request.items);
    let mut grouper = Grouper {
        client_renames_calls: request.wire == Wire::Gemini,
        ..Grouper::default()
    };
    grouper
        .conversation
        .system
        .extend(request.instructions.clone());
    grouper.conversation.turns.reserve(request.items.len() / 2);
    let mut leading = true;
    for (index, item) in request.items.iter().enumerate() {
        leading &= matches!(item, Item::Message(Role::Developer, parts) if !parts.iter().any(Part::is_attachment));
        match item {
            Item::Message(_, parts) if leading => grouper.conversation.system.extend(texts(parts)),
            Item::Message(Role::Assistant, parts) => {
                grouper.step().texts.extend(texts(parts));
                // No wire but Gemini's takes these from the model.
                let shown = parts.iter().filter(|part| part.is_attachment()).cloned();
                if parts.iter().any(Part::is_attachment) {
                    let heading = Part::note("[Your last reply came with this.]");
                    grouper.hold(std::iter::once(heading).chain(shown).collect());
                }
            }
            Item::Message(_, parts) => grouper.user(parts.iter().cloned()),
            Item::Reasoning {
                envelope,
                readable,
                record,
            } => {
                let sealed = envelope.as_ref().map(Text::decode).unwrap_or_default();
                match Envelope::open(&sealed) {
                    Some(envelope) if issuer.accepts_state_of(&envelope.issuer) => {
                        grouper.remember(envelope, target.quirks)
                    }
                    None if target.speaks_as(request) => grouper.keep(readable, *record, target),
                    _ => {
                        notices
                            .add("left out reasoning that another provider or model family wrote");
                        let step = grouper.step();
                        step.foreign_thought.extend(readable.iter().cloned());
                    }
                }
            }
            Item::Call { id, tool, input } => {
                let call = Call {
                    id: id.clone(),
                    tool: tool.clone(),
                    arguments: arguments::of(*input, notices),
                };
                let output = partners[index].map(|at| &request.items[at]);
                if output.is_none() {
                    notices.add("gave a call that has no result an \"aborted\" one");
                }
                grouper
                    .step()
                    .exchanges
                    .push(answered(call, output, target));
                grouper.expects_results |= output.is_some();
            }
            Item::Search(search) => grouper.search(search),
            Item::Output { .. } if partners[index].is_some() => grouper.ended = true,
            Item::Output { call_id, parts, .. } => {
                notices.add("sent a result that has no call as user text");
                let heading = Part::note(&format!("[Output of the earlier tool call {call_id}]"));
                grouper.user(std::iter::once(heading).chain(parts.iter().cloned()));
            }
            Item::Foreign { kind, written } => {
                grouper.user(retold(kind, written, request, notices).into_iter())
            }
        }
    }
    grouper.close();
    grouper.conversation
}

fn answered<'a>(call: Call<'a>, output: Option<&Item<'a>>, target: &Target) -> AnsweredCall<'a> {
    let (mut result, is_error) = match output {
        Some(Item::Output {
            parts, is_error, ..
        }) => (parts.clone(), *is_error),
        _ => ([Part::note("aborted")].into(), false),
    };
    if is_error && target.wire != Wire::Anthropic {
        result.insert(0, Part::note(FAILED));
    }
    AnsweredCall {
        call,
        signature: None,
        result,
        is_error,
    }
}

/// A hosted tool's work as text, where a model can read it. Codex's such items hold no results.
fn retold(
    kind: &str,
    written: &str,
    request: &Request<'_>,
    notices: &mut Notices,
) -> Option<Part<'static>> {
    let holder = match request.wire {
        Wire::Responses => Member::History,
        _ => Member::Parts,
    };
    notices.declare(&format!("{}.{kind}", holder.path(request.wire)));
    let is_readable = written.len() <= LONGEST_FOREIGN_ITEM && !written.contains("\"encrypted_");
    if is_readable && request.client != Client::Codex {
        return Some(Part::note(&format!(
            "[A record of a tool that was used earlier]\n{written}"
        )));
    }
    // The results of our own searches are in the next item.
    if kind != "web_search_call" {
        notices.add(format!("left out a history item of type {kind:.40}"));
    }
    None
}

/// For each call the index of its result, and the reverse. An id may recur, so a result answers the
/// latest batch that used it.
fn pair(items: &[Item<'_>]) -> Vec<Option<usize>> {
    /// The calls of one batch that have one id, linked through `next_alike`.
    struct Waiting {
        batch: usize,
        first: Option<usize>,
        last: usize,
    }
    let mut waiting: HashMap<&str, Waiting> = HashMap::with_capacity(items.len() / 2);
    let (mut partners, mut next_alike) = (vec![None; items.len()], vec![None; items.len()]);
    let mut batch = 0;
    for (index, item) in items.iter().enumerate() {
        match item {
            Item::Call { id, .. } => match waiting
                .get_mut(&**id)
                .filter(|calls| calls.batch == batch)
            {
                Some(calls) => next_alike[std::mem::replace(&mut calls.last, index)] = Some(index),
                None => drop(waiting.insert(
                    id,
                    Waiting {
                        batch,
                        first: Some(index),
                        last: index,
                    },
                )),
            },
            Item::Output { call_id, .. } => {
                batch += 1;
                if let Some(calls) = waiting.get_mut(&**call_id)
                    && let Some(call) = calls.first
                {
                    (partners[call], partners[index], calls.first) =
                        (Some(index), Some(call), next_alike[call]);
                }
            }
            Item::Message(Role::User, _) => batch += 1,
            Item::Message(..) | Item::Reasoning { .. } | Item::Search(_) | Item::Foreign { .. } => {
            }
        }
    }
    partners
}

fn texts<'a>(parts: &[Part<'a>]) -> impl Iterator<Item = Text<'a>> {
    parts
        .iter()
        .filter_map(Part::text)
        .filter(|text| !text.is_blank())
        .cloned()
}

#[derive(Default)]
struct Grouper<'a> {
    conversation: Conversation<'a>,
    open: Step<'a>,
    call_signatures: IndexMap<String, Box<RawValue>>,
    /// User turns that must wait until the open step is answered.
    held: Vec<Turn<'a>>,
    expects_results: bool,
    client_renames_calls: bool,
    /// The next assistant item belongs to a new reply.
    ended: bool,
}

impl<'a> Grouper<'a> {
    fn step(&mut self) -> &mut Step<'a> {
        if self.ended {
            self.close();
        }
        &mut self.open
    }

    fn user(&mut self, parts: impl Iterator<Item = Part<'a>>) {
        let parts: Vec<_> = parts
            .filter(|part| !part.text().is_some_and(Text::is_blank))
            .collect();
        if !parts.is_empty() {
            self.hold(parts);
            self.ended |= !self.expects_results;
        }
    }

    /// Adds a user's turn that follows the open step.
    fn hold(&mut self, parts: Vec<Part<'a>>) {
        self.held.push(Turn::User(parts));
    }

    /// Takes in reasoning that a provider of this very wire wrote.
    fn keep(&mut self, readable: &[Text<'a>], record: Field<'a>, target: &Target) {
        let step = self.step();
        // Most Chat clients return only the text, in the field that they got it in.
        if target.wire == Wire::Chat && !readable.is_empty() {
            step.thought = Some(Thought {
                origin: ThoughtOrigin::ReasoningContent,
                text: readable.iter().map(Text::decode).collect(),
            });
        }
        match record.to_raw() {
            _ if target.quirks.has(Quirk::NoSignatures) => {}
            Some(signature) if target.wire == Wire::Gemini => step.signature = Some(signature),
            record => step.details.extend(record),
        }
    }

    fn search(&mut self, search: &Search) {
        let call = Call {
            id: search.call_id.clone().into(),
            tool: ToolRef {
                namespace: None,
                name: WEB_SEARCH.into(),
            },
            arguments: Text::plain(&serde_json::json!({ "query": search.query }).to_string()),
        };
        let result = [Part::note(&search.result)].into();
        self.step().exchanges.push(AnsweredCall {
            call,
            signature: None,
            result,
            is_error: false,
        });
        self.ended = search.ends_step;
    }

    fn remember(&mut self, envelope: Envelope, quirks: Quirks) {
        let step = self.step();
        let said_nothing = step.texts.is_empty() && step.exchanges.is_empty();
        match (&mut step.thought, envelope.thought) {
            (Some(earlier), Some(later)) if !said_nothing => earlier.text.push_str(&later.text),
            // Reasoning right after reasoning: the first is from an attempt that was cut and
            // retried.
            (slot, Some(thought)) => *slot = Some(thought),
            (_, None) => {}
        }
        if !quirks.has(Quirk::NoSignatures) {
            step.details.extend(envelope.details);
            step.signature = envelope.signature.or(step.signature.take());
            self.call_signatures.extend(envelope.call_signatures);
        }
    }

    fn close(&mut self) {
        let mut step = std::mem::take(&mut self.open);
        for exchange in &mut step.exchanges {
            exchange.signature = self.call_signatures.swap_remove(&*exchange.call.id);
        }
        if let Some(first) = step
            .exchanges
            .first_mut()
            .filter(|first| self.client_renames_calls && first.signature.is_none())
        {
            first.signature = self
                .call_signatures
                .drain(..)
                .next()
                .map(|(_, signature)| signature);
        }
        // An interrupt can leave a reply with neither text nor calls, which providers refuse.
        if !step.texts.is_empty() || !step.exchanges.is_empty() {
            self.conversation.turns.push(Turn::Assistant(step));
        }
        self.conversation.turns.append(&mut self.held);
        (self.expects_results, self.ended) = (false, false);
    }
}
