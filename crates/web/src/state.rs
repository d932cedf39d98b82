//! What every route of the page works with.

use std::path::PathBuf;
use std::sync::Arc;

use crossdex_server::Refusal;
use crossdex_session::Sessions;
use crossdex_store::Store;

/// The host that the page shows.
pub struct ShownHost {
    pub sessions: Arc<dyn Sessions>,
    /// For usage and browsers' keys.
    pub store: Arc<Store>,
    /// For the form that makes a session. The default one first.
    pub agents: Vec<String>,
    pub default_workspace: PathBuf,
}

pub(crate) type Hosted = axum::extract::State<Arc<ShownHost>>;
pub(crate) type Reply<T> = Result<T, Refusal>;
