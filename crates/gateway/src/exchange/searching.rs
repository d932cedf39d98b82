//! The web searches of one reply, one after the other.

use std::sync::Arc;

use crossdex_translate::{Plan, Reply, Request, SearchOutcome};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::trip::Trip;

pub(super) struct Searches {
    domains: Arc<[String]>,
    /// In this turn so far.
    count: usize,
    pub under_way: Option<BoxFuture<'static, SearchOutcome>>,
}

impl Searches {
    pub fn of(request: &Request<'_>) -> Self {
        let domains = request.search_domains.clone().unwrap_or_default();
        Self {
            domains: domains.into(),
            count: request.searches_in_turn(),
            under_way: None,
        }
    }

    /// Starts the next search that the reply waits for, unless one is under way.
    pub fn go_on(&mut self, reply: &mut Reply, plan: &Plan, trip: &Arc<Trip>) {
        while self.under_way.is_none()
            && let Some(query) = reply.next_query().map(str::to_owned)
            && let Some(searcher) = trip.routing.search.clone()
        {
            self.count += 1;
            if let Some(objection) = searcher.objection(&query, self.count - 1) {
                reply.end_search(objection, plan);
                continue;
            }
            reply.begin_search();
            let (domains, trip) = (self.domains.clone(), trip.clone());
            self.under_way =
                Some(async move { searcher.search(&query, &domains, &*trip).await }.boxed());
        }
    }
}
