//! Whether a call to a provider is within the limits. The sums come from the store, so they hold
//! across restarts, runs and nodes.

use crossdex_gateway::{Class, Failure, IntendedCall, Pricing};
use crossdex_host::Standing;
use crossdex_session::{Error, HostLimits, Limit, LimitKind, LimitReached, Limits, Time};
use crossdex_store::Spender;
use crossdex_store::report::since;

/// One sum that must stay under a limit.
pub(super) struct Ceiling {
    pub spender: Spender,
    pub since: Time,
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
        let advice = format!("give it a `price` under [{table}] in the config file");
        Err(refusal(format!(
            "{} has no known price, so a cost limit cannot be kept and nothing was sent; {advice}",
            call.model
        )))
    }

    /// None for a call that costs nothing.
    pub fn ceilings(&self, call: &IntendedCall) -> Vec<Ceiling> {
        let (limits, today) = (self.host.in_force(self.own_limits()), since(1));
        let of_thread = |kind, limit: Option<Limit>, since| {
            Some(Ceiling {
                spender: Spender::Thread(call.thread.clone()?),
                since,
                most: limit?.amount()?,
                kind,
            })
        };
        let run_began = self.session.as_ref().and_then(|session| session.run_began);
        let all = [
            of_thread(LimitKind::SessionCost, limits.session_cost, Time(0)),
            run_began.and_then(|began| of_thread(LimitKind::TurnCost, limits.turn_cost, began)),
            self.host.daily_cost.map(|most| Ceiling {
                spender: Spender::Everyone,
                since: today,
                most,
                kind: LimitKind::DailyCost,
            }),
            self.token.clone().map(|(name, most)| Ceiling {
                spender: Spender::Token(name),
                since: today,
                most,
                kind: LimitKind::TokenDailyCost,
            }),
        ];
        all.into_iter()
            .flatten()
            .filter(|_| call.pricing != Pricing::Free)
            .collect()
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
