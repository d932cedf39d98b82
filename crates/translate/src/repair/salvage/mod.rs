//! Recovers what a server's own parser missed: reasoning in think tags, and calls written as text.

mod code_spans;
mod last_thought;
mod leak_formats;
mod leaks;
mod think;

use self::last_thought::LastThought;
use self::leaks::Leaks;
use self::think::Think;
use crate::conversation::Plan;
use crate::conversation::delta::{Delta, Ending, Piece, WireCall, push};
use crate::repair::tools::arguments::repair as repair_arguments;

/// Passes a reply's pieces on, and takes think tags and leaked calls out of its text.
pub(crate) struct Salvage {
    think: Think,
    leaks: Leaks,
    last_thought: LastThought,
}

impl Salvage {
    pub fn new(plan: &Plan) -> Self {
        Self {
            think: Think::new(plan),
            leaks: Leaks::new(plan),
            last_thought: LastThought::default(),
        }
    }

    pub fn push(&mut self, piece: Piece, plan: &Plan, out: &mut Vec<Delta>) {
        if let Piece::Reasoning(_, text) = &piece
            && !text.is_empty()
        {
            self.think.reasoning_has_its_own_field();
            self.last_thought.push(text);
        }
        match piece {
            Piece::Text(text) => self.think.push(text, &mut |piece| {
                if let Piece::Reasoning(_, thought) = &piece {
                    self.last_thought.push(thought);
                }
                self.leaks.push(piece, plan, out);
            }),
            other => self.leaks.push(other, plan, out),
        }
    }

    /// For a reply that has nothing but reasoning.
    pub fn calls_in_reasoning(&self, plan: &Plan) -> Vec<WireCall> {
        if plan.may_call {
            self.last_thought.calls(&plan.tools)
        } else {
            Vec::new()
        }
    }

    pub fn finish(&mut self, plan: &Plan, ending: &mut Ending, out: &mut Vec<Delta>) {
        let unclosed = self
            .think
            .finish(&mut |piece| self.leaks.push(piece, plan, out));
        // A model that ends its turn inside the block has put its answer there.
        if !ending.hit_token_limit && ending.calls.is_empty() {
            self.leaks.push(Piece::Text(unclosed), plan, out);
        }
        let mut leaked = Vec::new();
        let text = self.leaks.finish(plan, &mut leaked, out);
        push(out, Piece::Text(text));
        // A server that does parse a call may leave its markup in the text as well.
        let meaning = |call: &WireCall| {
            let (_, function) = plan.tools.resolve(&call.name)?;
            let arguments = repair_arguments(&call.arguments, &function.parameters, true);
            Some((
                &function.wire_name,
                serde_json::from_str::<serde_json::Value>(&arguments).ok()?,
            ))
        };
        leaked.retain(|leak| {
            !ending
                .calls
                .iter()
                .filter_map(meaning)
                .any(|parsed| Some(parsed) == meaning(leak))
        });
        ending.calls.splice(..0, leaked);
    }
}
