//! Groups items into turns: one assistant step per model reply, its results, then whatever sat
//! between.

use crate::conversation::Wire;
use crate::conversation::envelope::Search;
use crate::conversation::envelope::{Thought, ThoughtOrigin};
use crate::conversation::{Call, ToolRef, WEB_SEARCH};
use foldhash::{HashMap, HashMapExt};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::conversation::envelope::{Envelope, Issuer};
use crate::conversation::{
    AnsweredCall, Conversation, Item, Notices, Part, Quirk, Quirks, Request, Role, Step, Turn,
};
use crate::json::Text;

pub(super) fn group<'a>(
    request: &Request<'a>,
    issuer: &Issuer,
    quirks: Quirks,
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
                if parts.iter().any(Part::is_attachment) {
                    notices.add("left out an image in an assistant message");
                }
                grouper.step().texts.extend(texts(parts));
            }
            Item::Message(_, parts) => grouper.user(parts.iter().cloned()),
            // Most Chat clients return only the text, in the field that they got it in.
            Item::Reasoning {
                envelope: None,
                readable,
            } if request.wire == Wire::Chat && issuer.wire == Wire::Chat => {
                let text = readable.iter().map(Text::decode).collect();
                grouper.step().thought = Some(Thought {
                    origin: ThoughtOrigin::ReasoningContent,
                    text,
                });
            }
            Item::Reasoning { envelope, readable } => {
                let envelope = envelope
                    .as_ref()
                    .and_then(|sealed| Envelope::open(&sealed.decode()));
                match envelope.filter(|envelope| issuer.accepts_state_of(&envelope.issuer)) {
                    Some(envelope) => grouper.remember(envelope, quirks),
                    None => {
                        notices
                            .add("left out reasoning that another provider or model family wrote");
                        grouper
                            .step()
                            .foreign_thought
                            .extend(readable.iter().cloned());
                    }
                }
            }
            Item::Call(call) => {
                let result = match partners[index].map(|at| &request.items[at]) {
                    Some(Item::Output { parts, .. }) => Some(parts.clone()),
                    _ => None,
                };
                if result.is_none() {
                    notices.add("gave a call that has no result an \"aborted\" one");
                }
                let answered = result.is_some();
                let result = result.unwrap_or_else(|| [Part::note("aborted")].into());
                grouper.step().exchanges.push(AnsweredCall {
                    call: call.clone(),
                    signature: None,
                    result,
                });
                grouper.expects_results |= answered;
            }
            Item::Search(search) => grouper.search(search),
            Item::Output { .. } if partners[index].is_some() => grouper.ended = true,
            Item::Output { call_id, parts } => {
                notices.add("sent a result that has no call as user text");
                let heading = Part::note(&format!("[Output of the earlier tool call {call_id}]"));
                grouper.user(std::iter::once(heading).chain(parts.iter().cloned()));
            }
        }
    }
    grouper.close();
    grouper.conversation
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
            Item::Call(call) => match waiting
                .get_mut(&*call.id)
                .filter(|calls| calls.batch == batch)
            {
                Some(calls) => next_alike[std::mem::replace(&mut calls.last, index)] = Some(index),
                None => drop(waiting.insert(
                    &call.id,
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
            Item::Message(..) | Item::Reasoning { .. } | Item::Search(_) => {}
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
            self.held.push(Turn::User(parts));
            self.ended |= !self.expects_results;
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
