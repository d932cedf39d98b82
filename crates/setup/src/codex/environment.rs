//! The environment of an agent, whose shell can read all of it.

use std::ffi::OsString;
use std::path::Path;

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};

pub use crossdex_session::Variables;

/// What describes the user and the machine. A name that ends in `_` stands for all that start so.
const OF_NO_PROJECT: [&str; 23] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "PATH",
    "LANG",
    "LC_",
    "TZ",
    "TERM",
    "TMPDIR",
    "XDG_",
    "CODEX_HOME",
    "CROSSDEX_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_",
    "NODE_EXTRA_CA_CERTS",
    "SSH_AUTH_SOCK",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

/// With one of these, an agent could approve its own commands.
const HOST_TOKENS: [&str; 4] = [
    "CROSSDEX_TOKEN",
    "DIGITALOCEAN_ACCESS_TOKEN",
    "CROSSDEX_STORE",
    "CROSSDEX_WEBHOOK",
];

/// Providers' keys, by the variables that may hold them and by their values.
#[derive(Clone, Default)]
pub struct Keys {
    pub variables: Vec<String>,
    pub values: Vec<SecretString>,
    /// Variables with the host's own secrets, which no agent can ask for.
    pub of_the_host: Vec<&'static str>,
}

impl Keys {
    /// Removes the host's token, and every key whose variable is not `needed`.
    pub fn withhold(&self, environment: &mut Variables, needed: &[&str]) {
        environment.retain(|name, value| {
            let name = name.to_string_lossy();
            let value = value.to_string_lossy();
            let is_key = self.variables.iter().any(|variable| *variable == name)
                || self
                    .values
                    .iter()
                    .map(ExposeSecret::expose_secret)
                    .any(|key| key.len() > 5 && key == value.trim());
            !HOST_TOKENS
                .iter()
                .chain(&self.of_the_host)
                .any(|own| *own == name)
                && (!is_key || needed.contains(&&*name))
        });
    }
}

/// For a session that no local command has driven, on a host that some project's shell started.
pub fn of_no_project(environment: &Variables) -> Variables {
    let is_kept = |name: &OsString| {
        let name = name.to_string_lossy().to_uppercase();
        OF_NO_PROJECT
            .iter()
            .any(|kept| name == *kept || (kept.ends_with('_') && name.starts_with(kept)))
    };
    let mut kept = environment.clone();
    kept.retain(|name, _| is_kept(name));
    let projects = ["VIRTUAL_ENV", "DIRENV_DIR"].map(|name| {
        environment
            .get(&OsString::from(name))
            .map(|folder| folder.to_string_lossy())
    });
    // direnv writes a dash before its folder.
    let is_a_projects = |folder: &Path| {
        projects
            .iter()
            .flatten()
            .filter(|project| project.len() > 2)
            .any(|project| folder.starts_with(project.trim_start_matches('-')))
    };
    if let Some(path) = kept.get_mut(&OsString::from("PATH")) {
        *path = std::env::join_paths(
            std::env::split_paths(path).filter(|folder| !is_a_projects(folder)),
        )
        .unwrap_or_default();
    }
    kept
}

/// Codex sends even loopback traffic through a proxy. It reads the upper-case list, and commands
/// may read the other.
pub fn reach_loopback_directly(environment: &mut Variables) {
    let lists = ["NO_PROXY", "no_proxy"].map(|list| {
        environment
            .get(&OsString::from(list))
            .cloned()
            .unwrap_or_default()
    });
    let lists = lists.map(|hosts| hosts.to_string_lossy().into_owned());
    let hosts = lists
        .iter()
        .flat_map(|hosts| hosts.split(','))
        .map(str::trim)
        .filter(|host| !host.is_empty());
    let hosts: IndexSet<_> = hosts.chain(["127.0.0.1"]).collect();
    // To curl and others, `*` means every host only when it stands alone.
    let list = if hosts.contains("*") {
        "*".to_owned()
    } else {
        Vec::from_iter(hosts).join(",")
    };
    environment.insert("NO_PROXY".into(), list.into());
}
