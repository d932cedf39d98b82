//! The members of a request that its provider does not get as the client wrote them.

use std::sync::{Arc, Mutex, PoisonError};

use crossdex_translate::Notices;

/// Proxies refuse a response whose headers pass 4 KB.
const LONGEST_LIST: usize = 2000;

/// The list for the latest try. Each try replaces it.
#[derive(Clone, Default)]
pub(super) struct Changes {
    list: Arc<Mutex<String>>,
    /// The request held one of crossdex's own secrets.
    is_masked: bool,
}

impl Changes {
    pub fn new(is_masked: bool) -> Self {
        Self {
            is_masked,
            ..Self::default()
        }
    }

    pub fn set(&self, notices: &Notices) {
        let mut list = String::from(if self.is_masked { "[secret]" } else { "" });
        for path in notices.changed() {
            if !list.is_empty() {
                list += ", ";
            }
            if list.len() + path.len() > LONGEST_LIST {
                list += "...";
                break;
            }
            list += path;
        }
        *self.list.lock().unwrap_or_else(PoisonError::into_inner) = list;
    }

    /// Their paths with commas between, if there are any. It is fit for a header.
    pub fn list(&self) -> Option<String> {
        let list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        (!list.is_empty()).then(|| list.clone())
    }
}
