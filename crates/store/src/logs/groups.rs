//! The groups of the list of sessions, by a column that each commit keeps in step with the record.

use std::collections::BTreeMap;

use crossdex_session::{Group, Result, SessionRecord};

use super::Logs;
use super::row_state::RowState::Listed;
use crate::sql::{Mode, Row, Sql, cells};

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

    /// Gives a group to each session that an earlier store has written.
    pub(crate) async fn fill_in_groups(&self) -> Result<()> {
        let select = "SELECT number FROM sessions WHERE list_group IS NULL LIMIT 200";
        loop {
            let numbers = self
                .0
                .rows(Mode::Read, select, cells![], Row::number)
                .await?;
            if numbers.is_empty() {
                return Ok(());
            }
            let fill_in = |sql: Sql| async move {
                for number in numbers {
                    let row = sql
                        .row(
                            "SELECT record FROM sessions WHERE number = $1",
                            cells![number],
                        )
                        .await?;
                    let record = row.and_then(|mut row| row.record::<SessionRecord>().ok());
                    let group = record.map_or(Group::Stuck, |record| record.group());
                    let update = "UPDATE sessions SET list_group = $2 WHERE number = $1 AND list_group IS NULL";
                    sql.execute(update, cells![number, group as u64]).await?;
                }
                Ok(())
            };
            self.0.write(fill_in).await?;
        }
    }
}
