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
    /// A safety or content stop. It is never retried, reworded or given to another model.
    Stopped,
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
    /// Sending the same request again is of no use, whatever the class suggests.
    pub is_final: bool,
    /// The provider's code for a safety stop, if Codex has its own way to show it.
    pub stop_code: Option<&'static str>,
    /// `None` if the finding is ours, and not an error that the provider sent.
    clues: Option<Box<Clues>>,
}

/// What a provider's error says beside its message.
#[derive(Clone, Debug)]
struct Clues {
    /// The message with its codes, in lower case, for matching.
    words: String,
    /// The members that say where in the request the fault is.
    places: String,
    /// In seconds since 1970.
    resets_at: Option<u64>,
}

const EMPTY_REPLY: &str = "the model ended its reply with neither text nor a call";

impl Failure {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            retry_after: None,
            is_final: false,
            stop_code: None,
            clues: None,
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

    pub(crate) fn empty_reply() -> Self {
        Self::new(Class::Overload, EMPTY_REPLY)
    }

    pub(crate) fn in_stream(data: &str) -> Self {
        Self::classify(None, None, data)
    }

    fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Self {
        let told = body::read(body);
        let words = format!("{} {}", told.message, told.codes).to_lowercase();
        let own_words =
            format!("{} {}", classes::own_words(&told.message), told.codes).to_lowercase();
        let status = status.or(told.status);
        let retry_after = retry_after.or_else(|| classes::stated_wait(&words));
        let class = match classes::of(status, &own_words, retry_after.is_some()) {
            // An error in a stream that points into the request is a refusal of it.
            Class::Overload if status.is_none() && !told.places.is_empty() => Class::BadRequest,
            class => class,
        };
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
            status,
            retry_after,
            stop_code: classes::stop_code(&words),
            clues: Some(Box::new(Clues {
                words,
                places: told.places,
                resets_at: told.resets_at,
            })),
            ..Self::new(class, message)
        }
    }

    /// Takes in a provider's `x-should-retry`.
    pub fn advise_retry(&mut self, should_retry: bool) {
        self.is_final = !should_retry;
        if should_retry && self.class == Class::BadRequest {
            self.class = Class::Overload;
        }
    }

    /// Whether the provider sent this error.
    pub fn is_told(&self) -> bool {
        self.clues.is_some()
    }

    /// When a spent allowance comes back, in seconds since 1970.
    pub fn resets_at(&self) -> Option<u64> {
        self.clues.as_ref()?.resets_at
    }

    /// From a header, which counts only if the body has no such time.
    pub fn advise_reset(&mut self, time: u64) {
        if let Some(clues) = &mut self.clues {
            clues.resets_at.get_or_insert(time);
        }
    }

    pub(crate) fn words(&self) -> &str {
        self.clues.as_ref().map_or("", |clues| &clues.words)
    }

    pub(crate) fn places(&self) -> &str {
        self.clues.as_ref().map_or("", |clues| &clues.places)
    }

    /// Whether, for some pattern, the error has one alternative of each of its `a|b` terms.
    pub(crate) fn matches(&self, patterns: &[&[&str]]) -> bool {
        classes::matches(self.words(), patterns)
    }

    /// The provider objects to the request itself. A chat template's complaint comes as a 500 from
    /// llama.cpp.
    pub(crate) fn is_refusal(&self) -> bool {
        match self.class {
            Class::BadRequest => self.is_told(),
            // Relays wrap a refusal in a 502, or put it in the stream with no status.
            Class::Overload => {
                self.is_told()
                    && matches!(self.status, None | Some(500 | 502))
                    && !self.matches(classes::PASSING)
            }
            Class::Auth => self.status == Some(403) && self.matches(&[&["parameter"]]),
            _ => self.is_silent(),
        }
    }

    /// A bare 400. It counts as an overflow only if no plainer request is taken.
    pub(crate) fn is_silent(&self) -> bool {
        self.status == Some(400) && self.is_told() && self.words().trim().is_empty()
    }

    /// Whether a plainer request could do better, where the refusal gives no clue to its cause.
    pub(crate) fn invites_guesses(&self) -> bool {
        match self.status {
            _ if self.matches(classes::NO_SUCH_MODEL) => false,
            None => self.class == Class::BadRequest,
            Some(400 | 406 | 412 | 417 | 422) => true,
            Some(404) => self.matches(&[&["parameter"]]),
            Some(500) => self.matches(classes::CHOKED_ON_THE_REQUEST),
            Some(_) => false,
        }
    }

    pub fn is_empty_reply(&self) -> bool {
        !self.is_told() && self.message == EMPTY_REPLY
    }

    /// The provider rejected what the model wrote, so the same request may well succeed.
    pub fn is_sampling_fault(&self) -> bool {
        self.class != Class::Stopped && self.matches(classes::SAMPLING_FAULT)
    }

    /// The `response.failed` code and message that make Codex compact, wait, retry or stop.
    pub(crate) fn for_codex(&self) -> (&'static str, String) {
        let message = &self.message;
        let wait = self
            .retry_after
            .or((self.class == Class::RateLimit).then_some(DEFAULT_WAIT));
        match (self.class, wait) {
            (Class::Overflow, _) => ("context_length_exceeded", message.clone()),
            (Class::Stopped, _) => (self.stop_code.unwrap_or("invalid_prompt"), message.clone()),
            // Codex shows the message verbatim and stops for this code alone.
            (Class::OutOfMoney, None) | (Class::Auth | Class::BadRequest, _) => {
                ("invalid_prompt", message.clone())
            }
            (_, Some(wait)) if wait > LONGEST_WAIT || self.class == Class::OutOfMoney => (
                "invalid_prompt",
                format!(
                    "{message} (The provider asks for a wait of {} minutes.)",
                    wait.as_secs().div_ceil(60)
                ),
            ),
            _ if self.is_final => ("invalid_prompt", message.clone()),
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
            (Class::Stopped, Some(403)) => (403, self.stop_code.unwrap_or("permission_denied")),
            (Class::Stopped, _) => (400, self.stop_code.unwrap_or("invalid_request")),
            (Class::Auth, Some(403)) => (403, "permission_denied"),
            (Class::Auth, _) => (401, "invalid_api_key"),
            (Class::Overload, Some(503 | 529)) => (503, "server_error"),
            (Class::Overload, _) => (502, "server_error"),
            (Class::BadRequest, Some(status @ (404 | 413 | 415))) => (status, "invalid_request"),
            (Class::BadRequest, _) => (400, "invalid_request"),
        }
    }
}
