//! The bearer token that opens a listener.

use anyhow::{Result, anyhow};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// For a client whose `Authorization` holds its ChatGPT login.
pub const OWN_HEADER: &str = "x-crossdex-token";
const STORED_PREFIX: &str = "cdx_";

/// A bearer token. It is never printed by accident.
#[derive(Clone)]
pub struct Token(pub SecretString);

impl Token {
    /// The token with this text.
    pub fn new(text: &str) -> Self {
        Self(text.trim().into())
    }

    /// Makes a new token.
    pub fn random() -> Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|error| anyhow!("no randomness for a token: {error}"))?;
        Ok(Self::new(&URL_SAFE_NO_PAD.encode(random)))
    }

    /// One that a store will know by its [hash].
    pub fn for_a_store() -> Result<Self> {
        Ok(Self::new(&format!(
            "{STORED_PREFIX}{}",
            Self::random()?.0.expose_secret()
        )))
    }

    /// Whether it has the form of a token that a store gave out.
    pub fn is_of_a_store(&self) -> bool {
        self.0.expose_secret().starts_with(STORED_PREFIX)
    }

    /// The token that a request bears, if any.
    pub fn presented_in(headers: &HeaderMap) -> Option<Self> {
        // A browser can set no other header on a WebSocket. The token is in base64, after our name.
        let protocols = headers
            .get(SEC_WEBSOCKET_PROTOCOL)
            .and_then(|protocols| protocols.to_str().ok());
        if let Some(encoded) = protocols.and_then(|protocols| protocols.strip_prefix("crossdex,")) {
            return Some(Self::new(
                String::from_utf8(URL_SAFE_NO_PAD.decode(encoded.trim()).ok()?)
                    .ok()?
                    .as_str(),
            ));
        }
        // Anthropic's and Google's clients have headers of their own.
        let others: &[&str] = if headers.contains_key(AUTHORIZATION) {
            &[]
        } else {
            &["x-api-key", "x-goog-api-key"]
        };
        let others = others.iter().copied();
        if let Some(token) = [OWN_HEADER]
            .into_iter()
            .chain(others)
            .find_map(|name| headers.get(name))
        {
            return token.to_str().ok().map(Self::new);
        }
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then(|| Self::new(token))
    }

    /// Whether the two are the same.
    pub fn is(&self, other: &Self) -> bool {
        self.0
            .expose_secret()
            .as_bytes()
            .ct_eq(other.0.expose_secret().as_bytes())
            .into()
    }
}

/// A token is 256 random bits, so a fast hash is enough.
pub fn hash(token: &Token) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(token.0.expose_secret()))
}
