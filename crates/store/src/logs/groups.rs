//! The groups of the list of sessions, by a column that each commit keeps in step with the record.

use std::collections::BTreeMap;

use crossdex_session::{Group, Result};

use super::Logs;
use super::row_state::RowState::Listed;
use crate::sql::{Mode, Row, cells};

impl Logs {
    /// How many sessions each group has, if it has any.
    pub async fn count_groups(&self) -> Result<BTreeMap<Group, u64>> {
        let select = "SELECT list_group, count(*) FROM sessions WHERE tentative = $1 AND list_group IS NOT NULL GROUP BY list_group";
        let read = |row: &mut Row| Ok((row.number()?, row.number()?));
        let counts = self
            .0
            .rows(Mode::Read, select, cells![Listed as u64], read)
            .await?;
        let named = |(number, count)| Some((*Group::ALL.get(number as usize)?, count));
        Ok(counts.into_iter().filter_map(named).collect())
    }
}
