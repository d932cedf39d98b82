//! Ends a reply's text at a stop sequence. Not every provider takes them, and few say which one they met.

use crate::conversation::delta::{Delta, Piece};

/// The text of one reply, on its way past the client's sequences.
#[derive(Default)]
pub(crate) struct Stops {
    /// It may be the start of a sequence.
    held: String,
    pub met: Option<String>,
}

impl Stops {
    /// As much as is known to come before any sequence.
    pub fn pass(&mut self, text: &str, sequences: &[String]) -> String {
        if self.met.is_some() {
            return String::new();
        }
        let mut text = self.release() + text;
        let found = sequences
            .iter()
            .filter_map(|sequence| Some((text.find(sequence)?, sequence)));
        // The first to be complete, however the text is cut into pieces.
        if let Some((at, sequence)) = found.min_by_key(|(at, sequence)| (at + sequence.len(), *at))
        {
            self.met = Some(sequence.clone());
            text.truncate(at);
            return text;
        }
        let earliest = text
            .len()
            .saturating_sub(sequences.iter().map(String::len).max().unwrap_or(0));
        let may_start = |at: &usize| {
            text.get(*at..)
                .is_some_and(|end| sequences.iter().any(|sequence| sequence.starts_with(end)))
        };
        let start = (earliest..text.len()).find(may_start).unwrap_or(text.len());
        self.held = text.split_off(start);
        text
    }

    /// The same for the text among these deltas.
    pub fn pass_all(&mut self, deltas: &mut [Delta], sequences: &[String]) {
        for Delta(piece) in deltas {
            match piece {
                Piece::Text(text) => *text = self.pass(text, sequences),
                Piece::TextWasReasoning => *self = Self::default(),
                _ => {}
            }
        }
    }

    pub fn release(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
