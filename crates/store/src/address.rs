//! Where a store is, as users write it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::PostgresUrl;

/// Where a store is.
#[derive(Clone, PartialEq)]
pub enum StoreAddress {
    Sqlite(PathBuf),
    Postgres(PostgresUrl),
}

/// No message quotes the text, which may hold a password.
impl FromStr for StoreAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let split = text
            .split_once(':')
            .map(|(scheme, rest)| (scheme.to_lowercase(), rest));
        let path = match split
            .as_ref()
            .map(|(scheme, rest)| (scheme.as_str(), *rest))
        {
            Some(("sqlite", path)) => path.strip_prefix("//").unwrap_or(path),
            Some(("postgres" | "postgresql", _)) => return text.parse().map(Self::Postgres),
            Some((_, rest)) if rest.starts_with("//") => {
                return Err(
                    "--store takes a file's path, sqlite:PATH or postgres://USER@HOST/DATABASE"
                        .to_owned(),
                );
            }
            _ => text,
        };
        std::path::absolute(path)
            .map(Self::Sqlite)
            .map_err(|_| "--store needs a file's path".to_owned())
    }
}

impl StoreAddress {
    /// Text that parses to this address again, less its password.
    pub fn without_password(&self) -> String {
        match self {
            Self::Sqlite(_) => self.to_string(),
            Self::Postgres(url) => url.without_password(),
        }
    }
}

/// Without a password, wherever the URL has it.
impl fmt::Display for StoreAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(formatter),
            Self::Postgres(url) => url.fmt(formatter),
        }
    }
}
