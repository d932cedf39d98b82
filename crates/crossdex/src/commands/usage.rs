//! `crossdex usage`.

use std::process::ExitCode;

use anyhow::Result;
use crossdex_session::Time;
use crossdex_setup::{one_line, store};
use crossdex_store::report::{cost, since, sum};
use crossdex_store::{Grouping, Totals};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use crate::cli::{By, UsageArguments};
use crate::output::{self, print, print_json, table};

const SESSION_NAME: &str = "name";

/// Runs the command.
pub async fn usage(arguments: UsageArguments) -> Result<ExitCode> {
    let address = arguments.store.address()?;
    if arguments.store.store.is_some() {
        store::check_exists(&address)?;
    }
    let (mut names, groupings): (Vec<_>, Vec<_>) = IndexSet::<_>::from_iter(arguments.by)
        .iter()
        .map(|by| match by {
            By::Day => ("day", Grouping::Day),
            By::Model => ("model", Grouping::Model),
            By::Thread => ("thread", Grouping::Thread),
            By::Token => ("token", Grouping::Token),
            By::Folder => ("folder", Grouping::Folder),
        })
        .unzip();
    let store = store::visit(&address).await?;
    let mut rows = store
        .usage
        .totals(&groupings, arguments.days.map_or(Time(0), since))
        .await?;
    let thread = groupings
        .iter()
        .position(|grouping| *grouping == Grouping::Thread);
    if let Some(place) = thread {
        let sessions = store.usage.names().await?;
        for row in &mut rows {
            row.keys
                .push(sessions.get(&row.keys[place]).cloned().unwrap_or_default());
        }
        names.push(SESSION_NAME);
    }
    match &rows[..] {
        _ if arguments.json => print_json(
            &rows
                .iter()
                .map(|row| record(&names, row))
                .collect::<Vec<_>>(),
        ),
        _ if arguments.csv => output::write(&as_csv(&names, &rows)?),
        [] => print(
            "No usage yet. Each request through `crossdex run`, `attach` or `serve` is counted.",
        ),
        _ => print(&as_table(&names, &rows)),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn record(names: &[&str], totals: &Totals) -> Map<String, Value> {
    let key = |place| {
        json!(
            totals
                .keys
                .get(place)
                .filter(|key: &&String| !key.is_empty())
        )
    };
    let keys = names
        .iter()
        .enumerate()
        .map(|(place, name)| (*name, key(place)));
    let figures = [
        ("requests", json!(totals.requests)),
        ("failed", json!(totals.failed)),
        ("input_tokens", json!(totals.tokens.input_tokens)),
        ("cached_tokens", json!(totals.tokens.cached_input_tokens)),
        ("output_tokens", json!(totals.tokens.output_tokens)),
        ("reasoning_tokens", json!(totals.tokens.reasoning_tokens)),
        (
            "cost_usd",
            json!(totals.cost.map(|cost| (cost * 1e9).round() / 1e9)),
        ),
        ("unpriced_requests", json!(totals.unpriced)),
        ("estimated_requests", json!(totals.estimated)),
    ];
    // It comes last, so that the other columns of a CSV keep their places.
    let (session_name, keys): (Vec<_>, Vec<_>) = keys.partition(|(name, _)| *name == SESSION_NAME);
    keys.into_iter()
        .chain(figures)
        .chain(session_name)
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn as_csv(names: &[&str], rows: &[Totals]) -> Result<String> {
    let cell = |value: &Value| match value {
        // A spreadsheet would take it for a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", one_line(text))
        }
        Value::String(text) => one_line(text),
        Value::Null => String::new(),
        number => number.to_string(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(record(names, &Totals::default()).keys())?;
    rows.iter()
        .try_for_each(|row| writer.write_record(record(names, row).values().map(cell)))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn as_table(names: &[&str], rows: &[Totals]) -> String {
    let total = Totals {
        keys: (0..names.len())
            .map(|place| if place == 0 { "total" } else { " " }.to_owned())
            .collect(),
        ..sum(rows)
    };
    // A session's name comes last, so that the other columns keep their places.
    let (keys, last) = names.split_at(
        names
            .iter()
            .position(|name| *name == SESSION_NAME)
            .unwrap_or(names.len()),
    );
    let headings = keys
        .iter()
        .chain(&["requests", "failed", "input", "cached", "output", "cost"])
        .chain(last)
        .map(|name| name.to_uppercase());
    let cells = |row: &Totals| {
        let or_none = |key: &String| {
            if key.is_empty() {
                "(none)".to_owned()
            } else {
                key.clone()
            }
        };
        let (keys, last) = row.keys.split_at(keys.len());
        let counts = [
            row.requests,
            row.failed,
            row.tokens.input_tokens,
            row.tokens.cached_input_tokens,
            row.tokens.output_tokens,
        ];
        keys.iter()
            .map(or_none)
            .chain(counts.map(|count| count.to_string()))
            .chain([cost(row)])
            .chain(last.iter().cloned())
            .collect()
    };
    let headings: Vec<_> = headings.collect();
    let text = table(
        &headings.iter().map(String::as_str).collect::<Vec<_>>(),
        rows.iter().chain([&total]).map(cells),
    );
    match total.estimated {
        0 => text,
        count => format!(
            "{text}\n\nThe tokens of {count} of these requests are estimated, as the provider did not give them."
        ),
    }
}
