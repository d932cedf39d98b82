//! The ChatGPT login that one request of Codex carries. It goes to the plan alone, and ends with that request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::key::expiry_of;

const ACCOUNT: &str = "chatgpt-account-id";
const OF_THE_CLIENT: [&str; 5] = [
    "authorization",
    ACCOUNT,
    "version",
    "originator",
    "user-agent",
];
const OF_THE_REQUEST: [&str; 4] = [
    "session-id",
    "thread-id",
    "x-client-request-id",
    "openai-beta",
];
const OPENAIS_OWN: [&str; 3] = ["x-codex-", "x-openai-", "x-oai-"];
/// It differs from the model that was asked for if OpenAI has put another in its place.
const SERVED_MODEL: &str = "openai-model";

pub(crate) struct Login {
    headers: HeaderMap,
    heard: Mutex<Option<Heard>>,
}

/// The start of the plan's last answer, for Codex to see as it is.
pub(crate) struct Heard {
    pub status: StatusCode,
    /// The limit meters are among them.
    pub headers: HeaderMap,
    /// Of a refusal.
    pub body: String,
}

fn is_openais_own(name: &HeaderName) -> bool {
    OPENAIS_OWN
        .iter()
        .any(|start| name.as_str().starts_with(start))
}

fn those_of(headers: &HeaderMap, is_kept: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Login {
    pub fn in_headers(headers: &HeaderMap) -> Option<Arc<Self>> {
        headers.get(ACCOUNT)?;
        // A token of our own is no JSON Web Token, so it is never taken for a login.
        expiry_of(headers.get(AUTHORIZATION)?.to_str().ok()?)?;
        let is_relayed = |name: &HeaderName| {
            is_openais_own(name)
                || OF_THE_CLIENT
                    .iter()
                    .chain(&OF_THE_REQUEST)
                    .any(|relayed| name == relayed)
        };
        Some(Self::of(those_of(headers, is_relayed)))
    }

    fn of(mut headers: HeaderMap) -> Arc<Self> {
        if let Some(token) = headers.get_mut(AUTHORIZATION) {
            token.set_sensitive(true);
        }
        Arc::new(Self {
            headers,
            heard: Mutex::default(),
        })
    }

    /// For a request that the gateway makes in order to answer this one.
    pub fn for_errand(&self) -> Arc<Self> {
        Self::of(those_of(&self.headers, |name| {
            OF_THE_CLIENT.contains(&name.as_str())
        }))
    }

    /// Some headers name the model, which OpenAI knows without our prefix.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = self.headers.clone();
        for (_, value) in headers.iter_mut().filter(|(name, _)| is_openais_own(name)) {
            if let Some(bare) = value
                .to_str()
                .ok()
                .and_then(|text| HeaderValue::try_from(text.replace("chatgpt/", "")).ok())
            {
                *value = bare;
            }
        }
        headers
    }

    pub fn account(&self) -> &str {
        self.headers
            .get(ACCOUNT)
            .and_then(|account| account.to_str().ok())
            .unwrap_or_default()
    }

    pub fn redact(&self, text: &str) -> String {
        let token = self
            .headers
            .get(AUTHORIZATION)
            .and_then(|token| token.to_str().ok()?.rsplit(' ').next());
        token.map_or_else(|| text.to_owned(), |token| text.replace(token, "[login]"))
    }

    pub fn heard(&self) -> MutexGuard<'_, Option<Heard>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn hear(&self, status: StatusCode, headers: &HeaderMap) {
        let is_relayed = |name: &HeaderName| {
            is_openais_own(name) || name == SERVED_MODEL || name == "x-request-id"
        };
        *self.heard() = Some(Heard {
            status,
            headers: those_of(headers, is_relayed),
            body: String::new(),
        });
    }

    /// `model` is OpenAI's id for the one that was asked for.
    pub fn take_heard(&self, model: &str) -> Option<Heard> {
        let mut heard = self.heard().take()?;
        if heard
            .headers
            .get(SERVED_MODEL)
            .is_some_and(|served| served == model)
        {
            heard.headers.remove(SERVED_MODEL);
        }
        Some(heard)
    }
}
