//! What one page shows of a session, and the least that brings it up to date.

use std::collections::{BTreeMap, HashMap, HashSet};

use crossdex_session::{Activity, Body, Change, Event, Fold, Item, Session, Snapshot};
use maud::{Markup, html};
use serde::Serialize;

use crate::heading::{Tab, heading};
use crate::items::{self, Length};
use crate::{approvals, going_on};

/// A place, how much of its HTML stays, in UTF-16 units, and what follows that.
type Splice<Place> = (Place, usize, String);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Update {
    /// In the first, which replaces all that the page has: the position that it starts at. Zero if nothing is earlier.
    from: Option<u64>,
    items: Vec<Splice<u64>>,
    /// By the ids of their elements.
    parts: Vec<Splice<&'static str>>,
    is_busy: bool,
    can_interrupt: bool,
}

pub(super) struct LiveView {
    session: Session,
    fold: Fold,
    /// By place: twice an item's position, or one more for a note after it.
    changed: BTreeMap<u64, Markup>,
    /// What the page has of the items that may still grow, by place.
    growing: HashMap<u64, String>,
    parts: HashMap<&'static str, String>,
}

fn splice<Place>(place: Place, old: &str, new: &str) -> Splice<Place> {
    let same = old
        .char_indices()
        .zip(new.chars())
        .find(|((_, old), new)| old != new);
    let kept = same.map_or(old.len().min(new.len()), |((at, _), _)| at);
    (
        place,
        new[..kept].encode_utf16().count(),
        new[kept..].to_owned(),
    )
}

impl LiveView {
    /// With its first update.
    pub fn open(
        Snapshot {
            session,
            turns,
            open,
            ..
        }: Snapshot,
        cut_at: Option<u64>,
    ) -> (Self, String) {
        let mut view = Self {
            session,
            fold: open,
            changed: Default::default(),
            growing: Default::default(),
            parts: Default::default(),
        };
        let from = cut_at.unwrap_or(0);
        for turn in &turns {
            for item in &turn.items {
                view.show(item);
            }
            let last = turn
                .items
                .last()
                .map_or(turn.position, |item| item.position);
            if last >= from {
                view.changed.insert(last * 2 + 1, items::ending(turn));
            }
        }
        view.show_unfinished(|_| true);
        let first = view.write(Some(from));
        (view, first)
    }

    /// Of what changes with no event.
    pub fn take_note_of(&mut self, stored: Session) {
        let session = &mut self.session;
        session.cost_usd = stored.cost_usd;
        session.unpriced_requests = stored.unpriced_requests;
        session.archived = stored.archived;
        session.usage = stored.usage;
        session.is_merged = stored.is_merged;
        session.job = stored.record.job;
        session.check = stored.record.check;
        session.limit_reached = stored.record.limit_reached;
    }

    /// Takes in events, and gives the message that brings the page up to date.
    pub fn update(&mut self, events: &[Event]) -> String {
        let mut touched = HashSet::new();
        for event in events {
            for change in self.fold.apply(event) {
                match change {
                    Change::ItemOpened(item) => drop(touched.insert(item.id)),
                    Change::ItemFinished { item, .. } => self.show(&item),
                    Change::RunEnded(turn) => {
                        drop(self.changed.insert(event.seq * 2 - 1, items::ending(&turn)))
                    }
                    Change::RunBegan(_) => {}
                }
            }
            self.session.apply(event, &self.fold);
            match &event.body {
                // At once, in the place that the agent's echo of it will take.
                Body::RunStarted { prompt, .. } if !prompt.is_empty() => {
                    self.changed
                        .insert(event.seq * 2, items::said_by_user(prompt, &[]));
                }
                Body::TokenDelta { item_id: id, .. }
                | Body::ToolOutput {
                    tool_call_id: id, ..
                } => drop(touched.insert(id.clone())),
                // A command waits, or stops waiting.
                Body::ApprovalRequested { .. } | Body::ApprovalResolved { .. } => {
                    touched.extend(self.fold.open_items().map(|item| item.id.clone()))
                }
                _ => {}
            }
        }
        self.show_unfinished(|item| touched.contains(&item.id));
        self.write(None)
    }

    fn show(&mut self, item: &Item) {
        let place = item.position * 2;
        // What the user may be reading must not be cut as it ends.
        let length = if self.growing.contains_key(&place) {
            Length::Whole
        } else {
            Length::Shortened
        };
        self.changed
            .insert(place, items::item(item, &self.session.workspace, length));
    }

    fn show_unfinished(&mut self, is_wanted: impl Fn(&Item) -> bool) {
        for item in self.fold.unfinished_items().filter(|item| is_wanted(item)) {
            self.changed.insert(
                item.position * 2,
                items::item(item, &self.session.workspace, Length::Growing),
            );
        }
    }

    fn write(&mut self, from: Option<u64>) -> String {
        let session = &self.session;
        let fold = &self.fold;
        let mut items = Vec::new();
        for (place, markup) in std::mem::take(&mut self.changed) {
            items.push(splice(
                place,
                &self.growing.remove(&place).unwrap_or_default(),
                &markup.0,
            ));
            if fold
                .unfinished_items()
                .any(|item| item.position * 2 == place)
            {
                self.growing.insert(place, markup.0);
            }
        }
        let pending = html! {
            @for text in fold.waiting_messages() { p.notice { "Waiting for the agent to take it up: " (text) } }
            @if let Some(cause) = &session.retrying { p.notice.bad { "Retrying: " (cause) } }
            (going_on::form(session))
        };
        let approvals = html! { @for pending in &fold.approvals { (approvals::approval(pending, &fold.items, session)) } };
        let mut parts = Vec::new();
        for (id, markup) in [
            ("heading", heading(session, Tab::Conversation)),
            ("steering", pending),
            ("approvals", approvals),
        ] {
            let old = self.parts.insert(id, markup.0.clone());
            if old.as_ref() != Some(&markup.0) {
                parts.push(splice(id, &old.unwrap_or_default(), &markup.0));
            }
        }
        let is_busy = fold.activity() != Activity::Idle;
        let update = Update {
            from,
            items,
            parts,
            is_busy,
            can_interrupt: is_busy || !fold.running_on.is_empty(),
        };
        serde_json::to_string(&update).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn splice_counts_as_a_browser_does() {
        assert_eq!(
            super::splice((), "<p>é😀</p>", "<p>é😀😁</p>"),
            ((), 6, "😁</p>".to_owned())
        );
        assert_eq!(super::splice((), "a😀", "a😁"), ((), 1, "😁".to_owned()));
        assert_eq!(super::splice((), "aéb", "aé"), ((), 2, String::new()));
    }
}
