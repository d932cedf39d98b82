//! A `postgres://` URL, read as psql reads it. That is no ordinary URL: it may name several hosts,
//! or none.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// A PostgreSQL URL, as libpq's options.
#[derive(Clone, PartialEq)]
pub struct PostgresUrl {
    /// Under libpq's names. `host` and `port` are lists with commas.
    pub(super) options: BTreeMap<String, String>,
}

/// No message quotes the text, which may hold a password.
impl FromStr for PostgresUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |cause: &str| {
            format!("the store's URL is wrong ({cause}); percent-encode signs in a password")
        };
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (_, rest) = text
            .split_once("://")
            .ok_or_else(|| wrong("it must start with postgres://"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        if ports
            .iter()
            .any(|port| !port.is_empty() && port.parse::<u16>().is_err())
            || database.contains('@')
        {
            return Err(wrong(
                "its port is no number, or its login runs on past a /",
            ));
        }
        let hosts = hosts.join(",");
        let ports = ports.join(",");
        let mut options = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            options.push(
                pair.split_once('=')
                    .ok_or_else(|| wrong("an option has no `=`"))?,
            );
        }
        let given = options.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Self {
            options: given
                .map(|(name, value)| (decoded(name), decoded(value)))
                .collect(),
        })
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

impl PostgresUrl {
    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// Its password, if it has one.
    pub fn password(&self) -> Option<&str> {
        self.option("password")
    }

    /// Text that parses to this URL again, less its password.
    pub fn without_password(&self) -> String {
        let kept = self.options.iter().filter(|(name, _)| *name != "password");
        let pairs: Vec<_> = kept
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
            .collect();
        format!("postgres://?{}", pairs.join("&"))
    }
}

/// The server and the database alone.
impl fmt::Display for PostgresUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self
            .option("host")
            .or(self.option("hostaddr"))
            .unwrap_or_default();
        let port = self
            .option("port")
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        write!(
            formatter,
            "postgres://{host}{port}/{}",
            self.option("dbname").unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::PostgresUrl;

    #[test]
    fn every_form_gives_libpqs_options_and_can_be_written_again() {
        for (text, options) in [
            (
                "postgres://u:p%40@db:5/x?sslmode=disable",
                "dbname=x host=db password=p@ port=5 sslmode=disable user=u",
            ),
            (
                "postgres:///x?host=/run/pg&user=u",
                "dbname=x host=/run/pg user=u",
            ),
            ("postgres://u@%2Frun%2Fpg/x", "dbname=x host=/run/pg user=u"),
            (
                "postgresql://u@/x?hostaddr=127.0.0.1&port=5",
                "dbname=x hostaddr=127.0.0.1 port=5 user=u",
            ),
            ("postgres://a:1,[::1]:2,b", "host=a,::1,b port=1,2,"),
        ] {
            let mut url: PostgresUrl = text.parse().unwrap();
            let found: Vec<_> = url
                .options
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            assert_eq!(found.join(" "), options);
            let again: PostgresUrl = url.without_password().parse().unwrap();
            url.options.remove("password");
            assert!(again == url, "{text}");
        }
    }

    #[test]
    fn a_password_with_bare_signs_is_refused_and_not_quoted() {
        for text in [
            "postgres://u:hunter/2@db/x",
            "postgres://u:12/hunter@db/x",
            "postgres://u:hunter?2@db/x",
        ] {
            assert!(
                text.parse::<PostgresUrl>()
                    .is_err_and(|error| !error.contains("hunter")),
                "{text}"
            );
        }
    }
}
