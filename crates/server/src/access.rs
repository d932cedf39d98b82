//! Whose a token is: the listener's own, or one of those in the store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use crossdex_session::{Caller, Error, Scope, Time};
use crossdex_store::{Grant, GrantKind, Store};
use tokio::time::{sleep, timeout};

use crate::socket::Tether;
use crate::token::{self, Token};

/// The name under which the host's own token is recorded.
pub const OWNER: &str = "owner";
/// The name under which browsers' keys are listed and recorded.
pub const BROWSER: &str = "browser";
/// How soon a revoked token stops working.
pub const REFRESH: Duration = Duration::from_millis(500);
const TIME_TO_LOOK: Duration = Duration::from_secs(3);

/// Tells whose a token is, and cuts the connections of one that is revoked.
pub struct Keyring {
    owner: Token,
    store: Option<Arc<Store>>,
    /// By hash. These go on working while the store is away.
    known: Mutex<HashMap<String, Known>>,
    /// When the last good reading of the store began.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
}

/// A token that is in the store, and the connections that have used it.
struct Known {
    caller: Caller,
    daily_cost: Option<f64>,
    connections: Vec<Weak<Tether>>,
}

impl Keyring {
    /// The owner's token, and those in the store.
    pub fn new(owner: Token, store: Option<Arc<Store>>) -> Arc<Self> {
        let access = Arc::new(Self {
            owner,
            store,
            known: Mutex::default(),
            refreshed: Default::default(),
        });
        if let Some(store) = access.store.clone() {
            let access = access.clone();
            tokio::spawn(async move {
                let mut has_read = false;
                loop {
                    if !has_read || !access.known().is_empty() {
                        has_read |= access.refresh(&store).await.is_ok();
                    }
                    sleep(REFRESH).await;
                }
            });
        }
        access
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Known>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The connection is cut if the token is revoked later.
    pub async fn identify(
        &self,
        presented: &Token,
        connection: Option<&Arc<Tether>>,
    ) -> Result<Option<Caller>, Error> {
        if self.owner.is(presented) {
            return Ok(Some(Caller {
                name: OWNER.to_owned(),
                scope: Scope::Full,
            }));
        }
        let Some(store) = self.store.as_ref().filter(|_| presented.is_of_a_store()) else {
            return Ok(None);
        };
        let hash = token::hash(presented);
        if !self.known().contains_key(&hash) {
            self.refresh(store).await?;
        }
        Ok(self.known().get_mut(&hash).map(|known| {
            let connection = connection.map(Arc::downgrade);
            known.connections.retain(|other| {
                other.strong_count() > 0 && connection.as_ref().is_none_or(|new| !new.ptr_eq(other))
            });
            known.connections.extend(connection);
            known.caller.clone()
        }))
    }

    /// The limit of the token with this name, if it has one.
    pub async fn daily_cost_of(&self, name: &str) -> Result<Option<f64>, Error> {
        let Some(store) = self.store.as_ref().filter(|_| name != OWNER) else {
            return Ok(None);
        };
        let look_up = || {
            self.known()
                .values()
                .find(|known| known.caller.name == name)
                .map(|known| known.daily_cost)
        };
        // It may have been presented only to another node.
        if look_up().is_none() {
            self.refresh(store).await?;
        }
        Ok(look_up().flatten())
    }

    /// Callers that come together share one reading.
    async fn refresh(&self, store: &Store) -> Result<(), Error> {
        let asked = Instant::now();
        let reading = async {
            let mut refreshed = self.refreshed.lock().await;
            if refreshed.is_some_and(|began| began > asked) {
                return Ok(());
            }
            let began = Instant::now();
            let grants = store.grants.grants().await?;
            let mut known = self.known();
            let mut revoked = std::mem::take(&mut *known);
            for grant in grants
                .into_iter()
                .filter(|grant| grant.kind != GrantKind::Link)
            {
                let kept = revoked.remove(&grant.hash).unwrap_or(Known {
                    caller: grant.caller,
                    daily_cost: grant.daily_cost,
                    connections: Vec::new(),
                });
                known.insert(grant.hash, kept);
            }
            for tether in revoked
                .values()
                .flat_map(|known| &known.connections)
                .filter_map(Weak::upgrade)
            {
                tether.cut();
            }
            *refreshed = Some(began);
            Ok(())
        };
        timeout(TIME_TO_LOOK, reading)
            .await
            .unwrap_or_else(|_| Err(Error::Unavailable("the store does not answer".to_owned())))
    }
}

/// Makes a token and stores its hash.
pub async fn issue(
    store: &Store,
    kind: GrantKind,
    caller: Caller,
    lasts: Option<Duration>,
    daily_cost: Option<f64>,
) -> anyhow::Result<Token> {
    let token = Token::for_a_store()?;
    let created = Time::now();
    let expires = lasts.map(|lasts| Time(created.0 + lasts.as_millis() as u64));
    store
        .grants
        .grant(Grant {
            hash: token::hash(&token),
            kind,
            caller,
            created,
            expires,
            daily_cost,
        })
        .await?;
    Ok(token)
}
