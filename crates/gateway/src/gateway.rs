//! The gateway's settings, which can be replaced while requests are under way.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::meter::Recorder;
use crate::providers::routing::{GatewaySettings, Pin, Routing};
use crate::providers::threads::{ThreadNotes, Threads};

/// What all requests share.
pub struct Gateway {
    routing: RwLock<Arc<Routing>>,
    recorder: OnceLock<Arc<dyn Recorder>>,
    pub(crate) threads: Threads,
}

impl Gateway {
    pub fn new(settings: GatewaySettings) -> Result<Arc<Self>, reqwest::Error> {
        Ok(Arc::new(Self {
            routing: RwLock::new(Routing::new(settings)?),
            recorder: OnceLock::new(),
            threads: Threads::default(),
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
        Ok(())
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.routing
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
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

    pub(crate) fn recorder(&self) -> Option<Arc<dyn Recorder>> {
        self.recorder.get().cloned()
    }
}
