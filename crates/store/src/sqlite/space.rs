//! Giving the file's free pages back to the disk.

use rusqlite::Connection;

/// At 4 KiB each. Fewer are kept for the next writes.
const PAGES_AT_ONCE: u64 = 256;
/// Rewriting this many takes no longer than an ordinary large commit.
const FEW_PAGES: u64 = 2048;

/// False if there was nothing worth doing. Nobody waits for the store while it `is_opening`.
pub(super) fn shrink(connection: &Connection, is_opening: bool) -> rusqlite::Result<bool> {
    let read = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u64>(0));
    let free = read("freelist_count")?;
    let all = read("page_count")?;
    if free < PAGES_AT_ONCE {
        return Ok(false);
    }
    if read("auto_vacuum")? != 0 {
        connection.pragma(None, "incremental_vacuum", PAGES_AT_ONCE, |_| Ok(()))?;
        return Ok(true);
    }
    // A file of release 0.1.0 must be rewritten once, as a whole, before it can shrink in steps.
    let is_worth_it = free > all / 2 && (is_opening || all - free < FEW_PAGES);
    if is_worth_it {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
    }
    Ok(is_worth_it)
}
