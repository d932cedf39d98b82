//! From a URL and libpq's variables to connection settings. Off this machine TLS is the default,
//! and a certificate is always checked.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::url::PostgresUrl;

const TIME_TO_CONNECT: Duration = Duration::from_secs(3);
const TIME_TO_ACKNOWLEDGE: Duration = Duration::from_secs(10);
/// Each fills in an option that the URL leaves out.
const LOGIN_VARIABLES: [(&str, &str); 6] = [
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// Only for a URL that names no server. Beside one that does, they are more likely about a
/// project's own database.
const SERVER_VARIABLES: [(&str, &str); 4] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
];
/// The driver does not know these, or not all of their values.
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// These change nothing that crossdex sends or gets.
const WITHOUT_EFFECT: [&str; 7] = [
    "client_encoding",
    "fallback_application_name",
    "sslsni",
    "sslcompression",
    "gsslib",
    "gssdelegation",
    "krbsrvname",
];

type Options = BTreeMap<String, String>;

#[derive(Clone)]
pub(super) struct ConnectionSettings {
    pub config: Config,
    pub tls: Connector,
}

/// The driver asks for one even for a Unix socket, which has no host name, and rustls refuses an
/// empty one.
#[derive(Clone)]
pub(super) struct Connector(MakeRustlsConnect);

impl MakeTlsConnect<Socket> for Connector {
    type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
    type TlsConnect = <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect;
    type Error = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Error;

    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, Self::Error> {
        MakeTlsConnect::<Socket>::make_tls_connect(
            &mut self.0,
            if host.is_empty() { "localhost" } else { host },
        )
    }
}

impl ConnectionSettings {
    /// Reads the options of a URL, and libpq's variables.
    pub fn from_url(url: &PostgresUrl) -> Result<Self, String> {
        let options = with_variables(url);
        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let mut written = String::new();
        for (name, value) in &options {
            if let Some((name, value)) = for_the_driver(name, value)? {
                written += &format!("{name}='{}' ", quoted(value));
            }
        }
        let mut config: Config = written
            .parse()
            .map_err(|error| format!("the URL is wrong: {}", cause(&error)))?;
        if config.get_hosts().is_empty() {
            return Err(
                "the URL names no server; give a host, or a socket's folder with ?host=FOLDER"
                    .to_owned(),
            );
        }
        let is_encrypted = is_encrypted(&options, &config)?;
        config
            .ssl_mode(if is_encrypted {
                SslMode::Require
            } else {
                SslMode::Disable
            })
            .application_name("crossdex");
        config
            .connect_timeout(TIME_TO_CONNECT)
            .tcp_user_timeout(TIME_TO_ACKNOWLEDGE);
        config
            .keepalives_idle(TIME_TO_ACKNOWLEDGE)
            .keepalives_interval(TIME_TO_CONNECT);
        let tls = if is_encrypted {
            tls(roots(&options)?, &options)?
        } else {
            tls(RootCertStore::empty(), &Options::new())?
        };
        Ok(Self {
            config,
            tls: Connector(MakeRustlsConnect::new(tls)),
        })
    }

    /// Says what to do about a failure to connect.
    pub fn advice(&self, cause: &str) -> String {
        if self.config.get_ssl_mode() == SslMode::Require
            && (cause.contains("certificate") || cause.contains("TLS"))
        {
            return format!(
                "{cause}; name the server's CA with sslrootcert=FILE, or do without TLS with sslmode=disable"
            );
        }
        cause.to_owned()
    }
}

/// One of libpq's options as the driver spells it. `None` if it asks for nothing that the driver does not do anyway.
fn for_the_driver<'o>(name: &'o str, value: &'o str) -> Result<Option<(&'o str, &'o str)>, String> {
    Ok(match (name, value) {
        _ if TLS_OPTIONS.contains(&name) || WITHOUT_EFFECT.contains(&name) => None,
        ("keepalives_count", _) => Some(("keepalives_retries", value)),
        ("target_session_attrs", "primary") => Some((name, "read-write")),
        ("target_session_attrs", "standby") => Some((name, "read-only")),
        ("target_session_attrs", "prefer-standby") => Some((name, "any")),
        ("gssencmode", "disable" | "prefer")
        | ("ssl_min_protocol_version", "" | "TLSv1" | "TLSv1.1" | "TLSv1.2")
        | ("ssl_max_protocol_version", "" | "TLSv1.3")
        | ("sslcertmode", "allow") => None,
        (
            "gssencmode" | "ssl_min_protocol_version" | "ssl_max_protocol_version" | "sslcertmode",
            _,
        ) => {
            return Err(format!(
                "crossdex cannot keep to {name}={value:.20}; take that out of the URL"
            ));
        }
        _ => Some((name, value)),
    })
}

fn with_variables(url: &PostgresUrl) -> Options {
    let mut options = url.options.clone();
    let names_a_server = options.contains_key("host") || options.contains_key("hostaddr");
    let of_server = if names_a_server {
        &[][..]
    } else {
        &SERVER_VARIABLES
    };
    for (option, variable) in LOGIN_VARIABLES.iter().chain(of_server) {
        if let Some(value) = std::env::var(variable)
            .ok()
            .filter(|value| !value.is_empty())
        {
            options.entry((*option).to_owned()).or_insert(value);
        }
    }
    // The certificate must then be made out to the address.
    if let Some(address) = options.get("hostaddr").cloned() {
        options.entry("host".to_owned()).or_insert(address);
    }
    options
}

fn is_encrypted(options: &Options, config: &Config) -> Result<bool, String> {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost"
                || name
                    .parse()
                    .is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    let hosts = config.get_hosts();
    let stays_here =
        hosts.iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    match options
        .get("sslmode")
        .map(|mode| mode.trim().to_lowercase())
        .as_deref()
    {
        Some("disable") => Ok(false),
        // PostgreSQL has no TLS on a Unix socket.
        Some("require" | "verify-ca" | "verify-full") => {
            Ok(hosts.iter().any(|host| matches!(host, Host::Tcp(_))))
        }
        None | Some("allow" | "prefer") => Ok(!stays_here || options.contains_key("sslcert")),
        Some(_) => Err("sslmode must be disable, require, verify-ca or verify-full".to_owned()),
    }
}

fn roots(options: &Options) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        match options.get("sslrootcert").filter(|file| *file != "system") {
            Some(file) => certificates("sslrootcert", file)?,
            None => rustls_native_certs::load_native_certs().certs,
        },
    );
    Ok(roots)
}

fn certificates(option: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read {option} {file}: {error}"))
}

#[expect(
    deprecated,
    reason = "the HTTP client is built on ring, and one crypto library is enough"
)]
fn tls(roots: RootCertStore, options: &Options) -> Result<ClientConfig, String> {
    let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    match (options.get("sslcert"), options.get("sslkey")) {
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| format!("cannot read sslkey {key}: {error}"))?;
            let chain = certificates("sslcert", certificate)?;
            builder
                .with_client_auth_cert(chain, key)
                .map_err(|error| format!("sslkey does not fit sslcert: {error}"))
        }
        (None, None) => Ok(builder.with_no_client_auth()),
        _ => Err("sslcert and sslkey go together; give both".to_owned()),
    }
}

/// The server's message without its detail, which may quote a row.
pub(super) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error);
    cause
        .downcast_ref::<tokio_postgres::error::DbError>()
        .map_or_else(|| cause.to_string(), |error| error.message().to_owned())
}

#[cfg(test)]
mod option_tests {
    use super::*;

    #[test]
    fn libpqs_options_are_taken_unless_they_demand_what_cannot_be_kept() {
        for (option, is_taken) in [
            ("gssencmode=disable", true),
            ("client_encoding=LATIN1", true),
            ("target_session_attrs=primary", true),
            ("keepalives_count=3", true),
            ("ssl_min_protocol_version=TLSv1.2", true),
            ("gssencmode=require", false),
            ("sslcrl=list.pem", false),
        ] {
            let url = format!("postgres://ann@127.0.0.1/db?{option}")
                .parse()
                .unwrap();
            assert_eq!(
                ConnectionSettings::from_url(&url).is_ok(),
                is_taken,
                "{option}"
            );
        }
    }
}
