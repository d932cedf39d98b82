//! Whether a call to a provider is within the limits. The sums come from the store, so they hold
//! across restarts, runs and nodes.

mod allowance;

use std::sync::Arc;

use async_trait::async_trait;
use crossdex_session::{Error, LimitReached, Limits, Result, SessionId};
use crossdex_store::Spender;

use self::allowance::Allowance;
pub use self::allowance::{Call, Price, TokenLimit};
use crate::host::Host;
use crate::sessions::node::SharedLimits;
use crate::sessions::supervisor::RunLimits;

/// Tells how much has been spent, with every reply so far counted.
#[async_trait]
pub trait Sums: Send + Sync {
    /// In US dollars.
    async fn spent(&self, spender: Spender) -> Result<f64>;
}

/// Why a call may not be made.
#[derive(Debug)]
pub enum Barred {
    /// A limit is reached, or could not be kept. These words say which, and how to go on.
    ByALimit(String),
    /// The limits cannot be checked just now.
    InDoubt(Error),
}

impl From<Error> for Barred {
    fn from(error: Error) -> Self {
        Self::InDoubt(error)
    }
}

/// Holds the calls of one process to the limits.
pub struct Limiter {
    pub limits: SharedLimits,
    /// `None` under `run`, which has no sessions.
    pub host: Option<Arc<Host>>,
}

impl Limiter {
    /// Whether any limit could apply to this call. If none can, nothing need be read.
    pub fn applies_to(&self, call: &Call) -> bool {
        call.session.is_some()
            || call.token.is_some()
            || self.limits.get().need_prices(Limits::default())
    }

    /// Lets the call go ahead, or bars it. A session's run that has reached a limit is ended.
    pub async fn admit(&self, call: &Call, sums: &dyn Sums) -> std::result::Result<(), Barred> {
        let session = self.host.as_deref().zip(call.session);
        let run = match session {
            Some((host, id)) => Some(run_limits(host, id, call.repeats).await?),
            None => None,
        };
        let allowance = Allowance {
            host: self.limits.get(),
            run: run.as_ref(),
            call,
        };
        allowance.check_price().map_err(Barred::ByALimit)?;
        let Some(limit) = first_reached(&allowance, sums).await? else {
            return Ok(());
        };
        if let Some((host, id)) = session
            && let Some(supervisor) = host.supervisors.of(id)
            && let Some(began) = run.and_then(|run| run.began)
        {
            supervisor.note_limit(began, limit.clone());
        }
        Err(Barred::ByALimit(limit.message))
    }
}

async fn run_limits(host: &Host, id: SessionId, repeats: usize) -> Result<RunLimits> {
    if let Some(supervisor) = host.supervisors.of(id) {
        return supervisor.run_limits(repeats).await;
    }
    let session = host.store().logs.load(id).await?.session;
    Ok(RunLimits {
        by_default: session.default_limits(),
        session: session.name,
        own: session.limits,
        trigger: session.trigger,
        began: None,
        reached: None,
    })
}

async fn first_reached(allowance: &Allowance<'_>, sums: &dyn Sums) -> Result<Option<LimitReached>> {
    if let Some(limit) = allowance.run.and_then(|run| run.reached.clone()) {
        return Ok(Some(limit));
    }
    for ceiling in allowance.ceilings() {
        // Sums of fractions are not exact.
        if sums.spent(ceiling.spender.clone()).await? + 1e-9 >= ceiling.most {
            return Ok(Some(allowance.reached(&ceiling)));
        }
    }
    Ok(None)
}
