//! Triggers: schedules and webhooks that start jobs.
//!
//! ```text
//! a time, a delivery, a hand ─▶ pending ─▶ running ─▶ succeeded, failed
//! ```
//!
//! Each arrow is one transaction on the trigger's book, by the pure rules in `firing`. `runner` does what
//! lies between them. It may do that twice after a kill, so an execution's sessions have ids that follow from its own.

mod adding;
mod firing;
mod managing;
mod payload;
mod runner;
mod schedule;
mod signature;
mod starting;
mod view;

use std::sync::Arc;

use crossdex_session::{Execution, Result};
use crossdex_store::{Book, TriggerRows};
use uuid::Uuid;

pub(crate) use self::firing::Delivered;
pub(crate) use self::managing::LARGEST_DELIVERY;
pub use self::runner::TriggerNotice;
use crate::host::Host;

/// A host's triggers. All that they are is in the store, so a clone is as good as the first.
#[derive(Clone)]
pub struct Triggers {
    host: Arc<Host>,
}

impl Triggers {
    /// Those of this host.
    pub fn of(host: Arc<Host>) -> Self {
        Self { host }
    }

    fn rows(&self) -> &TriggerRows {
        &self.host.store().triggers
    }

    /// Changes a trigger's book, and has the runner look at it.
    async fn change<T: Send + 'static>(
        &self,
        id: Uuid,
        keys: Vec<String>,
        change: impl FnOnce(&mut Book) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let value = self.rows().change(id, keys, change).await?;
        self.host.node.triggers_changed.notify_one();
        Ok(value)
    }

    /// The same for one execution. `None` if that has ended.
    async fn change_execution<T: Send + 'static>(
        &self,
        execution: &Execution,
        change: impl FnOnce(&mut Book, usize) -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let id = execution.execution_id;
        let find = move |book: &mut Book| {
            let place = book.open.iter().position(|open| open.execution_id == id);
            Ok(place.map(|place| change(book, place)))
        };
        self.change(execution.trigger_id, Vec::new(), find).await
    }
}
