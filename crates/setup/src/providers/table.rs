//! The model table that `crossdex models --update` keeps in the state folder.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use crossdex_gateway::{ModelTable, is_loopback, table};
use crossdex_session::Time;
use url::Url;

use crate::home;

const FILE: &str = "models.tsv";
const LARGEST_SOURCE: usize = 64 << 20;

/// Where the updated table is kept.
pub fn file() -> Option<std::path::PathBuf> {
    Some(home::state_path()?.join(FILE))
}

pub(super) fn load() -> Arc<ModelTable> {
    let updated = file().and_then(|file| std::fs::read_to_string(file).ok());
    Arc::new(updated.map(ModelTable::with_update).unwrap_or_default())
}

/// `source` is a URL or a file. Returns the number of models.
pub async fn update(source: Option<&str>) -> Result<usize> {
    let source = source.unwrap_or(table::SOURCE_URL).trim();
    let json = match Url::parse(source) {
        Ok(url) if url.scheme().starts_with("http") => download(url).await,
        _ => std::fs::read_to_string(source).map_err(Into::into),
    };
    let converted = json.and_then(|json| {
        table::convert(&json, &Time::now().day()).map_err(|trouble| anyhow!(trouble))
    });
    let text = converted
        .with_context(|| format!("the model table stays as it was: cannot use {source}"))?;
    home::write_private(&home::state()?.join(FILE), text.as_bytes())?;
    Ok(text.lines().filter(|line| !line.starts_with('#')).count())
}

async fn download(url: Url) -> Result<String> {
    let mut client = reqwest::Client::builder().timeout(Duration::from_secs(120));
    if url.host_str().is_some_and(is_loopback) {
        client = client.no_proxy();
    }
    let mut response = client.build()?.get(url).send().await?.error_for_status()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= LARGEST_SOURCE,
            "it is over {} MiB",
            LARGEST_SOURCE >> 20
        );
    }
    Ok(String::from_utf8(body)?)
}
