//! What every route of the page works with.

use std::path::PathBuf;
use std::sync::Arc;

use crossdex_server::Refusal;
use crossdex_session::{Caller, Error, Model, Sessions};
use crossdex_store::Store;
use futures_util::future::BoxFuture;

/// The host that the page shows.
pub struct ShownHost {
    pub sessions: Arc<dyn Sessions>,
    /// For usage and browsers' keys.
    pub store: Arc<Store>,
    /// For the form that makes a session. The default one first.
    pub agents: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    pub default_workspace: PathBuf,
    /// Those that any agent can be put on just now.
    pub gateway_models: Box<dyn Fn() -> BoxFuture<'static, Vec<Model>> + Send + Sync>,
}

pub(crate) type Hosted = axum::extract::State<Arc<ShownHost>>;
pub(crate) type Reply<T> = Result<T, Refusal>;
pub(crate) type Asker = axum::Extension<Caller>;

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::Invalid(message.into())
}

/// For writing out something large, which must not hold up other sessions.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))
}
