//! `crossdex token`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use crossdex_server::access::{BROWSER, OWNER, REFRESH, issue};
use crossdex_session::{Caller, Limit};
use crossdex_setup::{store, tell};
use crossdex_store::{Grant, GrantKind};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::cli::{TokenArguments, TokenCommand};
use crate::output::{print, print_json, table};

const LONGEST_NAME: usize = 64;

/// Runs one of the commands under `token`.
pub async fn token(arguments: TokenArguments) -> Result<ExitCode> {
    let address = arguments.store.address()?;
    let store = store::visit(&address).await?;
    match arguments.command {
        TokenCommand::Add { name, scope, daily_cost } => {
            let name = checked_name(&name)?;
            let token = issue(
                &store,
                GrantKind::Named,
                Caller {
                    name: name.clone(),
                    scope }, None, daily_cost.and_then(Limit::amount))
            .await?;
            tell(&format!(
                "added {name} to {address}; this is the only time that its token is shown"
            ));
            let token = token.0.expose_secret();
            if arguments.json {
                print_json(&json!({ "name": name, "scope": scope, "token": token }))
            } else {
                print(token)
            }
        }
        TokenCommand::List => {
            let grants = store
                .grants
                .grants()
                .await?
                .into_iter()
                .filter(|grant| grant.kind != GrantKind::Link);
            let rows: Vec<_> = grants
                .map(
                    |Grant { caller, created, daily_cost, .. }| json!({ "name": caller.name, "scope": caller.scope, "created": created, "daily_cost": daily_cost }),
                )
                .collect();
            let cells = |row: &serde_json::Value| {
                let texts = ["name", "scope", "created"].map(|member| row[member].as_str().unwrap_or_default().to_owned());
texts.into_iter().chain([row["daily_cost"].as_f64().map(|most| format!("${most} a day")).unwrap_or_default()]).collect()
            };
            match &rows[..] {
                _ if arguments.json => print_json(&rows),
                [] => print("There are no named tokens. `crossdex token add` makes one."),
                _ => print(&table(
                    &["NAME", "SCOPE", "CREATED", "LIMIT"],
                    rows.iter().map(cells),
                )),
            }
        }
        TokenCommand::Revoke { name } => {
            let name = name.trim().to_lowercase();
            ensure!(
                store.grants.revoke(&name).await? > 0,
                "there is no token named {name}; `crossdex token list` shows them"
            );
            // Until every node has noticed.
            tokio::time::sleep(REFRESH * 2).await;
            if arguments.json {
                print_json(&json!({ "revoked": name }))
            } else {
                print(&format!("Revoked {name}."))
            }
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn checked_name(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase();
    let is_plain = name
        .chars()
        .all(|letter| letter.is_alphanumeric() || "._-@".contains(letter));
    ensure!(
        is_plain && (1..=LONGEST_NAME).contains(&name.chars().count()),
        "a token's name has 1 to {LONGEST_NAME} letters, digits and signs of ._-@"
    );
    ensure!(
        name != OWNER && name != BROWSER,
        "the name {name} is crossdex's own; choose another"
    );
    Ok(name)
}
