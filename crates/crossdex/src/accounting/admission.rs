//! Whether a call to a provider is within the limits. The sums come from the store, so they hold
//! across restarts, runs and nodes.

use crossdex_gateway::{Class, Failure, IntendedCall, Pricing};
use crossdex_host::Standing;
use crossdex_session::{Error, HostLimits, Limit, LimitKind, LimitReached, Limits};
use crossdex_store::Spender;

/// One sum that must stay under a limit.
pub(super) struct Ceiling {
    pub spender: Spender,
    pub most: f64,
    pub kind: LimitKind,
}

/// All that limits one call.
pub(super) struct Allowance {
    pub host: HostLimits,
    pub session: Option<Standing>,
    /// A named token, and its limit for a day.
    pub token: Option<(String, f64)>,
}

impl Allowance {
    fn own_limits(&self) -> Limits {
        self.session
            .as_ref()
            .map(|session| session.own_limits)
            .unwrap_or_default()
    }

    pub fn check_price(&self, call: &IntendedCall) -> Result<(), Failure> {
        if call.pricing != Pricing::Unknown
            || (self.token.is_none() && !self.host.need_prices(self.own_limits()))
        {
            return Ok(());
        }
        let table = if call.model.starts_with("search/") {
            "search".to_owned()
        } else {
            format!("models.\"{}\"", call.model)
        };
        let (subject, wanted) = match &call.unrated_tier {
            Some(tier) => (
                format!("{} on the tier `{tier}`", call.model),
                format!("a `price` with `tiers = {{ {tier} = FACTOR }}`"),
            ),
            None => (call.model.clone(), "a `price`".to_owned()),
        };
        Err(refusal(format!(
            "{subject} has no known price, so a cost limit cannot be kept and nothing was sent; \
             give it {wanted} under [{table}] in the config file"
        )))
    }

    /// None for a call that costs nothing.
    pub fn ceilings(&self, call: &IntendedCall) -> Vec<Ceiling> {
        if call.pricing == Pricing::Free {
            return Vec::new();
        }
        let limits = self.host.in_force(self.own_limits());
        let ceiling = |kind, spender: Option<Spender>, most: Option<f64>| {
            Some(Ceiling {
                spender: spender?,
                most: most?,
                kind,
            })
        };
        let run_began = self.session.as_ref().and_then(|session| session.run_began);
        let turn = call.thread.clone().zip(run_began);
        let (token, tokens_limit) = self.token.clone().unzip();
        let all = [
            ceiling(
                LimitKind::SessionCost,
                call.thread.clone().map(Spender::Thread),
                limits.session_cost.and_then(Limit::amount),
            ),
            ceiling(
                LimitKind::TurnCost,
                turn.map(|(thread, began)| Spender::Turn { thread, began }),
                limits.turn_cost.and_then(Limit::amount),
            ),
            ceiling(
                LimitKind::DailyCost,
                Some(Spender::EveryoneToday),
                self.host.daily_cost,
            ),
            ceiling(
                LimitKind::TokenDailyCost,
                token.map(Spender::TokenToday),
                tokens_limit,
            ),
        ];
        all.into_iter().flatten().collect()
    }

    pub fn reached(&self, Ceiling { kind, most, .. }: Ceiling) -> LimitReached {
        if kind == LimitKind::SessionCost && self.session.is_none() {
            let message = format!(
                "Stopped at the cost limit of ${most} for one thread. Raise session_cost under [limits], and resume it."
            );
            return LimitReached { kind, message };
        }
        LimitReached::new(kind, most)
    }
}

pub(super) fn refusal(message: String) -> Failure {
    let mut failure = Failure::new(Class::OutOfMoney, message);
    failure.is_final = true;
    failure
}

pub(super) fn in_doubt(error: Error) -> Failure {
    Failure::new(
        Class::Overload,
        format!("the limits cannot be checked just now, so nothing was sent: {error}"),
    )
}
