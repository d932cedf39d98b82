//! Decides what a reply consists of. It turns deltas into [`ReplyEvent`]s, and writes no bytes.
//!
//! ```text
//! nothing open ──reasoning──▶ Reasoning ──text──▶ Message ──end──▶ late reasoning, searches, calls, finished
//! ```
//!
//! One block is open at a time: Codex prints interleaved items twice. A reply has one message, since
//! `codex exec` prints only the last.

use super::searches::HeldEnding;
use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::fence::unfenced;
use crate::conversation::delta::{Delta, Ending, Piece, WireCall};
use crate::conversation::envelope::{Envelope, Thought, ThoughtOrigin};
use crate::conversation::ids::Ids;
use crate::conversation::{
    Block, Class, Client, FALLBACK_NOTE, Failure, Finish, LOSS_ASIDE, LOSS_NOTE, Loss, LossKind,
    Notices, Plan, ReplyEvent, ReplyWriter,
};
use crate::json::is_object;

/// The block that is being written.
struct OpenBlock {
    /// Where its reasoning came from. `None` for a message.
    origin: Option<ThoughtOrigin>,
    text: String,
}

/// The state of one reply between its deltas.
pub(crate) struct Assembler {
    ids: Ids,
    open: Option<OpenBlock>,
    /// Blanks that will start a message only if words follow.
    blanks: String,
    /// Reasoning that was streamed as text before its closing tag showed what it was.
    retracted: Option<String>,
    /// Reasoning that came after the message had begun.
    late: Option<Thought>,
    /// The text of a reply to a compaction request.
    summary: String,
    has_message: bool,
    /// The kind of block that its text goes into.
    message_block: Block,
    /// For the envelope of the reasoning that is open.
    signed: Vec<Box<RawValue>>,
    /// The end of a reply, while the gateway runs its web searches.
    pub held: Option<HeldEnding>,
    pub notices: Notices,
}

impl Assembler {
    /// `seed` must be random: the ids of calls are drawn from it.
    pub fn new(seed: [u8; 32]) -> Self {
        Self {
            ids: Ids::new(seed),
            open: None,
            blanks: String::new(),
            retracted: None,
            late: None,
            summary: String::new(),
            has_message: false,
            message_block: Block::Message,
            signed: Vec::new(),
            held: None,
            notices: Notices::default(),
        }
    }

    pub fn push(&mut self, Delta(piece): Delta, plan: &Plan, out: &mut impl ReplyWriter) {
        let is_in_message = self.open.as_ref().is_some_and(|open| open.origin.is_none());
        match piece {
            Piece::Passed(event) => out.write(ReplyEvent::Passed(&event)),
            Piece::PassedAll(document) => out.write(ReplyEvent::PassedAll(document)),
            Piece::NextItem | Piece::Other(_) => {}
            // Codex would show nothing of a refusal in that form.
            Piece::Declines if plan.client == Client::Codex => {}
            Piece::Declines => self.message_block = Block::Refusal,
            piece if plan.compacts => self.summarise(piece, plan, out),
            Piece::Text(text) if text.is_empty() => {}
            Piece::Text(text) if !is_in_message && text.trim().is_empty() => self.blanks += &text,
            Piece::Text(text) if self.blanks.is_empty() => self.append(None, &text, plan, out),
            Piece::Text(text) => {
                let text = std::mem::take(&mut self.blanks) + &text;
                self.append(None, &text, plan, out);
            }
            Piece::Reasoning(origin, text) if is_in_message => {
                self.late
                    .get_or_insert(Thought {
                        origin,
                        text: String::new(),
                    })
                    .text += &text;
            }
            Piece::Reasoning(origin, text) => self.append(Some(origin), &text, plan, out),
            Piece::Signed(details) => self.signed.extend(details),
            Piece::TextWasReasoning => {
                self.retracted = self
                    .open
                    .as_mut()
                    .map(|open| std::mem::take(&mut open.text))
            }
            Piece::End(ending) => self.end(*ending, plan, out),
        }
    }

    /// A message of our own, since Codex shows only what a message says.
    pub fn note_fallback(&mut self, note: &str, plan: &Plan, out: &mut impl ReplyWriter) {
        self.append(None, &format!("{FALLBACK_NOTE}{note}"), plan, out);
        self.close(Envelope::new(plan.issuer.clone()), false, plan, out);
    }

    /// A lesser loss is told as reasoning, so that it is no part of the answer.
    pub fn note_loss(&mut self, loss: &Loss, plan: &Plan, out: &mut impl ReplyWriter) {
        let words = format!("{:.1000}.", loss.words);
        if loss.kind == LossKind::Grave {
            self.append(None, &format!("{LOSS_NOTE}{words}"), plan, out);
        } else {
            self.append(
                Some(ThoughtOrigin::Display),
                &format!("{LOSS_ASIDE}\n\n{words}"),
                plan,
                out,
            );
        }
        self.close(Envelope::new(plan.issuer.clone()), false, plan, out);
    }

    /// `origin` is `None` for the text of a message.
    fn append(
        &mut self,
        origin: Option<ThoughtOrigin>,
        text: &str,
        plan: &Plan,
        out: &mut impl ReplyWriter,
    ) {
        let is_of_the_other_kind = self
            .open
            .as_ref()
            .is_some_and(|open| open.origin.is_none() != origin.is_none());
        if is_of_the_other_kind {
            let details = if origin.is_none() {
                std::mem::take(&mut self.signed)
            } else {
                Vec::new()
            };
            self.close(
                Envelope {
                    details,
                    ..Envelope::new(plan.issuer.clone())
                },
                false,
                plan,
                out,
            );
        }
        let open = self.open.get_or_insert_with(|| {
            out.write(ReplyEvent::Began(if origin.is_none() {
                self.message_block
            } else {
                Block::Reasoning
            }));
            OpenBlock {
                origin,
                text: String::new(),
            }
        });
        open.text += text;
        out.write(ReplyEvent::Text(text));
    }

    /// Ends the open block. Reasoning takes the envelope with it; otherwise that is handed back.
    fn close(
        &mut self,
        mut envelope: Envelope,
        is_cut: bool,
        plan: &Plan,
        out: &mut impl ReplyWriter,
    ) -> Option<Envelope> {
        match self.open.take() {
            None => Some(envelope),
            Some(OpenBlock {
                origin: Some(origin),
                text,
            }) => {
                envelope.thought = Some(Thought {
                    origin,
                    text: text.clone(),
                });
                out.write(ReplyEvent::ReasoningEnded {
                    text,
                    envelope: envelope.seal(),
                });
                None
            }
            Some(OpenBlock {
                origin: None,
                mut text,
            }) => {
                if plan.wants_json && serde_json::from_str::<IgnoredAny>(unfenced(&text)).is_ok() {
                    text = unfenced(&text).trim().to_owned();
                }
                self.has_message = true;
                out.write(ReplyEvent::MessageEnded { text, is_cut });
                Some(envelope)
            }
        }
    }

    fn end(&mut self, ending: Ending, plan: &Plan, out: &mut impl ReplyWriter) {
        let finish = ending.finish();
        let is_cut = !matches!(finish, Finish::Done);
        let Ending {
            mut calls,
            details,
            signature,
            usage,
            stop_sequence,
            ..
        } = ending;
        if let Some(sequence) = stop_sequence {
            out.write(ReplyEvent::StoppedAt(sequence));
        }
        match finish {
            Finish::Done => {}
            Finish::Cut | Finish::WindowFull => self.drop_cut_calls(&mut calls),
            Finish::Stopped(_) => calls.clear(),
        }
        if let Some(thought) = self.retracted.take() {
            self.append(Some(ThoughtOrigin::ThinkTags), &thought, plan, out);
        }
        if let Some(thought) = self.late.take() {
            self.append(Some(thought.origin), &thought.text, plan, out);
        }
        self.make_ids_unique(&mut calls, plan);

        let details = [std::mem::take(&mut self.signed), details].concat();
        let mut envelope = Envelope {
            details,
            signature,
            ..Envelope::new(plan.issuer.clone())
        };
        for call in &mut calls {
            envelope.call_signatures.extend(
                call.signature
                    .take()
                    .map(|signature| (call.id.clone(), signature)),
            );
        }
        // Before the calls, so that a call is never in the history without its signature.
        if let Some(unused) = self
            .close(envelope, is_cut, plan, out)
            .filter(Envelope::has_opaque_state)
        {
            out.write(ReplyEvent::State {
                envelope: unused.seal(),
            });
        }
        if !self.has_message && calls.is_empty() && !is_cut {
            self.notices
                .add("the model ended its reply with neither text nor a call");
        }
        self.held = Some(HeldEnding::new(calls, usage, finish, plan));
        self.release(plan, out);
    }

    /// Ends the reply, unless a search is still to be run.
    pub fn release(&mut self, plan: &Plan, out: &mut impl ReplyWriter) {
        if let Some(held) = self.held.take_if(|held| held.next_query().is_none()) {
            held.finish(plan, &mut self.notices, out);
        }
    }

    fn drop_cut_calls(&mut self, calls: &mut Vec<WireCall>) {
        let made = calls.len();
        calls.retain(|call| !call.name.is_empty() && is_object(&call.arguments));
        if calls.len() < made {
            self.notices
                .add("left out a call that the output limit cut short");
        }
    }

    fn make_ids_unique(&mut self, calls: &mut [WireCall], plan: &Plan) {
        let mut taken = HashSet::new();
        for call in calls {
            if call.id.trim().is_empty()
                || plan.used_call_ids.contains(&call.id)
                || !taken.insert(call.id.clone())
            {
                call.id = self.ids.call();
            }
        }
    }

    /// Codex wants exactly one item, and would take a cut summary for the whole history.
    fn summarise(&mut self, piece: Piece, plan: &Plan, out: &mut impl ReplyWriter) {
        match piece {
            Piece::Text(text) => self.summary += &text,
            Piece::TextWasReasoning => self.summary.clear(),
            Piece::End(ending)
                if !matches!(ending.finish(), Finish::Done) || self.summary.trim().is_empty() =>
            {
                out.write(ReplyEvent::Failed(&Failure::new(
                    Class::Overload,
                    "the model wrote no whole summary",
                )));
            }
            Piece::End(ending) => {
                let summary = Some(self.summary.trim().to_owned());
                let envelope = Envelope {
                    summary,
                    ..Envelope::new(plan.issuer.clone())
                };
                out.write(ReplyEvent::Summary {
                    envelope: envelope.seal(),
                });
                out.write(ReplyEvent::Finished {
                    usage: ending.usage,
                    finish: Finish::Done,
                    goes_on: false,
                });
            }
            _ => {}
        }
    }
}
