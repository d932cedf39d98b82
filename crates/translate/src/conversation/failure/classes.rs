//! The class of an error: by its status and codes, then by its shape, and last by known phrases.

use super::Class;
use super::body::Told;
use super::evidence::{Evidence, Patterns};
use super::signs::{
    AUTH, BAD_REQUEST, OUT_OF_MONEY, OVERFLOW, OVERLOAD, RATE_LIMIT, SAFETY_STOP, SAMPLING_FAULT,
    SPENT_CAP, SPENT_PLAN,
};

/// Codex 0.177 stops for these, and has its own words for them.
const STOP_CODES: [&str; 3] = [
    "cyber_policy",
    "bio_policy",
    "misalignment_policy_violation",
];

const TOKENS: &str = "token|jeton|токен|トークン|토큰|词元|context|kontext|上下文";
const INPUT: &str =
    "prompt|input|messages|conversation|history|eingabe|entrée|entrada|ввод|输入|入力|입력";
const WINDOW: &str =
    "context|kontext|contesto|контекст|コンテキスト|上下文|window|sequence|request";
const LENGTHS: &str = "input length|prompt length|sequence length|输入长度";
const TOO_MUCH: &str = "exceed|too long|too large|too big|too many|longer than|larger than|more than|not fit|n't fit|overflow|over the|beyond|at most";
/// Other things than a conversation that are counted in tokens.
const OTHER_COUNTS: Patterns = &[
    &["per min|per sec|per hour|per day|/min|tpm|quota|credit|afford|balance|rate limit|deadline"],
    &["image|schema|description|string|minimum|at least|too small|too short|less than or equal"],
];

/// An error, as far as it bears on the class.
pub(super) struct Case<'c> {
    pub status: Option<u16>,
    pub has_retry_after: bool,
    pub told: &'c Told,
    pub evidence: &'c Evidence,
}

impl Case<'_> {
    pub fn class(&self) -> Class {
        self.by_status_and_code()
            .or_else(|| self.by_wording())
            .unwrap_or_else(|| self.by_status_alone())
    }

    /// What no wording can overrule.
    fn by_status_and_code(&self) -> Option<Class> {
        let has = |codes| self.evidence.has_code(codes);
        Some(match self.status {
            Some(451) => Class::Stopped,
            status if status != Some(401) && has(SAFETY_STOP.codes) => Class::Stopped,
            _ if has(SPENT_CAP.codes) => Class::OutOfMoney,
            _ if self.is_a_quota_per_minute() => Class::RateLimit,
            Some(402) if self.has_retry_after && !SPENT_CAP.is_in(self.evidence) => {
                Class::RateLimit
            }
            Some(402) => Class::OutOfMoney,
            _ if has(OUT_OF_MONEY.codes) => Class::OutOfMoney,
            _ if has(OVERFLOW.codes) => Class::Overflow,
            // Its message quotes what the model wrote.
            _ if has(SAMPLING_FAULT.codes) => Class::Overload,
            _ => return None,
        })
    }

    /// Providers use one status for several things, so the words choose among those.
    fn by_wording(&self) -> Option<Class> {
        let evidence = self.evidence;
        let is_busy = RATE_LIMIT.is_in(evidence) || OVERLOAD.is_in(evidence);
        let may_be_a_stop = !is_busy && !matches!(self.status, Some(401 | 404));
        Some(match self.status {
            _ if may_be_a_stop && evidence.says(SAFETY_STOP.phrases) => Class::Stopped,
            _ if SPENT_CAP.is_in(evidence) || OUT_OF_MONEY.is_in(evidence) => Class::OutOfMoney,
            _ if evidence.says(OVERFLOW.phrases) || self.has_an_overflows_shape() => {
                Class::Overflow
            }
            None | Some(403 | 429) if !self.has_retry_after && SPENT_PLAN.is_in(evidence) => {
                Class::OutOfMoney
            }
            Some(429) => Class::RateLimit,
            _ if RATE_LIMIT.is_in(evidence) => Class::RateLimit,
            Some(401 | 403 | 413) => return None,
            _ if AUTH.is_in(evidence) => Class::Auth,
            _ if SAMPLING_FAULT.is_in(evidence) || OVERLOAD.is_in(evidence) => Class::Overload,
            _ => return None,
        })
    }

    fn by_status_alone(&self) -> Class {
        let told = self.told;
        match self.status {
            // A shorter history is the only cure for a body that is too large. Cerebras may say so
            // with a bare 400.
            Some(413) => Class::Overflow,
            Some(400) if told.message().is_empty() && told.codes.is_empty() => Class::Overflow,
            Some(401 | 403) => Class::Auth,
            Some(408 | 409 | 424 | 425 | 498..=500 | 502..) => Class::Overload,
            Some(_) => Class::BadRequest,
            // An error in a stream that points into the request is a refusal of it.
            None if self.evidence.has_code(BAD_REQUEST) || !told.places.is_empty() => {
                Class::BadRequest
            }
            None => Class::Overload,
        }
    }

    /// Google and Alibaba word this as OpenAI words an empty balance. Alibaba's link tells them apart.
    fn is_a_quota_per_minute(&self) -> bool {
        let evidence = self.evidence;
        evidence.says(&[&["exceeded your current quota"]])
            && (evidence.has_code(&[&["perminute"]])
                || evidence.says(&[&["per minute"]])
                || self.told.message().contains("#token-limit"))
    }

    /// The input's tokens, counted against a limit. Where the words are unknown, the numbers are
    /// compared with the request's size when it is adapted.
    fn has_an_overflows_shape(&self) -> bool {
        let evidence = self.evidence;
        let may_be_one = matches!(self.status, None | Some(400 | 413 | 422 | 500 | 502))
            && !RATE_LIMIT.is_in(evidence)
            && !evidence.says(OTHER_COUNTS)
            && !self.told.places.contains("tool");
        let is_of_the_output = evidence.names_an_output_cap
            || self.told.places.contains("max")
            || evidence.says(&[&["output|completion|max tokens|budget|ausgabe|输出"]]);
        let is_of_the_input = evidence.says(&[&[TOKENS, INPUT]])
            || (evidence.large_numbers() > 1 && evidence.says(&[&[LENGTHS]]))
            || (!is_of_the_output && evidence.says(&[&[TOKENS, WINDOW]]));
        let is_compared = match evidence.large_numbers() {
            0 => evidence.says(&[&[
                "context window|context length|context size|context limit|token limit",
                TOO_MUCH,
            ]]),
            1 => evidence.says(&[&[TOO_MUCH]]),
            _ => true,
        };
        may_be_one && is_of_the_input && is_compared
    }
}

pub(super) fn stop_code(told: &Told) -> Option<&'static str> {
    let is_given = |code: &&str| {
        told.codes
            .iter()
            .any(|given| given.eq_ignore_ascii_case(code))
    };
    STOP_CODES.into_iter().find(is_given)
}
