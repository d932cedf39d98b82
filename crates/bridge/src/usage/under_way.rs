//! The requests that are under way. One that lasts gets a row early, so that a kill does not forget it.

use std::collections::HashMap;
use std::time::Duration;

use crossdex_gateway::Record;
use uuid::Uuid;

/// A request that ends sooner is written only once.
const WRITTEN_AFTER: Duration = Duration::from_millis(250);

/// By the serial numbers of their records.
#[derive(Default)]
pub(super) struct UnderWay(HashMap<u64, Entry>);

#[derive(Default)]
struct Entry {
    /// Its row's id, once it has a row.
    row: Option<Uuid>,
    unwritten: Option<Record>,
}

impl UnderWay {
    /// Whether no request is under way.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes what a request has used so far.
    pub fn note(&mut self, record: Record) {
        let entry = self.0.entry(record.serial).or_default();
        entry.unwritten = Some(record);
    }

    /// The id under which the request's last row is to be written.
    pub fn end(&mut self, serial: u64) -> Uuid {
        let row = self.0.remove(&serial).and_then(|entry| entry.row);
        row.unwrap_or_else(Uuid::new_v4)
    }

    /// Up to `most` records that are to be written now, each with its row's id.
    pub fn take_due(&mut self, most: usize) -> Vec<(Uuid, Record)> {
        // After a step of the clock, a record is due at once.
        let is_due =
            |record: &mut Record| !record.at.elapsed().is_ok_and(|age| age < WRITTEN_AFTER);
        let due = self.0.values_mut().filter_map(|entry| {
            let record = entry.unwritten.take_if(is_due)?;
            Some((*entry.row.get_or_insert_with(Uuid::new_v4), record))
        });
        due.take(most).collect()
    }
}
