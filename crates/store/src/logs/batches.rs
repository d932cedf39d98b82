//! A commit's events and items, written out as rows.

use crossdex_session::{Batch, Change, Content, Event};
use serde_json::to_string;

use crate::fault::Done;
use crate::sql::{Cell, cells};

const LARGE: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct BatchRows {
    /// Without the session's number.
    pub events: Vec<Vec<Cell>>,
    /// For each change in turn, the record of the item that it finishes.
    pub items: Vec<Option<String>>,
    /// How many were written ahead.
    pub pieces: u64,
}

impl BatchRows {
    /// Writes out the rows of a commit.
    pub fn of(batch: &Batch) -> Done<Self> {
        let mut events = Vec::new();
        let mut items = Vec::new();
        for (
            Event {
                seq,
                timestamp,
                run_id,
                body,
                source,
                ..
            },
            changes,
        ) in &batch.events
        {
            let frame = source.frame.as_ref().map(|frame| &*frame.0);
            let [run, method, thread, turn] =
                [run_id, &source.method, &source.thread, &source.turn].map(Option::as_deref);
            events.push(cells![
                *seq,
                *timestamp,
                run,
                to_string(body)?,
                method,
                frame,
                thread,
                turn
            ]);
            for change in changes {
                items.push(match change {
                    Change::ItemFinished { item, .. } => Some(to_string(item)?),
                    _ => None,
                });
            }
        }
        Ok(Self {
            events,
            items,
            pieces: 0,
        })
    }

    /// Its records and frames, which may be put in pieces.
    pub fn json_texts(&mut self) -> Vec<&mut String> {
        let mut texts: Vec<_> = self.items.iter_mut().flatten().collect();
        for cell in self.events.iter_mut().flat_map(|row| json_of_event(row)) {
            if let Cell::Text(text) = cell {
                texts.push(text);
            }
        }
        texts
    }
}

/// The body and the frame in an event's row.
pub(super) fn json_of_event(row: &mut [Cell]) -> Vec<&mut Cell> {
    match row {
        [_seq, _time, _run, body, _method, frame, ..] => vec![body, frame],
        _ => Vec::new(),
    }
}

/// By a rough count.
pub(super) fn is_large(batch: &Batch) -> bool {
    let of_change = |change: &Change| match change {
        Change::ItemFinished { item, .. } => match &item.content {
            Content::User { text, images, .. } => {
                images.iter().chain([text]).map(String::len).sum()
            }
            content => content.text().len(),
        },
        _ => 0,
    };
    let of_event = |(event, changes): &(Event, Vec<Change>)| {
        event.source.frame.as_ref().map_or(0, |frame| frame.0.len())
            + changes.iter().map(of_change).sum::<usize>()
    };
    batch.events.iter().map(of_event).sum::<usize>() > LARGE
}
