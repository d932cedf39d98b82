//! The bearer token that opens a listener.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::environment::variable;
use crate::home;

pub const VARIABLE: &str = "CROSSDEX_TOKEN";

const STORED_PREFIX: &str = "cdx_";

pub fn file() -> Result<PathBuf> {
    Ok(home::state()?.join("token"))
}

#[derive(Clone)]
pub struct Token(pub SecretString);

impl Token {
    pub fn new(text: &str) -> Self {
        Self(text.trim().into())
    }

    pub fn random() -> Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| anyhow!("no randomness for a token: {error}"))?;
        Ok(Self::new(&URL_SAFE_NO_PAD.encode(random)))
    }

    pub fn from_variable(name: &str) -> Option<Self> {
        variable(name).map(|text| Self::new(&text))
    }

    /// The token of this user's host.
    pub fn local() -> Result<Self> {
        Self::from_variable(VARIABLE).map_or_else(|| Self::stored_at(&file()?), Ok)
    }

    /// The token in this file, which is made if it is not there.
    pub fn stored_at(path: &Path) -> Result<Self> {
        let text = home::made_once(path, || Ok(Self::random()?.0.expose_secret().to_owned()))?;
        ensure!(!text.trim().is_empty(), "{} is empty; delete it to get a new token", path.display());
        Ok(Self::new(&text))
    }

    /// One that a store will know by its [hash].
    pub fn for_a_store() -> Result<Self> {
        Ok(Self::new(&format!("{STORED_PREFIX}{}", Self::random()?.0.expose_secret())))
    }

    pub fn is_of_a_store(&self) -> bool {
        self.0.expose_secret().starts_with(STORED_PREFIX)
    }

    pub fn presented_in(headers: &HeaderMap) -> Option<Self> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| Self::new(token))
    }

    pub fn is(&self, other: &Self) -> bool {
        self.0.expose_secret().as_bytes().ct_eq(other.0.expose_secret().as_bytes()).into()
    }
}

/// A token is 256 random bits, so a fast hash is enough.
pub fn hash(token: &Token) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(token.0.expose_secret()))
}
