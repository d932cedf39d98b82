//! crossdex's own secrets beside the providers' keys: their values, and the files that hold them.

use std::fs;
use std::path::{Path, PathBuf};

use crossdex_store::StoreAddress;
use secrecy::{ExposeSecret, SecretString};

use crate::config::Config;
use crate::providers::stored_keys;
use crate::variables::variable;
use crate::{home, own_token};

/// The stored keys, the host's token, the webhook and the way into the store. `store` is the value of `--store`.
pub fn values(config: &Config, store: Option<&str>) -> Vec<SecretString> {
    let mut values = stored_keys::values();
    let stored_token = token_file().and_then(|file| fs::read_to_string(file).ok());
    values.extend(stored_token.map(|token| token.trim().to_owned()));
    values.extend(
        [own_token::VARIABLE, "CROSSDEX_WEBHOOK"]
            .into_iter()
            .filter_map(variable),
    );
    values.extend(config.webhook.as_ref().map(ToString::to_string));
    let stores = [
        store.map(str::to_owned),
        variable("CROSSDEX_STORE"),
        config.store.clone(),
    ];
    for written in stores.into_iter().flatten() {
        if let Ok(StoreAddress::Postgres(url)) = written.parse() {
            // The URL first, since a password that looks like a word is masked only in it.
            values.extend(url.password().map(|_| written));
            values.extend(url.password().map(str::to_owned));
            values.extend(variable("PGPASSWORD"));
        }
    }
    values.into_iter().map(SecretString::from).collect()
}

fn token_file() -> Option<PathBuf> {
    Some(home::state_path()?.join(own_token::FILE))
}

/// The files of the keys and the token, and the config file if it holds one of these secrets.
pub fn files(named_config: Option<&Path>, secrets: &[SecretString]) -> Vec<PathBuf> {
    let holds_one = |file: &PathBuf| {
        let text = fs::read_to_string(file).unwrap_or_default();
        secrets
            .iter()
            .any(|secret| text.contains(secret.expose_secret()))
    };
    let configs = named_config
        .map(Path::to_owned)
        .into_iter()
        .chain(home::config_file());
    let files = stored_keys::file().into_iter().chain(token_file());
    files
        .chain(configs.filter(holds_one))
        .filter_map(|file| file.canonicalize().ok())
        .collect()
}
