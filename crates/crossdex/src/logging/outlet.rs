//! Writes the log on a thread of its own. If nobody reads it, lines are dropped and counted.

use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossdex_bridge::usage::metrics::DROPPED_LOG_LINES;

const WAITING_BYTES: usize = 1 << 20;
/// Waking the thread costs more than a line does.
const GATHER_FOR: Duration = Duration::from_millis(10);
const TIME_TO_FLUSH: Duration = Duration::from_secs(1);

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    bytes: Vec::new(),
    is_writing: false,
});
static CHANGED: Condvar = Condvar::new();

struct Queue {
    bytes: Vec<u8>,
    is_writing: bool,
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each write is one whole line.
pub(super) struct Outlet;

impl Write for Outlet {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut queue = queue();
        if queue.bytes.len() >= WAITING_BYTES {
            DROPPED_LOG_LINES.inc();
        } else {
            queue.bytes.extend_from_slice(line);
            if !std::mem::replace(&mut queue.is_writing, true) {
                CHANGED.notify_all();
            }
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(super) fn open(mut target: impl Write + Send + 'static) {
    std::thread::spawn(move || {
        let mut reported = 0;
        loop {
            let bytes = {
                let mut queue = queue();
                queue.is_writing = !queue.bytes.is_empty();
                CHANGED.notify_all();
                let mut queue = CHANGED
                    .wait_while(queue, |queue| queue.bytes.is_empty())
                    .unwrap_or_else(PoisonError::into_inner);
                std::mem::take(&mut queue.bytes)
            };
            let dropped = DROPPED_LOG_LINES.get() - reported;
            if dropped > 0 {
                reported += dropped;
                tracing::warn!(target: "server", "{dropped} lines of this log were dropped, as nobody read it");
            }
            let _ = target.write_all(&bytes).and_then(|()| target.flush());
            std::thread::sleep(GATHER_FOR);
        }
    });
}

/// Before the process ends.
pub fn flush() {
    drop(CHANGED.wait_timeout_while(queue(), TIME_TO_FLUSH, |queue| queue.is_writing));
}
