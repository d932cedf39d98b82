//! The cost limits that apply to one call. Nothing here reads the store.

use crossdex_session::{HostLimits, Limit, LimitKind, LimitReached, Limits, SessionId};
use crossdex_store::Spender;

use crate::sessions::supervisor::RunLimits;

/// A call that the gateway is about to make to a provider.
pub struct Call {
    pub session: Option<SessionId>,
    /// The conversation that its cost counts for.
    pub thread: Option<String>,
    pub token: Option<TokenLimit>,
    pub model: String,
    pub price: Price,
    /// How often the agent's own history ends in one call with one result.
    pub repeats: usize,
}

/// What is known of a call's price.
#[derive(PartialEq)]
pub enum Price {
    Free,
    Known,
    Unknown,
    /// The model has a price, but none on this service tier.
    UnknownOnTier(String),
}

/// A named token's limit for a day, in US dollars.
pub struct TokenLimit {
    pub name: String,
    pub daily_cost: f64,
}

/// One sum that must stay under a limit.
pub(super) struct Ceiling {
    pub spender: Spender,
    pub most: f64,
    kind: LimitKind,
}

/// All that limits one call.
pub(super) struct Allowance<'a> {
    pub host: HostLimits,
    /// `None` outside a session.
    pub run: Option<&'a RunLimits>,
    pub call: &'a Call,
}

impl Allowance<'_> {
    fn own_limits(&self) -> Limits {
        self.run.map(|run| run.own).unwrap_or_default()
    }

    /// Refuses a call whose cost could not be counted, if a limit needs that.
    pub fn check_price(&self) -> Result<(), String> {
        let model = &self.call.model;
        if self.call.token.is_none() && !self.host.need_prices(self.own_limits()) {
            return Ok(());
        }
        let (subject, wanted) = match &self.call.price {
            Price::Free | Price::Known => return Ok(()),
            Price::Unknown => (model.clone(), "a `price`".to_owned()),
            Price::UnknownOnTier(tier) => (
                format!("{model} on the tier `{tier}`"),
                format!("a `price` with `tiers = {{ {tier} = FACTOR }}`"),
            ),
        };
        let table = if model.starts_with("search/") {
            "search".to_owned()
        } else {
            format!("models.\"{model}\"")
        };
        Err(format!(
            "{subject} has no known price, so a cost limit cannot be kept and nothing was sent; \
             give it {wanted} under [{table}] in the config file"
        ))
    }

    /// The sums that the call counts towards. A call that costs nothing has none.
    pub fn ceilings(&self) -> Vec<Ceiling> {
        let mut ceilings = Vec::new();
        if self.call.price == Price::Free {
            return ceilings;
        }
        let mut add = |kind, spender, most: Option<f64>| {
            ceilings.extend(most.map(|most| Ceiling {
                spender,
                most,
                kind,
            }));
        };
        let by_default = self.run.map(|run| run.by_default).unwrap_or_default();
        let limits = self.host.in_force(by_default, self.own_limits());
        if let Some(thread) = self.call.thread.clone() {
            add(
                LimitKind::SessionCost,
                Spender::Thread(thread.clone()),
                limits.session_cost.and_then(Limit::amount),
            );
            if let Some(began) = self.run.and_then(|run| run.began) {
                add(
                    LimitKind::TurnCost,
                    Spender::Turn { thread, began },
                    limits.turn_cost.and_then(Limit::amount),
                );
            }
        }
        add(
            LimitKind::DailyCost,
            Spender::EveryoneToday,
            self.host.daily_cost,
        );
        if let Some(trigger) = self.run.and_then(|run| run.trigger.as_ref()) {
            add(
                LimitKind::TriggerDailyCost,
                Spender::TriggerToday(trigger.trigger_id),
                trigger.daily_cost.amount(),
            );
        }
        if let Some(token) = &self.call.token {
            add(
                LimitKind::TokenDailyCost,
                Spender::TokenToday(token.name.clone()),
                Some(token.daily_cost),
            );
        }
        ceilings
    }

    /// Words a ceiling that has been reached.
    pub fn reached(&self, &Ceiling { kind, most, .. }: &Ceiling) -> LimitReached {
        match self.run {
            Some(run) => LimitReached::new(kind, most, &run.session),
            None if kind == LimitKind::SessionCost => LimitReached {
                kind,
                message: format!(
                    "Stopped at the cost limit of ${most} for one thread. Raise session_cost under [limits], and resume it."
                ),
            },
            None => LimitReached::new(kind, most, ""),
        }
    }
}

#[cfg(test)]
mod tests {
    use crossdex_session::LimitKind::{DailyCost, SessionCost, TurnCost};
    use crossdex_session::Time;

    use super::*;

    /// The limits that a call is held to, or `None` if it is refused for its price.
    fn held_to(daily_cost: Option<f64>, own: &str, price: Price) -> Option<Vec<LimitKind>> {
        let run = RunLimits {
            session: "work".to_owned(),
            own: serde_json::from_str(own).unwrap(),
            by_default: Limits::default(),
            trigger: None,
            began: Some(Time(1)),
            reached: None,
        };
        let call = Call {
            session: None,
            thread: Some("t".to_owned()),
            token: None,
            model: "lab/m".to_owned(),
            price,
            repeats: 0,
        };
        let allowance = Allowance {
            host: HostLimits {
                daily_cost,
                ..HostLimits::default()
            },
            run: Some(&run),
            call: &call,
        };
        allowance.check_price().ok()?;
        Some(
            allowance
                .ceilings()
                .iter()
                .map(|ceiling| ceiling.kind)
                .collect(),
        )
    }

    #[test]
    fn a_call_is_held_to_each_limit_that_is_set_and_needs_a_price_for_that() {
        let both = r#"{ "session_cost": 2, "turn_cost": 1 }"#;
        let exempt = r#"{ "session_cost": "none" }"#;
        assert_eq!(
            held_to(Some(9.0), both, Price::Known),
            Some(vec![SessionCost, TurnCost, DailyCost])
        );
        assert_eq!(held_to(Some(9.0), both, Price::Free), Some(vec![]));
        assert_eq!(held_to(None, "{}", Price::Unknown), Some(vec![]));
        assert_eq!(held_to(None, both, Price::Unknown), None);
        assert_eq!(
            held_to(Some(9.0), "{}", Price::UnknownOnTier("scale".to_owned())),
            None
        );
        assert_eq!(
            held_to(Some(9.0), exempt, Price::Unknown),
            Some(vec![DailyCost])
        );
    }
}
