//! Finding a session's row.

use crossdex_session::{Error, SessionId};

use crate::fault::Done;
use crate::sql::{Sql, cells};

pub(crate) fn missing(id: SessionId) -> Error {
    Error::NotFound(format!("there is no session {id}"))
}

pub(crate) async fn number_of(sql: &Sql, id: SessionId) -> Done<u64> {
    sql.row("SELECT number FROM sessions WHERE id = $1", cells![id])
        .await?
        .ok_or_else(|| missing(id))?
        .number()
}
