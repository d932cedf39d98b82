//! The requests that wait for a provider which takes only so many at once.

use std::num::NonZeroU32;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until};

/// A turn whose next step has not come for this long is taken to be over.
const LONGEST_STEP: Duration = Duration::from_secs(300);
/// Codex asks for a title at the same moment as for the turn's first step, which is to go first.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
struct State {
    active: u32,
    /// A thread is between two steps, and the server's cache holds its prompt.
    in_turn_until: Option<Instant>,
}

impl State {
    fn end_of_turn(self) -> Option<Instant> {
        self.in_turn_until.filter(|end| *end > Instant::now())
    }
}

/// First come, first served. The limit is given with each request, since a server's slots can change.
#[derive(Default)]
pub(crate) struct Line {
    front: Mutex<()>,
    state: watch::Sender<State>,
}

/// One of the provider's places, until it is dropped.
pub(crate) struct Place {
    state: watch::Sender<State>,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Aside,
    Step,
    LastStep,
}

impl Line {
    /// An aside, such as a title, would push a thread out of a server's only slot. So there it waits for the turn's end.
    pub async fn enter(&self, limit: NonZeroU32, is_aside: bool) -> Place {
        let gives_way = is_aside && limit.get() == 1;
        let mut changes = self.state.subscribe();
        if gives_way {
            sleep(HEAD_START).await;
        }
        loop {
            let end_of_turn = changes.borrow_and_update().end_of_turn();
            if gives_way && let Some(end) = end_of_turn {
                tokio::select! {
                    () = sleep_until(end) => {}
                    _ = changes.changed() => {}
                }
                continue;
            }
            let _front = self.front.lock().await;
            let _ = changes.wait_for(|state| state.active < limit.get()).await;
            if gives_way && changes.borrow().end_of_turn().is_some() {
                continue;
            }
            self.state.send_modify(|state| state.active += 1);
            return Place {
                state: self.state.clone(),
                kind: if is_aside { Kind::Aside } else { Kind::Step },
            };
        }
    }
}

impl Place {
    /// The reply called no tool.
    pub fn end_turn(mut self) {
        if matches!(self.kind, Kind::Step) {
            self.kind = Kind::LastStep;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.state.send_modify(|state| {
            state.active -= 1;
            match self.kind {
                Kind::Aside => {}
                Kind::Step => state.in_turn_until = Some(Instant::now() + LONGEST_STEP),
                Kind::LastStep => state.in_turn_until = None,
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::time::timeout;

    use super::*;

    const ONE: NonZeroU32 = NonZeroU32::MIN;
    const A_MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn places_go_in_the_order_of_asking_and_one_that_gives_up_holds_up_nobody() {
        let line = Line::default();
        let two = ONE.saturating_add(1);
        let first = line.enter(two, false).await;
        let _second = line.enter(two, false).await;
        let mut waiting: Vec<_> = (0..3).map(|_| line.enter(two, false).boxed()).collect();
        assert!(
            waiting
                .iter_mut()
                .all(|place| place.now_or_never().is_none())
        );
        drop(waiting.remove(0));
        drop(first);
        assert!((&mut waiting[1]).now_or_never().is_none());
        let third = (&mut waiting[0]).await;
        assert!((&mut waiting[1]).now_or_never().is_none());
        drop(third);
        assert!(timeout(A_MINUTE, &mut waiting[1]).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn an_aside_waits_until_the_turn_is_over_or_abandoned() {
        let line = Line::default();
        let mut title = pin!(line.enter(ONE, true));
        assert!((&mut title).now_or_never().is_none());
        for _ in 0..10 {
            let step = line.enter(ONE, false).await;
            assert!(timeout(A_MINUTE, &mut title).await.is_err());
            drop(step);
            assert!(timeout(A_MINUTE, &mut title).await.is_err());
        }
        line.enter(ONE, false).await.end_turn();
        assert!(timeout(A_MINUTE, title).await.is_ok());

        drop(line.enter(ONE, false).await);
        let began = Instant::now();
        line.enter(ONE, true).await;
        assert_eq!(began.elapsed(), LONGEST_STEP);
    }
}
