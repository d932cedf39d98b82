//! The bearer token that opens a listener.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::environment::variable;
use crate::home;

pub const VARIABLE: &str = "CROSSDEX_TOKEN";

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
        if !path.exists() {
            // If two processes start at once, both use the first one's.
            match home::staged(path, Self::random()?.0.expose_secret().as_bytes())?.persist_noclobber(path) {
                Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => return Err(failed.into()),
                _ => {}
            }
        }
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!text.trim().is_empty(), "{} is empty; delete it to get a new token", path.display());
        Ok(Self::new(&text))
    }

    pub fn opens(&self, authorization: &str) -> bool {
        let presented = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        presented.is_some_and(|(_, token)| token.trim().as_bytes().ct_eq(self.0.expose_secret().as_bytes()).into())
    }
}
