//! The gateway's own thread, so that nothing that a session does can hold up a token.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

use crate::pacing::rest_if_busy;

/// As much as a main thread has, since schemas are walked by recursion.
const STACK: usize = 8 << 20;

static RUNTIME: LazyLock<io::Result<Handle>> = LazyLock::new(start);

/// The thread starts at the first call, and ends with the process.
pub fn runtime() -> io::Result<&'static Handle> {
    RUNTIME
        .as_ref()
        .map_err(|error| io::Error::other(format!("cannot start the gateway's thread: {error}")))
}

/// Only one thread: a token then never hops between threads on its way through.
fn start() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .on_thread_park(rest_if_busy)
        .build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("gateway".to_owned())
        .stack_size(STACK)
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// Runs the work on the gateway's thread. Dropping the future stops it.
pub async fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    let runtime = runtime()?;
    if runtime.id() == Handle::current().id() {
        return Ok(work.await);
    }
    Ok(AbortOnDropHandle::new(runtime.spawn(work)).await?)
}
