//! A provider's error, classified once and then worded for each kind of client.

mod body;
mod classes;
mod echo;
mod evidence;
mod signs;
mod wait;

use std::time::Duration;

use body::Told;
use classes::Case;
use echo::Echoes;
use evidence::Evidence;

const LONGEST_WRAPPER: usize = 16 << 10;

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
    /// The member of the request that is at fault.
    pub param: Option<String>,
    finder: Finder,
}

/// Who found the fault.
#[derive(Clone, Debug)]
enum Finder {
    Gateway,
    /// The gateway did, in a reply with neither text nor a call.
    EmptyReply,
    Provider(Box<Clues>),
}

/// What a provider's error says beside its message.
#[derive(Clone, Debug)]
struct Clues {
    told: Told,
    evidence: Evidence,
    /// The message with its codes in square brackets, in lower case, for matching.
    words: String,
    /// The provider's `x-should-retry` says to.
    advises_retry: bool,
}

/// OpenAI's code for a model that is full. Codex then advises another model.
const MODEL_IS_FULL: &str = "server_is_overloaded";

impl Failure {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            status: None,
            retry_after: None,
            is_final: false,
            stop_code: None,
            param: None,
            finder: Finder::Gateway,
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
        let message = "the model ended its reply with neither text nor a call";
        Self {
            finder: Finder::EmptyReply,
            ..Self::new(Class::Overload, message)
        }
    }

    pub(crate) fn in_stream(data: &str) -> Self {
        Self::classify(None, None, data)
    }

    /// The error in a document that came with status 200, however deep it is.
    pub(crate) fn wrapped_in(data: &str) -> Option<Self> {
        let may_hold_one = data.len() < LONGEST_WRAPPER && data.contains("\"error");
        (may_hold_one && body::holds_an_error(data)).then(|| Self::in_stream(data))
    }

    fn classify(status: Option<u16>, retry_after: Option<Duration>, body: &str) -> Self {
        let told = body::read(body);
        let status = status.or(told.status);
        let mut message = told.message();
        let evidence = Evidence::of(&told, &Echoes::default());
        if told.is_a_page && is_the_wrong_address(status, &evidence) {
            let message = format!(
                "the provider answered with a web page ({message:.100}) in place of its API. Check its base URL: most end in /v1"
            );
            return Self {
                status,
                ..Self::new(Class::BadRequest, message)
            };
        }
        let mut words = message.clone();
        for code in told.codes.iter().chain(&told.param) {
            words += &format!(" [{code}]");
        }
        if let Some(wait) = &told.wait {
            words += &format!(" retry in {wait}");
        }
        let words = words.to_lowercase();
        if message.is_empty() {
            message = match status {
                Some(status) => format!("the provider answered HTTP {status} with no message"),
                None => "the provider reported an error with no message".to_owned(),
            };
        }
        let mut failure = Self {
            status,
            retry_after: retry_after.or_else(|| wait::stated_wait(&words)),
            stop_code: classes::stop_code(&told),
            param: told.param.clone(),
            finder: Finder::Provider(Box::new(Clues {
                told,
                evidence,
                words,
                advises_retry: false,
            })),
            ..Self::new(Class::Overload, message)
        };
        failure.settle_class();
        failure
    }

    /// Classifies a provider's error anew, now that it is known which of its words are the request's.
    /// `request` is the JSON that was sent, or empty if that is gone.
    pub fn in_answer_to(mut self, model: &str, request: &[u8]) -> Self {
        let Finder::Provider(clues) = &mut self.finder else {
            return self;
        };
        let echoes = Echoes::find(&clues.told.message(), model, request);
        clues.evidence = Evidence::of(&clues.told, &echoes);
        for remark in &clues.told.remarks {
            if remark.is_aside && echoes.is_text(&remark.text) {
                self.message = self.message.replace(&format!(": {}", remark.text), "");
            }
        }
        self.settle_class();
        self
    }

    fn settle_class(&mut self) {
        let Some(clues) = self.clues() else {
            return;
        };
        let case = Case {
            status: self.status,
            has_retry_after: self.retry_after.is_some(),
            told: &clues.told,
            evidence: &clues.evidence,
        };
        self.class = match case.class() {
            Class::BadRequest if clues.advises_retry => Class::Overload,
            class => class,
        };
    }

    fn clues(&self) -> Option<&Clues> {
        match &self.finder {
            Finder::Provider(clues) => Some(clues),
            Finder::Gateway | Finder::EmptyReply => None,
        }
    }

    /// Takes in a provider's `x-should-retry`.
    pub fn advise_retry(&mut self, should_retry: bool) {
        self.is_final = !should_retry;
        if let Finder::Provider(clues) = &mut self.finder {
            clues.advises_retry = should_retry;
        }
        self.settle_class();
    }

    /// Whether the provider sent this error.
    pub fn is_told(&self) -> bool {
        self.clues().is_some()
    }

    /// When a spent allowance comes back, in seconds since 1970.
    pub fn resets_at(&self) -> Option<u64> {
        self.clues()?.told.resets_at
    }

    /// From a header, which counts only if the body has no such time.
    pub fn advise_reset(&mut self, time: u64) {
        if let Finder::Provider(clues) = &mut self.finder {
            clues.told.resets_at.get_or_insert(time);
        }
    }

    pub(crate) fn words(&self) -> &str {
        self.clues().map_or("", |clues| &clues.words)
    }

    pub(crate) fn places(&self) -> &str {
        self.clues().map_or("", |clues| &clues.told.places)
    }

    /// Whether, for some pattern, the error has one alternative of each of its `a|b` terms. Names
    /// count here, so this may choose a cure and never a class.
    pub(crate) fn matches(&self, patterns: &[&[&str]]) -> bool {
        evidence::holds(patterns, |fragment| self.words().contains(fragment))
    }

    fn shows(&self, sign: &signs::Sign) -> bool {
        self.clues()
            .is_some_and(|clues| sign.is_in(&clues.evidence))
    }

    /// The refusal names the model, and points at nothing else.
    fn is_about_the_model(&self) -> bool {
        let Some(Clues { told, evidence, .. }) = self.clues() else {
            return false;
        };
        let names_only_the_model = evidence.quotes_the_model
            && told.places.is_empty()
            && !evidence.names_something
            && !evidence.says(signs::OF_THE_REQUEST);
        names_only_the_model
            || told.param.as_deref() == Some("model")
            || self.shows(&signs::NO_SUCH_MODEL)
    }

    fn has_code(&self, code: &str) -> bool {
        self.clues()
            .is_some_and(|clues| clues.told.codes.iter().any(|given| given == code))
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
                    && !self.shows(&signs::PASSING)
            }
            Class::Auth => self.status == Some(403) && self.shows(&signs::PARAMETER),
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
            _ if self.is_about_the_model() => false,
            None => self.class == Class::BadRequest,
            Some(400 | 406 | 412 | 417 | 422) => true,
            Some(404) => self.shows(&signs::PARAMETER),
            Some(500) => self.shows(&signs::CHOKED_ON_THE_REQUEST),
            Some(_) => false,
        }
    }

    pub fn is_empty_reply(&self) -> bool {
        matches!(self.finder, Finder::EmptyReply)
    }

    /// The provider rejected what the model wrote, so the same request may well succeed.
    pub fn is_sampling_fault(&self) -> bool {
        self.class != Class::Stopped && self.shows(&signs::SAMPLING_FAULT)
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
            (Class::Overload, None) if self.has_code(MODEL_IS_FULL) => {
                (MODEL_IS_FULL, message.clone())
            }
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

/// Whether a web page came because the API is elsewhere. A proxy's page in an outage is not that.
fn is_the_wrong_address(status: Option<u16>, page: &Evidence) -> bool {
    matches!(status, None | Some(404 | 405))
        && !signs::PASSING.is_in(page)
        && !page.says(signs::OUTAGE_PAGE)
}
