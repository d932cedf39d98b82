//! The gateway's own thread, so that nothing that a session does can hold up a token.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio_util::task::AbortOnDropHandle;

/// As much as a main thread has, since schemas are walked by recursion.
const STACK: usize = 8 << 20;

/// It has one worker. With two, they wake each other for each piece of a body, and a long request costs
/// a third more CPU.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("gateway")
        .thread_stack_size(STACK)
        .enable_all()
        .build()
});

/// The gateway's runtime. It starts at the first call, and ends with the process.
pub fn runtime() -> io::Result<&'static Handle> {
    match &*RUNTIME {
        Ok(runtime) => Ok(runtime.handle()),
        Err(error) => Err(io::Error::other(format!(
            "cannot start the gateway's thread: {error}"
        ))),
    }
}

/// Does long work, while another thread takes over the gateway's other streams.
pub(crate) fn aside(work: impl FnOnce()) {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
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
