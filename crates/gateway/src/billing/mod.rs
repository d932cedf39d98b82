//! What one call to a provider costs: the tier that it is on, its bill, and estimates for a reply that broke off.

mod tier;

use std::time::{Duration, Instant};

use crossdex_translate::{Body, Usage, Wire};

use crate::catalog::price::{Charge, Price, Service};
use crate::meter::Bill;
use crate::precedents::Precedents;
use crate::routing::Route;

/// How soon a reply's bill so far is handed in, and how often once it has lasted.
const FIRST_NOTED_AFTER: Duration = Duration::from_millis(500);
const NOTED_EVERY: Duration = Duration::from_secs(2);

/// The account of one call, from the moment that it is sent.
pub(crate) struct Tab {
    route: Route,
    /// The model's name in the accounts.
    pub model: String,
    thread: Option<String>,
    wire: Wire,
    price: Option<Price>,
    /// What the request asked for. A reply's own word wins over it.
    asked: Service,
    /// The request leaves the tier to the provider, which may choose the account's own.
    leaves_the_tier_open: bool,
    began: Instant,
    noted: Instant,
}

impl Tab {
    /// `body` is the request as it goes to the provider.
    pub fn open(
        route: &Route,
        model: String,
        thread: Option<String>,
        wire: Wire,
        body: &Body,
    ) -> Self {
        let price = route.backend.model(&route.id).facts.price;
        let (mut asked, leaves_the_tier_open) = match &price {
            Some(price) if !price.is_free() => tier::asked_in(wire, body),
            _ => (Service::default(), true),
        };
        asked.is_regional |= route.backend.provider().is_regional();
        let now = Instant::now();
        Self {
            route: route.clone(),
            model,
            thread,
            wire,
            price,
            asked,
            leaves_the_tier_open,
            began: now,
            noted: now,
        }
    }

    /// The tier that this call is to be on, if the model's price has no rate for it.
    pub fn unrated_tier(&self, precedents: &Precedents) -> Option<String> {
        let price = self.price.as_ref()?;
        if self.leaves_the_tier_open {
            return precedents.unrated_tier(&self.model);
        }
        (!price.has_tier(&self.asked.tier)).then(|| self.asked.tier.clone())
    }

    /// True now and then, when the bill so far is to be handed in again.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let pause = (self.noted - self.began).clamp(FIRST_NOTED_AFTER, NOTED_EVERY);
        let is_due = now.saturating_duration_since(self.noted) >= pause;
        if is_due {
            self.noted = now;
        }
        is_due
    }

    /// For a reply that has not come to its end. `has_counts`: the provider has counted the prompt.
    pub fn bill_so_far(&self, mut usage: Usage, has_counts: bool, precedents: &Precedents) -> Bill {
        if !has_counts {
            let cached = precedents.cached_prompt(&self.model, self.thread.as_deref());
            usage.cached = cached.min(usage.input);
        }
        let at_its_pace = precedents.output_in(&self.model, self.began.elapsed());
        let hidden = at_its_pace.saturating_sub(usage.output);
        if hidden > 0 && !usage.is_final {
            usage.output += hidden;
            usage.reasoning = usage.reasoning.saturating_add(hidden);
            usage.is_estimated = true;
        }
        self.bill(usage, precedents)
    }

    /// For a reply that has ended. Later calls learn from it.
    pub fn last_bill(&self, usage: Usage, precedents: &Precedents) -> Bill {
        let bill = self.bill(usage, precedents);
        if !usage.is_estimated {
            precedents.note(
                &self.model,
                self.thread.as_deref(),
                &usage,
                self.began.elapsed(),
            );
        }
        bill
    }

    fn service_of(&self, usage: &Usage) -> Service {
        Service {
            tier: match usage.terms.tier.as_str() {
                "" => self.asked.tier.clone(),
                stated => tier::named(self.wire, stated),
            },
            is_regional: self.asked.is_regional || usage.terms.is_regional,
        }
    }

    /// What the provider billed wins over any price.
    fn bill(&self, mut usage: Usage, precedents: &Precedents) -> Bill {
        let service = &self.service_of(&usage);
        let charge = match usage.billed {
            Some(dollars) => Some(Charge {
                dollars,
                is_estimated: false,
            }),
            None => self.charge(&usage, service),
        };
        // A tier that nobody asked for is the account's own, so the next reply will be on it too.
        if self.price.is_some()
            && self.leaves_the_tier_open
            && !usage.terms.tier.as_str().is_empty()
        {
            precedents
                .note_unrated_tier(&self.model, charge.is_none().then(|| service.tier.clone()));
        }
        // A provider that does not confirm a tier may have used another.
        let is_unconfirmed = usage.billed.is_none()
            && !service.tier.is_empty()
            && usage.terms.tier.as_str().is_empty();
        usage.is_estimated |= charge.is_some_and(|charge| charge.is_estimated || is_unconfirmed);
        let of_second = usage.terms.second_model.map(|second| second.aside);
        for aside in [usage.terms.aside].into_iter().chain(of_second) {
            let aside = aside.usage();
            usage.input = usage.input.saturating_add(aside.input);
            usage.cached = usage.cached.saturating_add(aside.cached);
            usage.output = usage.output.saturating_add(aside.output);
        }
        Bill {
            model: self.model.clone(),
            usage,
            cost: charge.map(|charge| charge.dollars),
        }
    }

    fn charge(&self, usage: &Usage, service: &Service) -> Option<Charge> {
        let (own, terms) = (self.price.as_ref()?, &usage.terms);
        let mut parts = vec![(own.clone(), *usage)];
        let mut total = Charge {
            dollars: 0.0,
            is_estimated: terms.has_other_work && !own.is_free(),
        };
        if terms.aside != Default::default() {
            parts.push((own.clone(), terms.aside.usage()));
        }
        if let Some(second) = terms.second_model {
            let price = self.route.backend.model(second.id.as_str()).facts.price;
            total.is_estimated |= price.is_none();
            let price = price.unwrap_or_else(|| own.clone());
            if second.has_answered {
                parts[0].0 = price.clone();
            }
            // An adviser works at the standard speed, whatever the model that asks it.
            let standard = Service {
                tier: String::new(),
                ..service.clone()
            };
            total.add(price.charge(&second.aside.usage(), &standard)?);
        }
        for (price, usage) in parts {
            total.add(price.charge(&usage, service)?);
        }
        Some(total)
    }
}
