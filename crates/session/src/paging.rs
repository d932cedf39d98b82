//! Which page of a list a client wants.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const USUAL_SIZE: u64 = 50;
const LARGEST_SIZE: u64 = 200;

/// The members that DigitalOcean's lists take. Our token is the rising number of a page's last entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageWish {
    pub page_size: Option<u64>,
    pub page_token: Option<String>,
}

impl PageWish {
    /// How many entries the page may have.
    pub fn size(&self) -> u64 {
        let asked = self.page_size.filter(|size| *size > 0);
        asked.unwrap_or(USUAL_SIZE).min(LARGEST_SIZE)
    }

    /// Its entries have numbers below this one.
    pub fn before(&self) -> Result<u64> {
        match self.page_token.as_deref() {
            None | Some("") => Ok(u64::MAX),
            Some(token) => token.parse().map_err(|_| {
                Error::Invalid("page_token is not one that this host gave out".to_owned())
            }),
        }
    }

    /// Cuts entries, the newest first, down to the page. It gives the next page's token, which is empty after the last.
    pub fn cut<T>(&self, entries: &mut Vec<T>, number: impl Fn(&T) -> u64) -> String {
        let has_more = entries.len() as u64 > self.size();
        entries.truncate(self.size() as usize);
        let last = entries.last().filter(|_| has_more);
        last.map(|last| number(last).to_string())
            .unwrap_or_default()
    }
}
