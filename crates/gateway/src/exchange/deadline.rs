//! A time limit that moves on with every token, and touches the runtime's timers only when it falls
//! due.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::task::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

pub(crate) struct Deadline {
    due: Instant,
    /// Never later than `due`.
    alarm: Pin<Box<Sleep>>,
    /// Whom the alarm will wake, and when. Asking the alarm costs a cache miss for each token,
    /// which is more than the clock.
    waiter: Option<(Waker, Instant)>,
}

impl Deadline {
    pub fn at(due: Instant) -> Self {
        Self {
            due,
            alarm: Box::pin(sleep_until(due)),
            waiter: None,
        }
    }

    pub fn move_to(&mut self, due: Instant) {
        if std::mem::replace(&mut self.due, due) > due {
            self.alarm.as_mut().reset(due);
            self.waiter = None;
        }
    }

    pub fn overdue_by(&self) -> Duration {
        self.due.elapsed()
    }

    pub async fn passed(&mut self) {
        poll_fn(|context| self.poll(context)).await;
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self
            .waiter
            .as_ref()
            .is_some_and(|(waiter, at)| waiter.will_wake(context.waker()) && Instant::now() < *at)
        {
            return Poll::Pending;
        }
        loop {
            self.waiter = Some((context.waker().clone(), self.alarm.deadline()));
            // Unconstrained, since an alarm that is put off for fairness has not noted the waiter.
            ready!(Pin::new(&mut unconstrained(self.alarm.as_mut())).poll(context));
            if self.alarm.deadline() >= self.due {
                return Poll::Ready(());
            }
            self.alarm.as_mut().reset(self.due);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn passes_when_it_was_last_told_to() {
        for moves in [&[20][..], &[5], &[30, 20], &[20, 30], &[3, 40]] {
            let began = Instant::now();
            let second = |count| began + Duration::from_secs(count);
            let mut deadline = Deadline::at(second(10));
            for &count in moves {
                assert!(
                    timeout(Duration::from_secs(1), deadline.passed())
                        .await
                        .is_err()
                );
                deadline.move_to(second(count));
            }
            deadline.passed().await;
            assert_eq!(Some(Instant::now()), moves.last().copied().map(second));
        }
    }
}
