//! The end of a reply: first the web searches, which the gateway runs, and then the calls for the client.

use std::collections::VecDeque;

use serde_json::Value;

use super::calls;
use crate::conversation::delta::WireCall;
use crate::conversation::envelope::{Envelope, Search};
use crate::conversation::{
    Finish, Notices, Plan, ReplyEvent, ReplyWriter, SearchOutcome, ToolKind, Usage,
};

const LONGEST_QUERY: usize = 400;

pub(crate) struct HeldEnding {
    /// Those that are still to be run: each call's id and query.
    searches: VecDeque<(String, String)>,
    calls: Vec<WireCall>,
    usage: Option<Usage>,
    finish: Finish,
    has_searched: bool,
}

impl HeldEnding {
    pub(super) fn new(
        calls: Vec<WireCall>,
        usage: Option<Usage>,
        finish: Finish,
        plan: &Plan,
    ) -> Self {
        let is_a_search = |call: &WireCall| {
            plan.tools
                .resolve(&call.name)
                .is_some_and(|(_, function)| function.kind == ToolKind::WebSearch)
        };
        let (searches, calls): (Vec<_>, Vec<_>) = calls.into_iter().partition(is_a_search);
        let searches = searches
            .iter()
            .map(|call| (call.id.clone(), query_of(call, plan)));
        Self {
            searches: searches.collect(),
            calls,
            usage,
            finish,
            has_searched: false,
        }
    }

    /// It is empty if the model gave none.
    pub fn next_query(&self) -> Option<&str> {
        self.searches.front().map(|(_, query)| query.as_str())
    }

    pub fn answer(&mut self, outcome: SearchOutcome, plan: &Plan, out: &mut impl ReplyWriter) {
        let Some((call_id, query)) = self.searches.pop_front() else {
            return;
        };
        out.write(ReplyEvent::SearchEnded {
            query: &query,
            has_failed: outcome.has_failed,
        });
        let ends_step = self.searches.is_empty() && self.calls.is_empty();
        let search = Some(Search {
            call_id,
            query,
            result: outcome.words,
            ends_step,
        });
        out.write(ReplyEvent::State {
            envelope: Envelope {
                search,
                ..Envelope::new(plan.issuer.clone())
            }
            .seal(),
        });
        self.has_searched = true;
    }

    pub(super) fn finish(self, plan: &Plan, notices: &mut Notices, out: &mut impl ReplyWriter) {
        for call in &self.calls {
            out.write(ReplyEvent::Call(calls::raise(call, &plan.tools, notices)));
        }
        out.write(ReplyEvent::Finished {
            usage: self.usage,
            finish: self.finish,
            goes_on: self.has_searched,
        });
    }
}

fn query_of(call: &WireCall, plan: &Plan) -> String {
    let repaired = calls::raise(call, &plan.tools, &mut Notices::default()).input;
    let arguments: Value = serde_json::from_str(&repaired).unwrap_or_default();
    let query = arguments["query"]
        .as_str()
        .unwrap_or_default()
        .replace(char::is_control, " ");
    format!("{:.LONGEST_QUERY$}", query.trim())
}
