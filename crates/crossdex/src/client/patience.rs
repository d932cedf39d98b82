//! No command waits in silence.

use std::time::Duration;

use crossdex_setup::tell;

const LONGEST_SILENCE: Duration = Duration::from_secs(3);

/// Does the work, and says what it waits for if that takes long.
pub async fn saying_if_slow<T>(awaited: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = tokio::time::timeout(LONGEST_SILENCE, &mut work).await {
        return outcome;
    }
    tell(&format!("waiting for {awaited}"));
    work.await
}
