//! Finding the session that a user means.

use anyhow::Context;
use anyhow::{Result, bail, ensure};
use crossdex_session::{Query, Session, Sessions};
use futures_util::StreamExt;
use indexmap::IndexMap;

/// A shorter start of an id is more likely a slip, and `rm` cannot be undone.
const SHORTEST_ID: usize = 4;
const LOOKS_AT_ONCE: usize = 4;
const NEWEST_MERGED: usize = 20;

/// Lists all sessions that match, page by page.
pub async fn all(sessions: &dyn Sessions, mut query: Query) -> Result<Vec<Session>> {
    let mut found = Vec::new();
    query.page_size = Some(200);
    loop {
        let page = sessions.list(query.clone()).await?;
        found.extend(page.sessions);
        if page.next_page_token.is_empty() {
            return Ok(found);
        }
        query.page_token = Some(page.next_page_token);
    }
}

/// The sessions with these names, each once. One wrong name is an error for all.
pub async fn find_each(sessions: &dyn Sessions, names: &[String]) -> Result<Vec<Session>> {
    let mut found = IndexMap::new();
    for name in names {
        let session = find(sessions, name).await?;
        found.insert(session.session_id, session);
    }
    Ok(found.into_values().collect())
}

/// The same sessions after a look at the files of those that are not archived. They must come newest first.
///
/// A branch that is reset loses its last merges first, so older merged jobs get a look only if a newer one has changed.
pub async fn looked_at(sessions: &dyn Sessions, all: Vec<Session>) -> Vec<Session> {
    let merged = all.iter().filter(|session| session.is_merged);
    let newest = Vec::from_iter(merged.take(NEWEST_MERGED).cloned());
    let newest = look_at(sessions, newest, true).await;
    let has_a_change = newest.iter().any(|session| !session.is_merged);
    look_at(sessions, all, has_a_change).await
}

async fn look_at(sessions: &dyn Sessions, all: Vec<Session>, with_merged: bool) -> Vec<Session> {
    let look =
        async |session: Session| match session.archived || (session.is_merged && !with_merged) {
            true => session,
            false => sessions.looked_at(session).await,
        };
    futures_util::stream::iter(all)
        .map(look)
        .buffered(LOOKS_AT_ONCE)
        .collect()
        .await
}

/// By its id, its name, its title, or the start of its id.
pub async fn find(sessions: &dyn Sessions, wanted: &str) -> Result<Session> {
    let wanted = wanted.trim().to_lowercase();
    ensure!(!wanted.is_empty(), "the session's name is blank");
    if let Ok(id) = wanted.parse() {
        return Ok(sessions.get(id).await?);
    }
    if let [session] = &sessions
        .list(Query {
            name: Some(wanted.clone()),
            ..Query::default()
        })
        .await?
        .sessions[..]
    {
        return Ok(session.clone());
    }
    if wanted.len() >= SHORTEST_ID
        && wanted
            .chars()
            .all(|letter| letter.is_ascii_hexdigit() || letter == '-')
    {
        // These two have indexes. A title that is spelled so is among the sessions that have the word.
        let mut likely = all(
            sessions,
            Query {
                id_start: Some(wanted.clone()),
                ..Query::default()
            },
        )
        .await?;
        likely.extend(
            all(
                sessions,
                Query {
                    words: Some(wanted.clone()),
                    ..Query::default()
                },
            )
            .await?,
        );
        likely.sort_by_key(|session| session.session_id);
        likely.dedup_by_key(|session| session.session_id);
        if let Some(session) = among(&likely, &wanted)? {
            return Ok(session);
        }
    }
    let all = all(sessions, Query::default()).await?;
    let near =
        || crossdex_session::did_you_mean(&wanted, all.iter().map(|session| session.name.as_str()));
    among(&all, &wanted)?.with_context(|| format!("there is no session `{wanted}`{}; `crossdex sessions list` shows them, and `crossdex sessions new` makes one", near()))
}

fn among(all: &[Session], wanted: &str) -> Result<Option<Session>> {
    let ways: [&dyn Fn(&Session) -> bool; 2] = [
        &|session| {
            session
                .title
                .as_ref()
                .is_some_and(|title| title.to_lowercase() == wanted)
        },
        &|session| {
            wanted.len() >= SHORTEST_ID && session.session_id.to_string().starts_with(wanted)
        },
    ];
    for fits in ways {
        match all
            .iter()
            .filter(|session| fits(session))
            .collect::<Vec<_>>()[..]
        {
            [] => {}
            [session] => return Ok(Some(session.clone())),
            ref several => {
                let names: Vec<_> = several
                    .iter()
                    .take(5)
                    .map(|session| session.name.as_str())
                    .collect();
                bail!(
                    "`{wanted}` fits {} sessions ({}); give a name or more of the id",
                    several.len(),
                    names.join(", ")
                )
            }
        }
    }
    Ok(None)
}
