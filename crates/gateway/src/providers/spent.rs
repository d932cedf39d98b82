//! Allowances that are known to be used up, so that a fallback gets each request at once.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crossdex_translate::{Class, Failure};

/// The user may have bought more meanwhile.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);
const MOST_KEPT: usize = 4096;

/// By account and model. It goes by the wall clock, which runs on while the machine sleeps.
#[derive(Default)]
pub(crate) struct Spent(Mutex<HashMap<(String, String), (SystemTime, Failure)>>);

/// When a spent allowance comes back, if its provider has said.
pub(crate) fn reset_of(failure: &Failure) -> Option<SystemTime> {
    let stated = failure
        .resets_at()
        .filter(|seconds| *seconds < u64::from(u32::MAX));
    stated.map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds))
}

impl Spent {
    pub fn note(&self, account: &str, model: &str, failure: &Failure) {
        let Some(reset) = reset_of(failure).filter(|_| failure.class == Class::OutOfMoney) else {
            return;
        };
        let (mut all, now) = (
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
            SystemTime::now(),
        );
        all.retain(|_, (until, _)| *until > now);
        if all.len() < MOST_KEPT {
            all.insert(
                (account.to_owned(), model.to_owned()),
                (reset.min(now + ASK_AGAIN_AFTER), failure.clone()),
            );
        }
    }

    /// What the provider said when it last refused.
    pub fn refusal(&self, account: &str, model: &str) -> Option<Failure> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (until, failure) = all.get(&(account.to_owned(), model.to_owned()))?;
        (*until > SystemTime::now()).then(|| failure.clone())
    }
}
