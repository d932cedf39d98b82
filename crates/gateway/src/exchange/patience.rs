//! How long a provider may keep a request waiting.

use std::time::Duration;

use crossdex_translate::{Class, Failure};
use tokio::time::Instant;

use super::deadline::Deadline;

/// Keep-alives show that a model is thinking, but not for ever: for this many idle timeouts.
const KEEP_ALIVES_COUNT_FOR: u32 = 3;
/// If the alarm is this late, we were stopped or asleep, and the silence was our own.
const OVERSLEPT: Duration = Duration::from_millis(500);
/// After a shorter stop, what arrived meanwhile needs a moment to be read.
const LAST_LOOK: Duration = Duration::from_millis(100);
/// How long a finished reply waits for its usage, or for the end of the body that frees the connection.
pub(super) const LAST_WORDS: Duration = Duration::from_secs(5);

pub(super) struct Patience {
    idle: Duration,
    silence: Deadline,
    is_last_look: bool,
    /// For how long the provider has sent only keep-alives.
    stalled: Duration,
}

impl Patience {
    pub fn new(idle: Duration) -> Self {
        Self {
            idle,
            silence: Deadline::at(Instant::now() + idle),
            is_last_look: false,
            stalled: Duration::ZERO,
        }
    }

    /// `gap` is the time since the chunk before.
    pub fn heard(
        &mut self,
        now: Instant,
        gap: Duration,
        has_progressed: bool,
    ) -> Result<(), Failure> {
        self.is_last_look = false;
        self.silence.move_to(now + self.idle);
        self.stalled = if has_progressed {
            Duration::ZERO
        } else {
            self.stalled + gap.min(self.idle)
        };
        let longest = self.idle * KEEP_ALIVES_COUNT_FOR;
        if self.stalled < longest {
            return Ok(());
        }
        Err(Failure::new(
            Class::Overload,
            format!(
                "the provider sent nothing but keep-alives for {} s",
                longest.as_secs()
            ),
        ))
    }

    pub fn await_last_words(&mut self, now: Instant) {
        self.silence.move_to(now + LAST_WORDS);
    }

    /// Nothing is lost if the future is dropped.
    pub async fn ran_out(&mut self) -> Failure {
        loop {
            self.silence.passed().await;
            let has_overslept = self.silence.overdue_by() > OVERSLEPT;
            if !has_overslept && self.is_last_look {
                return Failure::new(
                    Class::Overload,
                    format!("the provider sent nothing for {} s", self.idle.as_secs()),
                );
            }
            self.is_last_look = !has_overslept;
            self.silence
                .move_to(Instant::now() + if has_overslept { self.idle } else { LAST_LOOK });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn time_asleep_is_not_the_providers_silence() {
        let mut patience = Patience::new(IDLE);
        tokio::time::advance(IDLE * 50).await;
        let woke = Instant::now();
        patience.ran_out().await;
        assert_eq!(woke.elapsed().as_secs(), IDLE.as_secs());
    }

    #[tokio::test(start_paused = true)]
    async fn keep_alives_hold_a_request_only_for_a_while() {
        let mut patience = Patience::new(IDLE);
        let outcomes = [false, false, true, false, false, false].map(|has_progressed| {
            patience
                .heard(Instant::now(), IDLE * 9, has_progressed)
                .is_ok()
        });
        assert_eq!(outcomes, [true, true, true, true, true, false]);
    }
}
