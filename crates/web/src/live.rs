//! A session as a stream of updates, one JSON object a line. The first holds the whole transcript
//! and the rest follow the log from that very point, so a page that connects again can miss
//! nothing.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use crossdex_session::{
    Activity, Body as Kind, Change, Event, EventStream, Fold, Item, Read, Result, Session,
    SessionId, Start,
};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::state::{Hosted, Reply, ShownHost};
use crate::{approvals, items, sessions};

const ITEMS_AT_FIRST: usize = 200;
/// An item that grows is written again whole, so not too often.
const PACE: Duration = Duration::from_millis(60);
/// The page takes a longer silence for a dead link.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct LiveQuery {
    whole: bool,
}

/// One session as a page has it, and what has changed since its last update.
struct LiveView {
    session: Session,
    fold: Fold,
    /// By place: twice an item's position, or one more for a note after it.
    changed: BTreeMap<u64, Markup>,
    /// The ids of open items that have had more text.
    grown: HashSet<String>,
}

pub(crate) async fn follow(
    State(host): Hosted,
    Path(id): Path<SessionId>,
    Query(options): Query<LiveQuery>,
) -> Reply<impl IntoResponse> {
    let opening = begin(&host, id, options.whole).await?;
    let updates = stream::try_unfold((host, Some(opening)), move |(host, state)| async move {
        let (mut view, mut events, first) = match state {
            Some(state) => state,
            None => begin(&host, id, options.whole).await?,
        };
        if let Some(first) = first {
            return Ok(Some((first, (host, Some((view, events, None))))));
        }
        sleep(PACE).await;
        let Ok(batch) = timeout(KEEP_ALIVE, events.try_next()).await else {
            return Ok(Some(("\n".to_owned(), (host, Some((view, events, None))))));
        };
        let Some(mut batch) = batch? else {
            return Result::Ok(None);
        };
        batch.extend(
            events
                .try_next()
                .now_or_never()
                .transpose()?
                .flatten()
                .unwrap_or_default(),
        );
        let goes_back = batch
            .iter()
            .any(|event| matches!(event.body, Kind::RolledBack { .. }));
        batch.iter().for_each(|event| view.apply(event));
        Ok(Some((
            view.update(None),
            (host, (!goes_back).then_some((view, events, None))),
        )))
    });
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        [("x-accel-buffering", "no")],
        Body::from_stream(updates),
    ))
}

async fn begin(
    host: &ShownHost,
    id: SessionId,
    is_whole: bool,
) -> Result<(LiveView, EventStream, Option<String>)> {
    let snapshot = host.sessions.snapshot(id).await?;
    let read = Read {
        start: Start::After(snapshot.cursor),
        follow: true,
        with_frames: false,
        may_join: true,
    };
    let mut view = LiveView {
        session: snapshot.session,
        fold: snapshot.open,
        changed: BTreeMap::new(),
        grown: HashSet::new(),
    };
    let count: usize = snapshot.turns.iter().map(|turn| turn.items.len()).sum();
    let earlier = if is_whole {
        0
    } else {
        count.saturating_sub(ITEMS_AT_FIRST)
    };
    let finished = snapshot
        .turns
        .iter()
        .flat_map(|turn| &turn.items)
        .skip(earlier);
    finished
        .chain(view.fold.clone().unfinished_items())
        .for_each(|item| view.show(item));
    let first = view
        .changed
        .keys()
        .next()
        .copied()
        .filter(|_| earlier > 0)
        .unwrap_or(0);
    let ends = snapshot.turns.iter().map(|turn| {
        (
            turn.items
                .last()
                .map_or(turn.position, |item| item.position)
                * 2
                + 1,
            turn,
        )
    });
    view.changed.extend(
        ends.filter(|(place, _)| *place > first)
            .map(|(place, turn)| (place, items::ending(turn))),
    );
    let first = view.update(Some(earlier));
    Ok((
        view,
        host.sessions.events(id, read).await?.fuse().boxed(),
        Some(first),
    ))
}

impl LiveView {
    fn show(&mut self, item: &Item) {
        self.changed.insert(
            item.position * 2,
            items::item(item, &self.session.workspace),
        );
    }

    fn apply(&mut self, event: &Event) {
        for change in self.fold.apply(event) {
            match change {
                Change::ItemOpened(item) | Change::ItemFinished { item, .. } => self.show(&item),
                Change::RunEnded(turn) => {
                    drop(self.changed.insert(event.seq * 2 - 1, items::ending(&turn)))
                }
                Change::RunBegan(_) => {}
            }
        }
        self.session.apply(event, &self.fold);
        // At once, in the place that the agent's echo of it will take.
        if let Kind::RunStarted { prompt, .. } = &event.body
            && !prompt.is_empty()
        {
            self.changed
                .insert(event.seq * 2, items::said_by_user(prompt, 0));
        }
        // A command waits, or stops waiting.
        if matches!(
            event.body,
            Kind::ApprovalRequested { .. } | Kind::ApprovalResolved { .. }
        ) {
            self.grown
                .extend(self.fold.open_items().map(|item| item.id.clone()));
        }
        if let Kind::TokenDelta { item_id: id, .. }
        | Kind::ToolOutput {
            tool_call_id: id, ..
        } = &event.body
        {
            self.grown.insert(id.clone());
        }
    }

    /// With `earlier`, the number of items that are left out, it replaces all that the page has.
    fn update(&mut self, earlier: Option<usize>) -> String {
        let (grown, workspace) = (std::mem::take(&mut self.grown), &self.session.workspace);
        let open = self
            .fold
            .unfinished_items()
            .filter(|item| grown.contains(&item.id));
        self.changed
            .extend(open.map(|item| (item.position * 2, items::item(item, workspace))));
        let items: Vec<_> = std::mem::take(&mut self.changed)
            .into_iter()
            .map(|(place, markup)| (place, markup.0))
            .collect();
        let waiting = html! { @for text in self.fold.waiting_messages() { p.notice { "Waiting for the agent to take it up: " (text) } } };
        let approvals = self.fold.approvals.iter();
        let approvals: Vec<_> = approvals
            .map(|pending| {
                (
                    &pending.hitl_id,
                    approvals::approval(pending, &self.fold.items, workspace).0,
                )
            })
            .collect();
        let (heading, is_busy) = (
            sessions::heading(&self.session).0,
            self.fold.activity() != Activity::Idle,
        );
        format!(
            "{}\n",
            json!({ "earlier": earlier, "items": items, "heading": heading, "waiting": waiting.0, "approvals": approvals, "isBusy": is_busy, "hasCommands": !self.fold.running_on.is_empty() })
        )
    }
}
