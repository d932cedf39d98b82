//! What every route of the page works with.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use crossdex_host::{Address, Host, Triggers};
use crossdex_server::Refusal;
use crossdex_session::{Caller, Error, Sessions, without_hints};
use crossdex_store::Store;

/// The host that the page shows.
pub(crate) struct ShownHost {
    pub whole: Arc<Host>,
    pub sessions: Arc<dyn Sessions>,
    pub store: Arc<Store>,
    pub triggers: Triggers,
    /// For the addresses of webhooks.
    pub address: Address,
}

/// An error, in words that fit the page.
pub(crate) struct Refused(Error);

pub(crate) type Hosted = axum::extract::State<Arc<ShownHost>>;
pub(crate) type Reply<T> = Result<T, Refused>;
pub(crate) type Asker = axum::Extension<Caller>;

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Refusal(status, words) = self.0.into();
        Refusal(status, without_hints(&words)).into_response()
    }
}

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
