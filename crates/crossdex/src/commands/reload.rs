//! `crossdex reload`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use crossdex_setup::home;

use super::status::describe;
use crate::client::{local, own_host, setup};
use crate::output::print;

/// Runs the command.
pub async fn reload() -> Result<ExitCode> {
    let Some(note) = local::find(&home::state()?).await? else {
        return print("No host is running. The next one will read the config file.")
            .map(|()| ExitCode::SUCCESS);
    };
    let host = own_host(note.url).await?;
    let before = host.setup().await?;
    let after = host.reload(&setup::keys_for(&before)).await?;
    if let Some(error) = after.error {
        bail!("the host keeps its old config: {error}");
    }
    print(&format!("Reloaded.\n{}", describe(&after).join("\n"))).map(|()| ExitCode::SUCCESS)
}
