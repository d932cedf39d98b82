//! One exchange as a file of JSON lines, for a bug report. It is written when the exchange ends,
//! with the keys removed.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::routing::Routing;

static COUNT: AtomicU64 = AtomicU64::new(0);

/// Does nothing unless a folder is set.
#[derive(Clone)]
pub(crate) struct Dump(Option<Arc<Parts>>);

struct Parts {
    routing: Arc<Routing>,
    parts: Mutex<Vec<(&'static str, Vec<u8>)>>,
}

impl Dump {
    pub fn new(routing: &Arc<Routing>) -> Self {
        Self(routing.dump.as_ref().map(|_| {
            Arc::new(Parts {
                routing: routing.clone(),
                parts: Mutex::default(),
            })
        }))
    }

    pub fn begin(&self, part: &'static str, bytes: &[u8]) {
        self.0.iter().for_each(|dump| {
            dump.parts
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((part, bytes.to_vec()))
        });
    }

    /// Chunks are joined, since a key may be split between two.
    pub fn extend(&self, part: &'static str, bytes: &[u8]) {
        let Some(dump) = &self.0 else { return };
        let mut parts = dump.parts.lock().unwrap_or_else(PoisonError::into_inner);
        parts
            .iter_mut()
            .rfind(|(name, _)| *name == part)
            .into_iter()
            .for_each(|(_, kept)| kept.extend(bytes));
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        let Some(folder) = &self.routing.dump else {
            return;
        };
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        let path = folder.join(format!(
            "{now}-{}-{}.jsonl",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        ));
        let parts = self
            .parts
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .iter();
        let lines = parts.map(|(part, bytes)| {
            json!({ "part": part, "text": self.routing.redact(&String::from_utf8_lossy(bytes)) })
                .to_string()
                + "\n"
        });
        let file = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path);
        if let Err(error) =
            file.and_then(|mut file| file.write_all(lines.collect::<String>().as_bytes()))
        {
            tracing::warn!(target: "gateway", "cannot write {}: {error}", path.display());
        }
    }
}
