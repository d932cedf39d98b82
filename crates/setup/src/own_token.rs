//! The token of this user's host: in a variable, or else in a file that is made at first use.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use crossdex_server::token::Token;
use secrecy::ExposeSecret;

use crate::home;
use crate::variables::variable;

pub const VARIABLE: &str = "CROSSDEX_TOKEN";
pub(crate) const FILE: &str = "token";

/// Where it is kept.
pub fn file() -> Result<PathBuf> {
    Ok(home::state()?.join(FILE))
}

/// The token in this variable, if it is set.
pub fn in_variable(name: &str) -> Option<Token> {
    variable(name).map(|text| Token::new(&text))
}

/// This user's token, which is made at the first call.
pub fn get() -> Result<Token> {
    match in_variable(VARIABLE) {
        Some(token) => Ok(token),
        None => stored_at(&file()?),
    }
}

/// The token in this file, which is made if it is not there.
pub(crate) fn stored_at(path: &Path) -> Result<Token> {
    let text = home::made_once(path, || Ok(Token::random()?.0.expose_secret().to_owned()))?;
    ensure!(
        !text.trim().is_empty(),
        "{} is empty; delete it to get a new token",
        path.display()
    );
    Ok(Token::new(&text))
}
