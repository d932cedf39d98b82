//! The variables that a sealed program gets.

use std::ffi::OsStr;
use std::net::SocketAddr;

use crossdex_session::Variables;

/// They describe the user. A name that ends in `_` stands for all that start so.
const OF_THE_USER: &str = "HOME USER LOGNAME SHELL PATH LANG LANGUAGE LC_ TZ TERM COLORTERM NO_COLOR CI EMAIL \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL \
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME";
/// They describe toolchains, and hold no secret but for a password in a URL.
const OF_TOOLCHAINS: &str = "RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL CARGO_HOME RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE \
    GOROOT GOPATH GOMODCACHE GOFLAGS GOPROXY GOPRIVATE GONOSUMDB GOSUMDB GOTOOLCHAIN CGO_ENABLED \
    NVM_DIR NVM_BIN VOLTA_HOME FNM_DIR PNPM_HOME BUN_INSTALL NODE_PATH NODE_ENV NPM_CONFIG_REGISTRY NPM_CONFIG_CACHE COREPACK_HOME \
    PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYTHONPATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CACHE_DIR UV_INDEX_URL UV_DEFAULT_INDEX UV_CACHE_DIR UV_PYTHON UV_PYTHON_INSTALL_DIR \
    JAVA_HOME GRADLE_USER_HOME SDKMAN_DIR RBENV_ROOT GEM_HOME GEM_PATH ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR DOTNET_ROOT \
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH";
/// They name the files with the certificates that the user trusts.
pub(crate) const OF_CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
    CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO NIX_SSL_CERT_FILE";
const OF_PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Keeps those that describe the user and the toolchains, and those that are allowed.
pub fn narrow(variables: &mut Variables, is_allowed: impl Fn(&str) -> bool) {
    variables.retain(|name, value| {
        let name = name.to_string_lossy();
        if is_allowed(&name) {
            return true;
        }
        let name = name.to_uppercase();
        let mut kept = [OF_THE_USER, OF_TOOLCHAINS, OF_CERTIFICATES]
            .into_iter()
            .flat_map(str::split_whitespace);
        if let Some(text) = value.to_str() {
            *value = without_logins(text).into();
        }
        kept.any(|kept| name == kept || (kept.ends_with('_') && name.starts_with(kept)))
    });
}

/// Whether a variable is about the user's own proxy.
pub fn is_of_a_proxy(name: &str) -> bool {
    let name = name.to_uppercase();
    name == "NO_PROXY" || OF_PROXIES.contains(&name.as_str())
}

/// The text with no user or password in any of its URLs.
pub fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        let end = part.find(['/', ' ', '\n']).unwrap_or(part.len());
        let host = part[..end].rfind('@').map_or(0, |sign| sign + 1);
        done + "://" + &part[host..]
    })
}

/// Sends all but the seal's own loopback to its proxy.
pub(crate) fn point_at_proxy(variables: &mut Variables, proxy: SocketAddr, has_hosts: bool) {
    let proxies = OF_PROXIES.map(|name| (name, format!("http://{proxy}")));
    let direct = ("NO_PROXY", "localhost,127.0.0.1,::1".to_owned());
    for (name, value) in proxies.into_iter().chain([direct]) {
        variables.insert(name.to_lowercase().into(), value.clone().into());
        variables.insert(name.into(), value.into());
    }
    // With it, some versions of Node print a warning at every start.
    if has_hosts {
        variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    }
}

/// Those that have been set on a command.
pub fn of(command: &std::process::Command) -> Variables {
    let owned = |(name, value): (&OsStr, Option<&OsStr>)| Some((name.into(), value?.into()));
    command.get_envs().filter_map(owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_and_allowed_variables_stay_and_urls_lose_their_passwords() {
        let mut variables: Variables = [
            ("LC_ALL", "C"),
            ("GITHUB_TOKEN", "secret"),
            ("CARGO_REGISTRY_TOKEN", "secret"),
            ("SSH_AUTH_SOCK", "/run/agent"),
            ("GOPROXY", "https://u:p@ss@a.test/x@y,https://t@b.test"),
            ("DATABASE_URL", "postgres://u:p@db/x"),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
        narrow(&mut variables, |name| name == "DATABASE_URL");
        let mut kept = Vec::from_iter(variables.values().map(|value| value.to_str().unwrap()));
        kept.sort();
        assert_eq!(
            kept,
            [
                "C",
                "https://a.test/x@y,https://b.test",
                "postgres://u:p@db/x"
            ]
        );
    }
}
