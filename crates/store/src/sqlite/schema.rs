//! Opening the file: one host at a time, and a schema that this release knows.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::fault::OpenError;

/// A file's `user_version` is the number of these that it has been through. Released ones never
/// change.
const MIGRATIONS: [&str; 6] = [
    include_str!("v1.sql"),
    include_str!("v2.sql"),
    include_str!("v3.sql"),
    include_str!("v4.sql"),
    include_str!("v5.sql"),
    include_str!("v6.sql"),
];
/// "CDEX"
const APPLICATION_ID: i32 = 0x4344_4558;

pub(super) fn open(path: &Path, is_host: bool) -> Result<(Option<File>, Connection), OpenError> {
    // One process at a time sets the file up.
    let folder = File::open(path.parent().unwrap_or(path))?;
    folder.lock()?;
    if !path.exists() {
        private(path)?;
    }
    let lock = is_host.then(|| lock_beside(path)).transpose()?;
    let version = match known_version(path, OpenFlags::SQLITE_OPEN_READ_ONLY) {
        // A kill left a journal behind, which only a writer can roll back.
        Err(OpenError::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::ReadOnly) => {
            known_version(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?
        }
        version => version?,
    };
    let mut connection = Connection::open(path)?;
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    // A commit survives the death of the host. A power cut may take the last ones, but never
    // damages the file.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON",
    )?;
    // A deleted session's secrets must not stay behind in free pages.
    connection.execute_batch(
        "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608",
    )?;
    for (migration, reached) in MIGRATIONS.iter().zip(1..).skip(version) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", reached)?;
        transaction.commit()?;
    }
    if is_host {
        // A disk that is too full for this must not keep the host from starting.
        let _ = super::space::shrink(&connection, true);
    }
    Ok((lock, connection))
}

fn private(path: &Path) -> std::io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

/// Beside the real file, so that a link to it finds the same lock.
fn lock_beside(path: &Path) -> Result<File, OpenError> {
    let mut lock_path = path.canonicalize()?.into_os_string();
    lock_path.push(".lock");
    let lock = private(Path::new(&lock_path))?;
    lock.try_lock().map(|()| lock).map_err(|error| match error {
        TryLockError::WouldBlock => OpenError::InUse,
        TryLockError::Error(error) => error.into(),
    })
}

/// Read-only where that can be, so that a file which we must refuse stays as it is.
fn known_version(path: &Path, access: OpenFlags) -> Result<usize, OpenError> {
    let connection = Connection::open_with_flags(path, access)?;
    let query = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id";
    match connection.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
        (version, _, _) if version > MIGRATIONS.len() => Err(OpenError::Newer {
            found: version,
            known: MIGRATIONS.len(),
        }),
        (version, APPLICATION_ID, _) | (version @ 0, 0, 0) => Ok(version),
        _ => Err(OpenError::Foreign),
    }
}
