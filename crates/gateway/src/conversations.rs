//! Which provider each conversation is on, so that no part of it strays to another.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indexmap::IndexMap;

use crate::origin::{Lineage, Origin};
use crate::routing::{Pin, Route, Routing, SIDE_MODEL};

/// Clients choose the ids, so their number and length need bounds.
const MOST_THREADS: usize = 10_000;
const LONGEST_ID: usize = 128;

/// A session that has chosen a model under this name gets that one, whatever it asks for.
pub const ANY_NAME: &str = "*";

/// A thread's id means something only among those of one token.
type ThreadKey = (Option<String>, String);

/// Remembers each thread's provider from one process to the next.
pub trait ThreadNotes: Send + Sync {
    fn pin_of(&self, thread: &str) -> Option<Pin>;
    fn note(&self, thread: &str, pin: &Pin);
    /// Whether the client is on this model only because it started on it. It then puts a resumed
    /// thread on it unasked.
    fn is_unchosen(&self, model: &str) -> bool;
}

/// Chooses the route of every request.
#[derive(Default)]
pub(crate) struct Threads {
    pub notes: OnceLock<Box<dyn ThreadNotes>>,
    /// The model that each thread of an outside client last asked for. The least recent first.
    seen: Mutex<IndexMap<ThreadKey, Pin>>,
    /// For each sub-agent, the thread that its line began with. The oldest first.
    roots: Mutex<IndexMap<ThreadKey, String>>,
    /// For each hosted session, the models that its user chose, under the names that its agent
    /// uses. The latest last.
    chosen: Mutex<IndexMap<String, IndexMap<String, Pin>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Threads {
    pub fn choose(&self, session: String, name: String, pin: Pin) {
        let mut chosen = locked(&self.chosen);
        let mut names = chosen.shift_remove(&session).unwrap_or_default();
        names.shift_remove(&name);
        names.insert(name, pin);
        if chosen.len() == MOST_THREADS {
            chosen.shift_remove_index(0);
        }
        chosen.insert(session, names);
    }

    /// The thread that a sub-agent's cost counts for.
    pub fn root_of(&self, origin: &Origin) -> Option<String> {
        let parent = key(origin, origin.lineage.parent.as_ref()?);
        let mut roots = locked(&self.roots);
        let root = roots.get(&parent).cloned().unwrap_or(parent.1);
        if roots.len() == MOST_THREADS {
            roots.drain(..MOST_THREADS / 10);
        }
        roots.extend(
            origin
                .lineage
                .thread
                .iter()
                .map(|thread| (key(origin, thread), root.clone())),
        );
        Some(root)
    }

    /// Where a request for the model `name` goes, or why it goes nowhere.
    pub fn route(
        &self,
        routing: &Routing,
        origin: &Origin,
        cache_key: Option<&str>,
        name: &str,
    ) -> Result<Route, String> {
        self.check_plan_is_meant(routing, origin, name)?;
        let is_side_request = name == SIDE_MODEL || origin.lineage.is_review;
        match &origin.session {
            Some(session) => self.in_session(routing, session, name, is_side_request),
            None if is_side_request && !routing.is_alias(name) => {
                self.beside_its_thread(routing, origin, cache_key, name)
            }
            None if is_side_request => routing.checked_route(name),
            None => {
                let route = match self.parents_pin(origin).filter(|_| !routing.is_alias(name)) {
                    // A sub-agent's model may be the choice of its parent's model, and not of the
                    // user.
                    Some(parent) => {
                        on_the_same_provider(routing, routing.pinned(&parent)?, name, false)?
                    }
                    None => routing.checked_route(name)?,
                };
                self.check_stays(routing, origin, name, &route)?;
                self.note(origin, cache_key, &route);
                Ok(route)
            }
        }
    }

    /// Codex asks for some of OpenAI's models by itself, under their bare names, whatever its thread is on.
    fn check_plan_is_meant(
        &self,
        routing: &Routing,
        origin: &Origin,
        name: &str,
    ) -> Result<(), String> {
        if origin.session.is_some()
            || !routing.has_plan()
            || routing.is_alias(name)
            || name == SIDE_MODEL
        {
            return Ok(());
        }
        let route = routing.route(name);
        // Such a request stays on the provider of its parent.
        let follows_a_thread = self.parents_pin(origin).is_some();
        if !route.backend.provider().is_plan()
            || routing.name_of(&route) == name
            || follows_a_thread
            || route.id != name
        {
            return Ok(());
        }
        Err(format!(
            "`{name:.100}` was sent to no provider; a model of the ChatGPT plan is named {:.120}",
            routing.name_of(&route)
        ))
    }

    fn parents_pin(&self, origin: &Origin) -> Option<Pin> {
        locked(&self.seen)
            .get(&key(origin, origin.lineage.parent.as_ref()?))
            .cloned()
    }

    /// Refuses to move a thread of an earlier process to a provider that nobody chose for it.
    fn check_stays(
        &self,
        routing: &Routing,
        origin: &Origin,
        name: &str,
        route: &Route,
    ) -> Result<(), String> {
        let (Some(notes), Some(thread)) = (self.notes.get(), &origin.lineage.thread) else {
            return Ok(());
        };
        let (pin, seen) = (
            route.pin(),
            locked(&self.seen).get(&key(origin, thread)).cloned(),
        );
        if seen.is_none()
            && notes.is_unchosen(name)
            && let Some(earlier) = notes.pin_of(thread)
            && !routing
                .pinned(&earlier)
                .is_ok_and(|own| Arc::ptr_eq(&own.backend, &route.backend))
        {
            return Err(format!(
                "this thread was on {earlier}, so nothing was sent to {pin}; choose its model with /model, \
 or start crossdex with --model to move it"
            ));
        }
        if seen.as_ref() != Some(&pin) {
            notes.note(thread, &pin);
        }
        Ok(())
    }

    fn in_session(
        &self,
        routing: &Routing,
        session: &str,
        name: &str,
        is_side_request: bool,
    ) -> Result<Route, String> {
        let names = locked(&self.chosen)
            .get(session)
            .cloned()
            .unwrap_or_default();
        if let Some(pin) = names.get(ANY_NAME).or(names.get(name)) {
            return routing.pinned(pin);
        }
        if routing.is_alias(name) && !names.is_empty() {
            return routing.checked_route(name);
        }
        let (_, own) = names
            .last()
            .ok_or("this session's model is not available; choose another with /model")?;
        on_the_same_provider(routing, routing.pinned(own)?, name, is_side_request)
    }

    fn beside_its_thread(
        &self,
        routing: &Routing,
        origin: &Origin,
        cache_key: Option<&str>,
        name: &str,
    ) -> Result<Route, String> {
        let Lineage { thread, parent, .. } = &origin.lineage;
        // Threads may share a cache key, so it counts only where no parent is named.
        let by_cache = cache_key
            .filter(|_| parent.is_none())
            .map(|key| key.trim_start_matches("guardian:"));
        let ids = [parent.as_deref(), thread.as_deref(), by_cache];
        let own = ids
            .into_iter()
            .flatten()
            .find_map(|id| locked(&self.seen).get(&key(origin, id)).cloned());
        match own {
            Some(own) => on_the_same_provider(routing, routing.pinned(&own)?, name, true),
            // A review may be the first thing in a thread, and then names that thread's model.
            None if name != SIDE_MODEL && routing.knows_model(name) => routing.checked_route(name),
            None => routing.sole_provider(name).ok_or_else(|| {
                format!(
                    "`{name:.100}` was asked for by a thread whose provider is unknown here, so it was sent to none; \
                     name a model for it under [aliases] in the config file"
                )
            }),
        }
    }

    fn note(&self, origin: &Origin, cache_key: Option<&str>, route: &Route) {
        let Lineage { thread, parent, .. } = &origin.lineage;
        // A sub-agent may share its parent's cache key.
        let ids = [thread.as_deref(), cache_key.filter(|_| parent.is_none())];
        let (mut seen, pin) = (locked(&self.seen), route.pin());
        for key in ids.into_iter().flatten().map(|id| key(origin, id)) {
            seen.shift_remove(&key);
            if seen.len() == MOST_THREADS {
                seen.drain(..MOST_THREADS / 10);
            }
            seen.insert(key, pin.clone());
        }
    }
}

fn key(origin: &Origin, id: &str) -> ThreadKey {
    (origin.token.clone(), format!("{id:.LONGEST_ID$}"))
}

/// `own` is the thread's model. It also answers a side request for a model that no provider has.
fn on_the_same_provider(
    routing: &Routing,
    own: Route,
    name: &str,
    is_side_request: bool,
) -> Result<Route, String> {
    if let Some(route) = own.sibling(name) {
        return Ok(route);
    }
    if name == SIDE_MODEL || (is_side_request && !routing.knows_model(name)) {
        return Ok(own);
    }
    Err(format!(
        "this conversation is on {}, so its request for `{name:.100}` was not sent; \
         to allow that model, give it an alias in the config file and use the alias",
        own.pin()
    ))
}
