//! Opening the file: one host at a time, and a schema that this release knows.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

/// A file's `user_version` is the number of these that it has been through. Released ones never change.
const MIGRATIONS: [&str; 1] = [include_str!("v1.sql")];
/// "CDEX"
const APPLICATION_ID: i32 = 0x4344_4558;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another host is using it; stop that one with `crossdex stop`, or give this one its own file with --store")]
    InUse,
    #[error("a newer crossdex wrote it (schema {0}, and this one knows {known}); upgrade crossdex", known = MIGRATIONS.len())]
    Newer(usize),
    #[error("it is some other program's database")]
    Foreign,
    #[error(transparent)]
    File(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Recovery(#[from] crossdex_session::Error),
}

pub(super) fn open(path: &Path) -> Result<(File, Connection), OpenError> {
    let private = |path: &Path| File::options().create(true).append(true).mode(0o600).open(path);
    if !path.exists() {
        private(path)?;
    }
    // Beside the real file, so that a link to it finds the same lock.
    let mut lock_path = path.canonicalize()?.into_os_string();
    lock_path.push(".lock");
    let lock = private(Path::new(&lock_path))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::InUse,
        TryLockError::Error(error) => error.into(),
    })?;
    let version = known_version(path)?;
    let mut connection = Connection::open(path)?;
    // A commit survives the death of the host. A power cut may take the last ones, but never damages the file.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;")?;
    for (migration, reached) in MIGRATIONS.iter().zip(1..).skip(version) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", reached)?;
        transaction.commit()?;
    }
    Ok((lock, connection))
}

/// Read-only, so that a file which we must refuse stays as it is.
fn known_version(path: &Path) -> Result<usize, OpenError> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let query = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id";
    match connection.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
        (version, _, _) if version > MIGRATIONS.len() => Err(OpenError::Newer(version)),
        (version, APPLICATION_ID, _) | (version @ 0, 0, 0) => Ok(version),
        _ => Err(OpenError::Foreign),
    }
}
