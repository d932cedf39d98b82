//! From a URL to connection settings. Off this machine TLS is the default, and a certificate is always checked.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use url::Url;

const TIME_TO_CONNECT: Duration = Duration::from_secs(3);
const TIME_TO_ACKNOWLEDGE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Settings {
    #[expect(deprecated, reason = "the HTTP client is built on ring, and one crypto library is enough")]
    pub fn from_url(url: &Url) -> Result<Self, String> {
        let option = |wanted| url.query_pairs().find(|(name, _)| name == wanted).map(|(_, value)| value.into_owned());
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let is_ours = |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let rest: Vec<_> =
            url.query().into_iter().flat_map(|query| query.split('&')).filter(|pair| !is_ours(pair)).collect();
        let plain = format!("{}?{}", &url[..url::Position::AfterPath], rest.join("&"));
        let mut config: Config =
            plain.parse().map_err(|error| format!("the URL is wrong: {}", super::cause(&error)))?;
        let is_local = config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
            Host::Unix(_) => true,
        });
        let is_encrypted = match option("sslmode").map(|mode| mode.to_lowercase()).as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => !is_local,
            Some(_) => return Err("sslmode must be disable, require, verify-ca or verify-full".to_owned()),
        };
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable }).application_name("crossdex");
        config.connect_timeout(TIME_TO_CONNECT).tcp_user_timeout(TIME_TO_ACKNOWLEDGE);
        config.keepalives_idle(TIME_TO_ACKNOWLEDGE).keepalives_interval(TIME_TO_CONNECT);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match option("sslrootcert").filter(|file| file != "system") {
            Some(file) => CertificateDer::pem_file_iter(&file)
                .and_then(Iterator::collect)
                .map_err(|error| format!("cannot read sslrootcert {file}: {error}"))?,
            None if is_encrypted => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        });
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions();
        let tls = builder.map_err(|error| error.to_string())?.with_root_certificates(roots).with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub fn advice(&self, cause: &str) -> String {
        if self.config.get_ssl_mode() == SslMode::Require && (cause.contains("certificate") || cause.contains("TLS")) {
            return format!(
                "{cause}; name the server's CA with sslrootcert=FILE, or do without TLS with sslmode=disable"
            );
        }
        cause.to_owned()
    }
}
