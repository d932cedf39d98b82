//! The provider that each thread of `run` was last on: one small file for each, since several runs
//! may go on at once.

use std::path::{Path, PathBuf};

use crossdex_gateway::{Pin, ThreadNotes};
use uuid::Uuid;

use crate::home;

/// A file for each of `run`'s threads, which names its provider.
pub struct ThreadFiles {
    folder: PathBuf,
    /// The model that Codex starts on, unless the user has named it or its provider.
    unchosen: Option<String>,
}

impl ThreadFiles {
    /// Those in this state folder.
    pub fn in_state(state: &Path, unchosen: Option<String>) -> anyhow::Result<Self> {
        let folder = state.join("thread-providers");
        home::create_private_folder(&folder).map(|()| Self { folder, unchosen })
    }

    /// The id comes from a header, so it must be no more than an id.
    fn file_of(&self, thread: &str) -> Option<PathBuf> {
        Some(self.folder.join(Uuid::parse_str(thread).ok()?.to_string()))
    }
}

impl ThreadNotes for ThreadFiles {
    fn pin_of(&self, thread: &str) -> Option<Pin> {
        serde_json::from_slice(&std::fs::read(self.file_of(thread)?).ok()?).ok()
    }

    fn note(&self, thread: &str, pin: &Pin) {
        let Some(file) = self.file_of(thread) else {
            return;
        };
        if let Err(error) =
            home::write_private(&file, serde_json::json!(pin).to_string().as_bytes())
        {
            tracing::warn!(target: "gateway", "cannot note the thread's provider: {error:#}");
        }
    }

    fn is_unchosen(&self, model: &str) -> bool {
        self.unchosen.as_deref() == Some(model)
    }
}
