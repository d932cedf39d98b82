//! Where a store is, as users write it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

#[derive(Clone, PartialEq)]
pub enum StoreAddress {
    Sqlite(PathBuf),
    Postgres(Url),
}

/// No message quotes the text, which may hold a password.
impl FromStr for StoreAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let split = text.split_once(':').map(|(scheme, rest)| (scheme.to_lowercase(), rest));
        let path = match split.as_ref().map(|(scheme, rest)| (scheme.as_str(), *rest)) {
            Some(("sqlite", path)) => path.strip_prefix("//").unwrap_or(path),
            Some(("postgres" | "postgresql", _)) => {
                let invalid = |error| format!("the store's URL is wrong ({error}); percent-encode signs in a password");
                return text.parse().map(Self::Postgres).map_err(invalid);
            }
            Some((_, rest)) if rest.starts_with("//") => {
                return Err("--store takes a file's path, sqlite:PATH or postgres://USER@HOST/DATABASE".to_owned());
            }
            _ => text,
        };
        std::path::absolute(path).map(Self::Sqlite).map_err(|_| "--store needs a file's path".to_owned())
    }
}

impl StoreAddress {
    /// Text that parses to this address again, less its password.
    pub fn without_password(&self) -> String {
        let Self::Postgres(url) = self else { return self.to_string() };
        let (mut plain, query) = (url.clone(), url.query().unwrap_or_default());
        let _ = plain.set_password(None);
        plain.set_query(Some(
            &query.split('&').filter(|pair| !pair.starts_with("password=")).collect::<Vec<_>>().join("&"),
        ));
        plain.into()
    }
}

/// Without a password, wherever the URL has it.
impl fmt::Display for StoreAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(formatter),
            Self::Postgres(url) => {
                write!(formatter, "postgres://{}", &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }
}
