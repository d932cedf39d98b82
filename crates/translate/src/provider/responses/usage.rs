//! What a Responses reply says that it used.

use serde_json::Value;

use crate::conversation::Usage;
use crate::conversation::usage::is_paid_search;

/// What the events so far say of a reply's usage.
#[derive(Default)]
pub(super) struct Tally {
    counted: Option<Usage>,
    /// Seen one by one, as a reply may break off, or end with no list of its output.
    searches: u32,
    has_stated_searches: bool,
}

impl Tally {
    /// Takes any event but a delta, or a whole response.
    pub fn event(&mut self, event: &Value) {
        if event["type"] == "response.output_item.done" && is_paid_search(&event["item"]) {
            self.searches = self.searches.saturating_add(1);
        }
        let response = event.get("response").unwrap_or(event);
        if let Some(usage) = Usage::of_response(response) {
            self.has_stated_searches = usage.terms.searches > 0
                || response["tool_usage"]["web_search"].is_object() && usage.output > 0;
            self.counted = Some(usage);
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        if self.searches == 0 || self.has_stated_searches {
            return self.counted;
        }
        let mut usage = self.counted.unwrap_or_default();
        usage.terms.searches = self.searches;
        Some(usage)
    }
}
