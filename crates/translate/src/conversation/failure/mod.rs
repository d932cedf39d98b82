//! A provider's error, classified once and then worded for each kind of client.

mod body;
mod classes;

use std::time::Duration;

/// Codex's own backoff gives up within seven seconds, which outlasts no rate limit.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);
/// Past this, the user is better served by the message than by a silent wait.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// What a failure calls for, whatever its words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Overflow,
    RateLimit,
    OutOfMoney,
    Auth,
    /// Anything that may pass: an outage, a full queue, a cut stream.
    Overload,
    BadRequest,
}

/// A provider's refusal or fault, classified.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: Class,
    /// The provider's own words, where it had any.
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// The message with its codes, in lower case, for matching.
    clues: String,
}

impl Failure {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            retry_after: None,
            clues: String::new(),
        }
    }

    pub fn from_response(status: u16, retry_after: Option<Duration>, body: &str) -> Self {
        Self::classify(Some(status), retry_after, body)
    }

    pub(crate) fn cut() -> Self {
        Self::new(
            Class::Overload,
            "the provider's stream ended before the reply did",
        )
    }

    pub(crate) fn in_stream(data: &str) -> Self {
        Self::classify(None, None, data)
    }

    fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Self {
        let told = body::read(body);
        let clues = format!("{} {}", told.message, told.codes).to_lowercase();
        let status = status.or(told.status);
        let class = classes::of(status, &clues, retry_after.is_some());
        let message = match status {
            Some(status) if told.message.is_empty() => {
                format!("the provider answered HTTP {status} with no message")
            }
            None if told.message.is_empty() => {
                "the provider reported an error with no message".to_owned()
            }
            _ => told.message,
        };
        Self {
            class,
            message,
            status,
            retry_after: retry_after.or_else(|| classes::stated_wait(&clues)),
            clues,
        }
    }

    /// Whether, for some pattern, the error has one alternative of each of its `a|b` terms.
    pub(crate) fn matches(&self, patterns: &[&[&str]]) -> bool {
        classes::matches(&self.clues, patterns)
    }

    /// The provider objects to the request itself. A chat template's complaint comes as a 500 from
    /// llama.cpp.
    pub(crate) fn is_refusal(&self) -> bool {
        self.class == Class::BadRequest
            || (self.class == Class::Overload
                && self.status == Some(500)
                && !self.matches(classes::PASSING))
    }

    /// The provider rejected what the model wrote, so the same request may well succeed.
    pub fn is_sampling_fault(&self) -> bool {
        self.matches(classes::SAMPLING_FAULT)
    }

    /// The `response.failed` code and message that make Codex compact, wait, retry or stop.
    pub(crate) fn for_codex(&self) -> (&'static str, String) {
        let message = &self.message;
        let wait = self
            .retry_after
            .or((self.class == Class::RateLimit).then_some(DEFAULT_WAIT));
        match (self.class, wait) {
            (Class::Overflow, _) => ("context_length_exceeded", message.clone()),
            // Codex shows the message verbatim and stops for this code alone.
            (Class::OutOfMoney | Class::Auth | Class::BadRequest, _) => {
                ("invalid_prompt", message.clone())
            }
            (_, Some(wait)) if wait > LONGEST_WAIT => (
                "invalid_prompt",
                format!(
                    "{message} (The provider asks for a wait of {} minutes.)",
                    wait.as_secs().div_ceil(60)
                ),
            ),
            // Codex takes its delay from the first such phrase, so ours leads.
            (_, Some(wait)) => (
                "rate_limit_exceeded",
                format!(
                    "Please try again in {}s. {message}",
                    wait.as_millis() as f64 / 1000.0
                ),
            ),
            (_, None) => ("server_error", message.clone()),
        }
    }

    /// The HTTP status and the `error.code` that other clients expect.
    pub fn for_http(&self) -> (u16, &'static str) {
        match (self.class, self.status) {
            (Class::Overflow, _) => (400, "context_length_exceeded"),
            (Class::RateLimit, _) => (429, "rate_limit_exceeded"),
            (Class::OutOfMoney, _) => (402, "insufficient_quota"),
            (Class::Auth, Some(403)) => (403, "permission_denied"),
            (Class::Auth, _) => (401, "invalid_api_key"),
            (Class::Overload, Some(503 | 529)) => (503, "server_error"),
            (Class::Overload, _) => (502, "server_error"),
            (Class::BadRequest, Some(status @ (404 | 413 | 415))) => (status, "invalid_request"),
            (Class::BadRequest, _) => (400, "invalid_request"),
        }
    }
}
