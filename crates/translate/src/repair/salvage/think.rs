//! Splits a leading `<think>` block from the answer, across chunk edges.

use crate::conversation::Plan;
use crate::conversation::delta::Piece;
use crate::conversation::envelope::ThoughtOrigin;

pub(super) const CLOSER: &str = "</think>";
const TAGS: [(&str, &str); 6] = [
    ("<think>", CLOSER),
    ("<|channel>thought", "<channel|>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// Bedrock puts this around the reasoning of gpt-oss. Other models write it only when asked to.
const OF_GPT_OSS: (&str, &str) = ("<reasoning>", "</reasoning>");

/// The tags that hold this model's reasoning when they open its text.
fn tags_of(plan: &Plan) -> Vec<(&'static str, &'static str)> {
    let model = plan.issuer.model.to_ascii_lowercase();
    let mut tags = TAGS.to_vec();
    if model.contains("gpt-oss") {
        tags.push(OF_GPT_OSS);
    }
    // Claude's reasoning has blocks of its own, so a tag in its text is a part of the answer.
    if model.contains("claude") {
        tags.clear();
    }
    tags
}

enum ThinkState {
    /// Only blanks or the start of a tag so far.
    Opening,
    Inside {
        closer: &'static str,
        fresh: bool,
    },
    /// Skipping the blanks after the block.
    Closed,
    Answer,
}

pub(super) struct Think {
    state: ThinkState,
    held: String,
    /// The block's text, for as long as it is open.
    thought: String,
    starts_inside: bool,
    tags: Vec<(&'static str, &'static str)>,
}

impl Think {
    pub fn new(plan: &Plan) -> Self {
        Self {
            state: if plan.splits_reasoning() {
                ThinkState::Opening
            } else {
                ThinkState::Answer
            },
            tags: tags_of(plan),
            held: String::new(),
            thought: String::new(),
            starts_inside: plan.starts_in_think,
        }
    }

    pub fn reasoning_has_its_own_field(&mut self) {
        self.starts_inside = false;
    }

    pub fn push(&mut self, text: String, out: &mut impl FnMut(Piece)) {
        if matches!(self.state, ThinkState::Answer) {
            return out(Piece::Text(text));
        }
        self.held += &text;
        while let Some(next) = self.advance(out) {
            self.state = next;
        }
    }

    fn advance(&mut self, out: &mut impl FnMut(Piece)) -> Option<ThinkState> {
        let start = self.held.trim_start();
        match self.state {
            ThinkState::Opening => {
                if let Some((rest, closer)) = self
                    .tags
                    .iter()
                    .find_map(|(opener, closer)| Some((start.strip_prefix(opener)?, *closer)))
                {
                    self.held = rest.to_owned();
                    Some(ThinkState::Inside {
                        closer,
                        fresh: true,
                    })
                } else if self
                    .tags
                    .iter()
                    .any(|(opener, _)| opener.starts_with(start))
                    || (CLOSER.starts_with(start) && start != CLOSER)
                {
                    None
                } else if self.starts_inside || start.starts_with(CLOSER) {
                    Some(ThinkState::Inside {
                        closer: CLOSER,
                        fresh: true,
                    })
                } else {
                    Some(ThinkState::Answer)
                }
            }
            ThinkState::Inside {
                closer,
                fresh: true,
            } => {
                self.held = start.to_owned();
                (!self.held.is_empty()).then_some(ThinkState::Inside {
                    closer,
                    fresh: false,
                })
            }
            ThinkState::Inside { closer, .. } => {
                let end = self.held.find(closer);
                let maybe_closer = || {
                    closer
                        .char_indices()
                        .rev()
                        .map(|(length, _)| length)
                        .find(|&length| self.held.ends_with(&closer[..length]))
                };
                let safe = end.unwrap_or_else(|| self.held.len() - maybe_closer().unwrap_or(0));
                self.thought += &self.held[..safe];
                out(Piece::Reasoning(
                    origin(closer),
                    self.held.drain(..safe).collect(),
                ));
                end?;
                self.thought = String::new();
                self.held.drain(..closer.len());
                Some(ThinkState::Closed)
            }
            ThinkState::Closed => {
                self.held = start.to_owned();
                (!self.held.is_empty()).then_some(ThinkState::Answer)
            }
            ThinkState::Answer => {
                out(Piece::Text(std::mem::take(&mut self.held)));
                None
            }
        }
    }

    /// Returns the text of a block that was never closed.
    pub fn finish(&mut self, out: &mut impl FnMut(Piece)) -> String {
        let held = std::mem::take(&mut self.held);
        out(match self.state {
            ThinkState::Inside { closer, .. } => Piece::Reasoning(origin(closer), held),
            _ => Piece::Text(held),
        });
        std::mem::take(&mut self.thought)
    }
}

/// Templates know `<think>` in a history. The other tags would be plain text to them.
fn origin(closer: &str) -> ThoughtOrigin {
    if closer == CLOSER {
        ThoughtOrigin::ThinkTags
    } else {
        ThoughtOrigin::Display
    }
}
