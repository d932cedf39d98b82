//! The gateway's settings, which can be replaced while requests are under way.

use crate::origin::Origin;
use crate::routing::Route;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::conversations::{ThreadNotes, Threads};
use crate::meter::Recorder;
use crate::routing::{GatewaySettings, Pin, Routing};
use crate::witness::Witness;

/// What all requests share.
pub struct Gateway {
    routing: RwLock<Arc<Routing>>,
    recorder: OnceLock<Arc<dyn Recorder>>,
    witness: OnceLock<Arc<dyn Witness>>,
    pub(crate) threads: Threads,
    /// The config file no longer names any provider.
    is_closed: AtomicBool,
}

impl Gateway {
    pub fn new(settings: GatewaySettings) -> Result<Arc<Self>, reqwest::Error> {
        Ok(Arc::new(Self {
            routing: RwLock::new(Routing::new(settings)?),
            recorder: OnceLock::new(),
            witness: OnceLock::new(),
            threads: Threads::default(),
            is_closed: AtomicBool::new(false),
        }))
    }

    /// Requests under way finish on the old settings.
    pub fn reload(&self, mut settings: GatewaySettings) -> Result<(), reqwest::Error> {
        // Clients go on asking for the models of a provider that was removed.
        let earlier = self.routing();
        for name in earlier
            .providers()
            .filter_map(|provider| provider.name.as_ref())
            .chain(earlier.left_out.keys())
        {
            if !settings
                .providers
                .iter()
                .chain(&settings.spares)
                .any(|provider| provider.name.as_ref() == Some(name))
            {
                settings
                    .left_out
                    .entry(name.clone())
                    .or_insert_with(|| "it is no longer in the config file".to_owned());
            }
        }
        *self.routing.write().unwrap_or_else(PoisonError::into_inner) = Routing::new(settings)?;
        self.is_closed.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// It refuses every request until the next reload.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.routing
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Where a client's request for the model `name` goes, or why it goes nowhere.
    pub(crate) async fn route(
        &self,
        routing: &Routing,
        origin: &Origin,
        cache_key: Option<&str>,
        name: &str,
    ) -> Result<Route, String> {
        if self.is_closed() {
            return Err("the config file no longer names a provider".to_owned());
        }
        routing.settle(name).await;
        self.threads.route(routing, origin, cache_key, name)
    }

    /// From now on `name` means this model in that session's requests. They reach no provider that
    /// was not chosen so.
    pub fn choose_for_session(&self, session: String, name: String, pin: Pin) {
        self.threads.choose(session, name, pin);
    }

    /// Only the first call counts.
    pub fn keep_threads_in_place(&self, notes: Box<dyn ThreadNotes>) {
        self.threads.notes.get_or_init(|| notes);
    }

    /// Only the first call counts.
    pub fn record_with(&self, recorder: Arc<dyn Recorder>) {
        self.recorder.get_or_init(|| recorder);
    }

    /// Only the first call counts.
    pub fn tell_losses_to(&self, witness: Arc<dyn Witness>) {
        self.witness.get_or_init(|| witness);
    }

    pub(crate) fn witness_of(&self, origin: &Origin) -> Option<&dyn Witness> {
        let witness = self.witness.get()?;
        witness.watches(origin).then_some(&**witness)
    }

    pub(crate) fn recorder(&self) -> Option<Arc<dyn Recorder>> {
        self.recorder.get().cloned()
    }
}
