//! What a session may spend: money in all, and time and steps in one turn.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hint::hint;
use crate::{Error, Result, RunCounts};

const DEFAULT_REPEATS: Limit = Limit(10.0);
const DOLLARS_OF_A_JOB: Limit = Limit(10.0);
const SECONDS_OF_A_JOB: Limit = Limit(2.0 * 3600.0);

/// A number of zero or more, or `"none"`, which lifts a limit that would otherwise apply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Limit(f64);

impl Limit {
    pub const NONE: Self = Self(f64::INFINITY);

    /// A limit of this many.
    pub const fn of(amount: u32) -> Self {
        Self(amount as f64)
    }

    /// The number, unless the limit is lifted.
    pub fn amount(self) -> Option<f64> {
        Some(self.0).filter(|amount| amount.is_finite())
    }

    /// Reads a sum such as `2.50`, `$2.50` or `none`.
    pub fn parse_dollars(text: &str) -> std::result::Result<Self, &'static str> {
        let amount = text.trim().trim_start_matches('$').parse().ok();
        Self::unless_none(text, amount).ok_or("give US dollars, as in 2.50, or `none`")
    }

    /// Reads a time such as `30m`, or `none`.
    pub fn parse_time(text: &str) -> std::result::Result<Self, &'static str> {
        let time = humantime::parse_duration(&text.trim().to_lowercase()).ok();
        Self::unless_none(text, time.map(|time| time.as_secs_f64()))
            .ok_or("give a time with its unit, as in 30m or 2h, or `none`")
    }

    /// Reads a whole number, or `none`.
    pub fn parse_count(text: &str) -> std::result::Result<Self, &'static str> {
        let count = text.trim().parse::<u32>().ok();
        Self::unless_none(text, count.map(f64::from)).ok_or("give a whole number, or `none`")
    }

    fn unless_none(text: &str, amount: Option<f64>) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Some(Self::NONE);
        }
        amount
            .filter(|amount| amount.is_finite() && *amount >= 0.0)
            .map(Self)
    }
}

impl TryFrom<Value> for Limit {
    type Error = &'static str;

    fn try_from(value: Value) -> std::result::Result<Self, Self::Error> {
        Self::unless_none(value.as_str().unwrap_or_default(), value.as_f64())
            .ok_or("a limit is a number of zero or more, or \"none\"")
    }
}

impl From<Limit> for Value {
    fn from(limit: Limit) -> Self {
        limit.amount().map_or("none".into(), Self::from)
    }
}

/// Costs are in US dollars. What a session leaves unset is as the host has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub session_cost: Option<Limit>,
    pub turn_cost: Option<Limit>,
    pub turn_seconds: Option<Limit>,
    pub turn_steps: Option<Limit>,
    /// How often one call may fail in one way, in a row. Zero switches it off.
    pub repeats: Option<Limit>,
}

/// `[limits]` in the config file.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostLimits {
    pub of_sessions: Limits,
    pub daily_cost: Option<f64>,
    /// How many jobs are at work at once, if not the usual number.
    pub jobs: Option<Limit>,
}

impl HostLimits {
    /// The limits that hold for a session with these defaults, and these of its own.
    pub fn in_force(&self, by_default: Limits, own: Limits) -> Limits {
        by_default.overlaid(self.of_sessions).overlaid(own)
    }

    /// Whether a session with these limits may use only what can be priced. No default asks that.
    pub fn need_prices(&self, own: Limits) -> bool {
        let all = self.of_sessions.overlaid(own);
        let is_exempt = own.session_cost == Some(Limit::NONE);
        let costs = [all.session_cost, all.turn_cost];
        costs
            .into_iter()
            .flatten()
            .any(|limit| limit != Limit::NONE)
            || (self.daily_cost.is_some() && !is_exempt)
    }
}

impl Limits {
    /// Those that hold where none is set. Work that is left alone has more.
    pub fn by_default(is_left_alone: bool, has_price: bool) -> Self {
        Self {
            session_cost: (is_left_alone && has_price).then_some(DOLLARS_OF_A_JOB),
            turn_seconds: is_left_alone.then_some(SECONDS_OF_A_JOB),
            repeats: Some(DEFAULT_REPEATS),
            ..Self::default()
        }
    }

    /// Whether none is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These limits, with those that `top` sets in their place.
    #[must_use]
    pub fn overlaid(self, top: Self) -> Self {
        Self {
            session_cost: top.session_cost.or(self.session_cost),
            turn_cost: top.turn_cost.or(self.turn_cost),
            turn_seconds: top.turn_seconds.or(self.turn_seconds),
            turn_steps: top.turn_steps.or(self.turn_steps),
            repeats: top.repeats.or(self.repeats),
        }
    }

    /// Refuses limits that no turn could keep.
    pub fn check(&self) -> Result<()> {
        if [self.turn_seconds, self.turn_steps].contains(&Some(Limit(0.0))) {
            return Err(Error::Invalid(
                "no turn could run in no time or no steps; give more, or `none`".to_owned(),
            ));
        }
        Ok(())
    }

    /// The limit that the turn under way has reached, if any. Cost is the gateway's to judge.
    pub fn reached_by(
        &self,
        counts: &RunCounts,
        worked: Duration,
        session: &str,
    ) -> Option<LimitReached> {
        let reached = |limit: Option<Limit>, used: f64| {
            limit?.amount().filter(|most| *most > 0.0 && used >= *most)
        };
        if let Some(most) = reached(self.repeats, counts.same_failures.into()) {
            return Some(LimitReached::new(LimitKind::Repeats, most, session));
        }
        if let Some(most) = reached(self.turn_steps, counts.steps().into()) {
            return Some(LimitReached::new(LimitKind::TurnSteps, most, session));
        }
        reached(self.turn_seconds, worked.as_secs_f64())
            .map(|most| LimitReached::new(LimitKind::TurnTime, most, session))
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = |limit: Option<Limit>| limit?.amount();
        let words = [
            amount(self.session_cost).map(|most| format!("${most} in all")),
            amount(self.turn_cost).map(|most| format!("${most} a turn")),
            amount(self.turn_seconds).map(|most| format!("{} a turn", time(most))),
            amount(self.turn_steps).map(|most| format!("{} a turn", steps(most))),
            amount(self.repeats)
                .filter(|most| *most > 0.0)
                .map(|most| format!("{most} like failures in a row")),
        ];
        let words: Vec<_> = words.into_iter().flatten().collect();
        formatter.write_str(&if words.is_empty() {
            "none".to_owned()
        } else {
            words.join(", ")
        })
    }
}

fn steps(count: f64) -> String {
    format!("{count} step{}", if count == 1.0 { "" } else { "s" })
}

fn time(seconds: f64) -> impl fmt::Display {
    humantime::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// Which limit it is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    SessionCost,
    TurnCost,
    DailyCost,
    TokenDailyCost,
    TriggerDailyCost,
    Lifetime,
    GoalBudget,
    TurnTime,
    TurnSteps,
    Repeats,
}

/// Why a turn was ended, and how to go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitReached {
    pub kind: LimitKind,
    pub message: String,
}

impl LimitReached {
    /// Words the limit for the user of the session with this name.
    pub fn new(kind: LimitKind, most: f64, session: &str) -> Self {
        let raise = |flag| {
            hint(format!(
                "raise it with `crossdex sessions limit {session} {flag}`, then send a message"
            ))
        };
        let message = match kind {
            LimitKind::SessionCost => format!(
                "the session's cost limit of ${most}{}",
                raise("--max-cost USD")
            ),
            LimitKind::TurnCost => {
                format!("the cost limit of ${most} for one turn. Send a message to go on")
            }
            LimitKind::DailyCost => format!(
                "the daily cost limit of ${most}. Raise daily_cost under [limits], or wait for midnight UTC"
            ),
            LimitKind::TokenDailyCost => {
                format!("this token's daily cost limit of ${most}. It starts again at midnight UTC")
            }
            LimitKind::TriggerDailyCost => format!(
                "its trigger's daily cost limit of ${most}. That starts again at midnight UTC, and a message of your own goes on now"
            ),
            LimitKind::Lifetime => {
                "the session's max_lifetime. Its history and files can still be read".to_owned()
            }
            LimitKind::GoalBudget => format!("the goal's budget of {most} tokens"),
            LimitKind::TurnTime => format!(
                "the time limit of {} for one turn{}",
                time(most),
                raise("--max-time TIME")
            ),
            LimitKind::TurnSteps => format!(
                "the limit of {} for one turn{}",
                steps(most),
                raise("--max-steps N")
            ),
            LimitKind::Repeats => format!(
                "the limit on repeats: the same call failed in the same way {most} times in a row. Send a message to go on"
            ),
        };
        Self {
            kind,
            message: format!("Stopped at {message}."),
        }
    }
}

impl LimitKind {
    /// Its name for a person to read.
    pub fn words(self) -> &'static str {
        match self {
            Self::SessionCost | Self::TurnCost => "cost limit",
            Self::DailyCost | Self::TokenDailyCost | Self::TriggerDailyCost => "daily cost limit",
            Self::Lifetime => "lifetime limit",
            Self::GoalBudget => "token limit",
            Self::TurnTime => "time limit",
            Self::TurnSteps => "step limit",
            Self::Repeats => "repeat limit",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limits(json: &str) -> Limits {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn a_sessions_own_limit_replaces_the_hosts_and_none_lifts_it() {
        let host = HostLimits {
            of_sessions: limits(r#"{ "session_cost": 5, "turn_steps": 9 }"#),
            daily_cost: Some(20.0),
            jobs: None,
        };
        let exempt = limits(r#"{ "session_cost": "none", "turn_seconds": 90 }"#);
        assert_eq!(
            host.in_force(Limits::by_default(true, true), exempt)
                .to_string(),
            "1m 30s a turn, 9 steps a turn, 10 like failures in a row"
        );
        assert!(host.need_prices(Limits::default()));
        assert!(!host.need_prices(exempt));
        assert!(!HostLimits::default().need_prices(Limits::default()));
    }

    #[test]
    fn a_turn_ends_at_its_time_and_is_told_how_to_go_on() {
        let limits = limits(r#"{ "turn_seconds": 60, "repeats": 0 }"#);
        let after = |seconds| {
            limits.reached_by(
                &RunCounts::default(),
                Duration::from_secs(seconds),
                "NAME-1",
            )
        };
        assert_eq!(after(59), None);
        let reached = after(60).unwrap();
        assert_eq!(reached.kind, LimitKind::TurnTime);
        assert!(reached.message.contains("sessions limit NAME-1 --max-time"));
    }

    #[test]
    fn amounts_are_read_as_people_type_them() {
        assert_eq!(Limit::parse_dollars(" $2.50 "), Ok(Limit(2.5)));
        assert_eq!(Limit::parse_time("2H"), Ok(Limit(7200.0)));
        assert_eq!(Limit::parse_count("None"), Ok(Limit::NONE));
        for wrong in ["-1", "NaN", "inf", "", "2,50"] {
            assert!(Limit::parse_dollars(wrong).is_err(), "{wrong}");
        }
    }
}
