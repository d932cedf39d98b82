//! Watches streamed text for calls. Text flows on until something opens like a call; that is held
//! to the end.

use super::code_spans::CodeSpans;
use super::leak_formats::{self, OPENERS};
use super::think::CLOSER;
use crate::conversation::delta::{Delta, Piece, WireCall, push};
use crate::conversation::{Plan, Toolset};

/// Every format names its tool this early, so markup that does not is let go.
const HEAD: usize = 256;
/// Each failed parse may read the rest of the text.
const MOST_FAILED_PARSES: usize = 16;

#[derive(Default)]
pub(super) struct Leaks {
    held: String,
    holds_a_call: bool,
    subject: Subject,
    spans: CodeSpans,
    has_reasoning: bool,
    skips_blanks: bool,
    failed_parses: usize,
}

/// What the reply's text is.
#[derive(Default, PartialEq)]
enum Subject {
    #[default]
    Prose,
    /// An action was asked for, and nothing has come yet.
    Awaited,
    /// JSON whose strings may hold any markup, such as a file's text.
    Action,
}

enum Sighting {
    Text,
    Undecided,
    Call,
    ThinkCloser,
}

impl Leaks {
    pub fn new(plan: &Plan) -> Self {
        Self {
            has_reasoning: !plan.splits_reasoning(),
            subject: match plan.toolset {
                Toolset::Constrained => Subject::Awaited,
                Toolset::Lean | Toolset::Native => Subject::Prose,
            },
            ..Self::default()
        }
    }

    pub fn push(&mut self, piece: Piece, plan: &Plan, out: &mut Vec<Delta>) {
        let Piece::Text(text) = piece else {
            self.has_reasoning = true;
            return push(out, piece);
        };
        if self.subject == Subject::Awaited {
            self.subject = match text.trim_start().chars().next() {
                Some('{') => Subject::Action,
                Some(_) => Subject::Prose,
                None => Subject::Awaited,
            };
        }
        if self.subject == Subject::Action {
            return push(out, Piece::Text(text));
        }
        if self.held.is_empty() {
            self.held = text;
        } else {
            self.held += &text;
        }
        if !self.holds_a_call {
            self.release(plan, false, out);
        }
    }

    /// Takes the calls out of what was held, and returns any text that is left.
    pub fn finish(
        &mut self,
        plan: &Plan,
        calls: &mut Vec<WireCall>,
        out: &mut Vec<Delta>,
    ) -> String {
        self.release(plan, true, out);
        while self.holds_a_call && self.failed_parses < MOST_FAILED_PARSES {
            // Markup in the middle of a sentence is a mention.
            let stands_apart =
                |(_, length): &(_, usize)| self.spans.at_line_start() || *length == self.held.len();
            let length = match leak_formats::parse(&self.held, &plan.tools).filter(stands_apart) {
                Some((found, length)) => {
                    calls.extend(found);
                    length
                }
                None => {
                    self.failed_parses += 1;
                    self.spans.read('<');
                    push(out, Piece::Text(self.held[..1].to_owned()));
                    1
                }
            };
            self.held.drain(..length);
            self.release(plan, true, out);
        }
        std::mem::take(&mut self.held)
    }

    fn release(&mut self, plan: &Plan, at_end: bool, out: &mut Vec<Delta>) {
        loop {
            if self.skips_blanks {
                self.held = self.held.trim_start().to_owned();
                self.skips_blanks = self.held.is_empty();
            }
            let mut stop = (self.held.len(), Sighting::Text);
            let mut text = std::mem::take(&mut self.held);
            for (at, letter) in text.char_indices() {
                if matches!(letter, '<' | '{') && !self.spans.is_quoting() {
                    match self.sight(&text[at..], plan, at_end) {
                        Sighting::Text => {}
                        sighting => {
                            stop = (at, sighting);
                            break;
                        }
                    }
                }
                self.spans.read(letter);
            }
            self.held = text.split_off(stop.0);
            push(out, Piece::Text(text));
            self.holds_a_call = matches!(stop.1, Sighting::Call);
            if !matches!(stop.1, Sighting::ThinkCloser) {
                return;
            }
            self.held.drain(..CLOSER.len());
            (self.has_reasoning, self.skips_blanks, self.spans) =
                (true, true, CodeSpans::default());
            push(out, Piece::TextWasReasoning);
        }
    }

    fn sight(&mut self, text: &str, plan: &Plan, at_end: bool) -> Sighting {
        let undecided = if at_end {
            Sighting::Text
        } else {
            Sighting::Undecided
        };
        // Once the text has an opening tag of its own, a closing one is part of what it says.
        if text.starts_with("<think>") {
            self.has_reasoning = true;
        }
        if !self.has_reasoning {
            let ends_a_thought =
                |rest: &str| rest.starts_with('\n') && self.spans.previous != Some(' ');
            match text.strip_prefix(CLOSER) {
                Some(rest) if self.spans.at_line_start() || ends_a_thought(rest) => {
                    return Sighting::ThinkCloser;
                }
                Some("") => return undecided,
                None if CLOSER.starts_with(text) || "<think>".starts_with(text) => {
                    return undecided;
                }
                _ => {}
            }
        }
        if !plan.may_call {
            return Sighting::Text;
        }
        let opens = match text.strip_prefix('{').map(str::trim_start) {
            // After a colon, bare JSON is being shown.
            Some(_)
                if plan.wants_json
                    || !self.spans.at_line_start()
                    || self.spans.last_visible == Some(':') =>
            {
                None
            }
            Some(members) => agreement(members, "\"name\""),
            None => OPENERS.iter().find_map(|opener| agreement(text, opener)),
        };
        let head = &text[..(0..=HEAD)
            .rev()
            .find(|&end| text.is_char_boundary(end))
            .unwrap_or(0)];
        match opens {
            Some(true)
                if leak_formats::names_a_tool(head, &plan.tools)
                    && (at_end || text.len() >= HEAD) =>
            {
                Sighting::Call
            }
            Some(_) if text.len() < HEAD => undecided,
            _ => Sighting::Text,
        }
    }
}

/// `Some(true)` if the text starts with the opener, `Some(false)` if it still could.
fn agreement(text: &str, opener: &str) -> Option<bool> {
    (text.starts_with(opener) || opener.starts_with(text)).then_some(text.len() >= opener.len())
}
