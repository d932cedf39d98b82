//! Calls that the host makes to an address which a user has given it.

use std::time::Duration;

use url::Url;

use crate::site::is_loopback;

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

fn is_on_this_machine(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// Reads a URL that a secret may be sent to: one with TLS, or on this machine.
pub fn private_url(text: &str) -> Option<Url> {
    let url = Url::parse(text.trim()).ok()?;
    (url.scheme() == "https" || (url.scheme() == "http" && is_on_this_machine(&url))).then_some(url)
}

/// A client for short calls to this URL. It follows no redirect.
pub fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    let client = reqwest::Client::builder()
        .timeout(TIME_TO_ANSWER)
        .tls_built_in_root_certs(url.scheme() == "https")
        .redirect(reqwest::redirect::Policy::none());
    if is_on_this_machine(url) {
        client.no_proxy().build()
    } else {
        client.build()
    }
}
