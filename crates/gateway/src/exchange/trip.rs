//! What all calls of one exchange share.

use std::sync::{Arc, PoisonError};

use crossdex_translate::Failure;
use crossdex_translate::{Body, Help, Quirk, Target, Wire};
use serde_json::json;

use super::asker::{Asker, ClientKind};
use super::dump::Dump;
use crate::billing::Tab;
use crate::catalog::entries::PROMPT;
use crate::catalog::price::Pricing;
use crate::gateway::Gateway;
use crate::meter::{Bill, Bills, IntendedCall};
use crate::routing::{Route, Routing};

pub(super) struct Trip {
    pub gateway: Arc<Gateway>,
    pub routing: Arc<Routing>,
    pub asker: Asker,
    /// What its usage is recorded under.
    pub thread: Option<String>,
    pub dump: Dump,
    pub bills: Bills,
}

impl Trip {
    /// The model, with what the gateway does for it in this exchange.
    pub fn target(&self, route: &Route) -> Target {
        let mut target = route.backend.target(&route.id);
        let Some(errand) = &self.asker.errand else {
            target.help = Help {
                // Only Codex asks again after a reply that has nothing but a search.
                searches: self.routing.search.is_some()
                    && self.asker.client_kind == ClientKind::Codex,
                descriptions: self.routing.vision.as_ref().map(|_| Default::default()),
                own_prompt: self.asker.login.as_ref().map(|_| PROMPT),
            };
            return target;
        };
        // A description that was made without the image would be kept for good.
        for quirk in [Quirk::NoImages, Quirk::SkipImages, Quirk::NoImageUrls] {
            target.quirks = target.quirks.without(quirk);
        }
        if errand.stream.is_some() {
            let (member, value) = match target.wire {
                Wire::Responses => ("tools", json!([{ "type": "web_search" }])),
                Wire::Anthropic => (
                    "tools",
                    json!([{ "type": "web_search_20250305", "name": "web_search", "max_uses": 2 }]),
                ),
                Wire::Gemini => ("tools", json!([{ "googleSearch": {} }])),
                Wire::Chat if target.quirks.has(Quirk::NestedEffort) => {
                    ("tools", json!([{ "type": "openrouter:web_search" }]))
                }
                Wire::Chat => ("web_search_options", json!({})),
            };
            target.extra_body.entry(member).or_insert(value);
        }
        target
    }

    /// Asks the accounts before each model is tried.
    pub async fn check_admitted(
        &self,
        route: &Route,
        (repeats, failed_patch): (usize, Option<(usize, String)>),
    ) -> Result<(), Failure> {
        let Some(recorder) = self.gateway.recorder() else {
            return Ok(());
        };
        let call = IntendedCall {
            origin: self.asker.origin.clone(),
            thread: self.thread.clone(),
            model: self.routing.name_of(route),
            pricing: route.pricing(),
            unrated_tier: None,
            repeats,
            failed_patch,
        };
        recorder.admit(call).await
    }

    /// Opens the account of one call. A tier with no rate is an unknown price, which a cost limit refuses.
    pub async fn open_tab(&self, route: &Route, wire: Wire, body: &Body) -> Result<Tab, Failure> {
        let tab = Tab::open(
            route,
            self.routing.name_of(route),
            self.thread.clone(),
            wire,
            body,
        );
        if let Some(tier) = tab.unrated_tier(&self.routing.precedents)
            && let Some(recorder) = self.gateway.recorder()
        {
            let call = IntendedCall {
                origin: self.asker.origin.clone(),
                thread: self.thread.clone(),
                model: tab.model.clone(),
                pricing: Pricing::Unknown,
                unrated_tier: Some(tier),
                repeats: 0,
                failed_patch: None,
            };
            recorder.admit(call).await?;
        }
        Ok(tab)
    }

    /// Hands in what the open call has used so far, in case the process dies before it ends.
    pub fn note_under_way(&self, bill: Bill) {
        if let Some(recorder) = self.gateway.recorder() {
            recorder.note_under_way(self.bills.under_way(
                bill,
                self.asker.origin.clone(),
                self.thread.clone(),
            ));
        }
    }

    /// Takes note of a piece of the provider's reply.
    pub fn hear(&self, bytes: &[u8]) {
        self.dump.extend("provider_reply", bytes);
        if let Some(stream) = self
            .asker
            .errand
            .as_ref()
            .and_then(|errand| errand.stream.as_ref())
        {
            stream
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend_from_slice(bytes);
        }
    }

    /// Whose allowance the request uses, if the provider has several users.
    pub fn account(&self) -> &str {
        self.asker
            .login
            .as_ref()
            .map_or("", |login| login.account())
    }

    pub fn redact(&self, text: &str) -> String {
        let text = self.routing.redact(text);
        match &self.asker.login {
            Some(login) => login.redact(&text),
            None => text,
        }
    }
}
