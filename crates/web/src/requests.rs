//! The page of requests: totals, charts, and the latest ones.

use std::collections::{HashMap, HashSet};

use axum::extract::Query;
use crossdex_server::access::OWNER;
use crossdex_session::Time;
use crossdex_store::report::{self, dollars};
use crossdex_store::{Grouping, RequestOutcome, RequestRow, Totals};
use maud::{Markup, html};
use serde::Deserialize;

use crate::charts;
use crate::format::{ago, cache_hits, duration, in_groups, short};
use crate::heading::title;
use crate::state::{Hosted, Reply, ShownHost};

const LISTED: u64 = 50;
/// In days. Zero is all time.
const PERIODS: [u32; 4] = [7, 30, 90, 0];
const MOST_DAYS_DRAWN: u32 = 90;
/// The cheaper ones share a row.
const SESSIONS_LISTED: usize = 50;
/// A reply that comes at once has no rate worth showing.
const SHORTEST_STREAM_MS: u64 = 20;

/// How each session is shown, by its id.
type Names = HashMap<String, Markup>;

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub(crate) struct Shown {
    days: u32,
    failures: bool,
    page: u32,
}

impl Default for Shown {
    fn default() -> Self {
        Self {
            days: PERIODS[0],
            failures: false,
            page: 0,
        }
    }
}

impl Shown {
    fn link(self, id: &str, is_current: bool, words: &str) -> Markup {
        let Self {
            days,
            failures,
            page,
        } = self;
        html! { a id=(id) href=(format!("#/requests?days={days}&failures={failures}&page={page}")) aria-current=[is_current.then_some("page")] { (words) } }
    }
}

fn percent(rate: Option<f64>) -> String {
    rate.map_or("–".to_owned(), |rate| format!("{rate:.0}%"))
}

pub(crate) async fn page(host: Hosted, Query(shown): Query<Shown>) -> Reply<String> {
    let usage = &host.store.usage;
    let (since, days_drawn) = match shown.days {
        0 => (Time(0), MOST_DAYS_DRAWN),
        days => (report::since(days), days.min(MOST_DAYS_DRAWN)),
    };
    let [mut by_model, mut by_thread] = [
        usage.totals(&[Grouping::Model], since).await?,
        usage.totals(&[Grouping::Thread], since).await?,
    ];
    for rows in [&mut by_model, &mut by_thread] {
        rows.sort_by(|one, other| {
            other
                .cost
                .unwrap_or(0.0)
                .total_cmp(&one.cost.unwrap_or(0.0))
        });
    }
    let by_day = usage
        .totals(
            &[Grouping::Day, Grouping::Model],
            report::since(MOST_DAYS_DRAWN),
        )
        .await?;
    let sum = report::sum(&by_model);
    let requests = usage
        .requests(u64::from(shown.page) * LISTED, LISTED + 1, shown.failures)
        .await?;
    let cheaper = by_thread.split_off(by_thread.len().min(SESSIONS_LISTED));
    let threads = by_thread
        .iter()
        .map(|row| &row.keys[0])
        .chain(requests.iter().flat_map(|request| &request.thread));
    let names = names_of(&host, threads.cloned().collect()).await?;
    let page = html! {
        div.report data-live {
            div.line.wraps {
                h1 { "Requests" }
                nav.tabs aria-label="Period" {
                    @for days in PERIODS {
                        (Shown { days, ..shown }.link(&format!("days-{days}"), days == shown.days, &if days == 0 { "All".to_owned() } else { format!("{days} days") }))
                    }
                }
            }
            dl.totals {
                div { dt { "Requests" } dd { (in_groups(sum.requests)) @if sum.failed > 0 { " " small { a href={ "#/requests?days=" (shown.days) "&failures=true&at=latest" } { (in_groups(sum.failed)) " failed" } } } } }
                div { dt { "Tokens in / out" } dd { (short(sum.tokens.input_tokens as f64)) " / " (short(sum.tokens.output_tokens as f64)) } }
                div { dt { "Cache hits" } dd { (percent(cache_hits(sum.tokens))) } }
                div { dt { "Cost" } dd { (report::cost(&sum)) } }
            }
            (charts::charts(&by_day, &by_model, days_drawn))
            details #by-day {
                summary { "The charts' figures" }
                @let first = report::since(days_drawn).day();
                (table("Day and model", by_day.iter().rev().filter(|row| row.keys[0] >= first).map(|row| (html! { (row.keys.join(" ")) }, row))))
            }
            section #by-model { h2 { "By model" } (table("Model", by_model.iter().map(|row| (html! { (row.keys[0]) }, row)))) }
            section #by-session {
                h2 { "By session" }
                @let rest = (!cheaper.is_empty()).then(|| report::sum(&cheaper));
                @let rest = rest.iter().map(|sum| (html! { (cheaper.len()) " cheaper ones" }, sum));
                (table("Session", by_thread.iter().map(|row| (session(&row.keys[0], &names), row)).chain(rest)))
            }
            (latest(&requests, &names, shown))
        }
    };
    Ok(page.0)
}

/// With the columns of `crossdex usage`.
fn table<'t>(heading: &str, rows: impl Iterator<Item = (Markup, &'t Totals)>) -> Markup {
    const COLUMNS: [&str; 6] = ["Requests", "Failed", "Input", "Cached", "Output", "Cost"];
    html! {
        table.requests {
            thead { tr { th scope="col" { (heading) } @for column in COLUMNS { th scope="col" { (column) } } } }
            @for (name, row) in rows {
                @let counts = [row.requests, row.failed, row.tokens.input_tokens, row.tokens.cached_input_tokens, row.tokens.output_tokens];
                @let cells = counts.into_iter().map(in_groups).chain([report::cost(row)]);
                tbody { tr { th scope="row" { (name) } @for (column, cell) in COLUMNS.iter().zip(cells) { td data-label=(column) { (cell) } } } }
            }
        }
    }
}

async fn names_of(host: &ShownHost, threads: HashSet<String>) -> crossdex_session::Result<Names> {
    let mut names = Names::new();
    for (thread, name) in host.store.usage.names().await? {
        if let (true, Ok(id)) = (threads.contains(&thread), thread.parse()) {
            let shown = match host.store.logs.load(id).await {
                Ok(stored) => {
                    html! { a href={ "#/sessions/" (thread) } { (title(&stored.session)) } }
                }
                Err(_) => html! { (name) " (deleted)" },
            };
            names.insert(thread, shown);
        }
    }
    Ok(names)
}

fn session(thread: &str, names: &Names) -> Markup {
    html! {
        @match names.get(thread) {
            Some(name) => (name),
            None if thread.is_empty() => "(none)",
            None => (thread),
        }
    }
}

/// `requests` has one more than is listed, if there is another page.
fn latest(requests: &[RequestRow], names: &Names, shown: Shown) -> Markup {
    html! {
        section #latest {
            div.line.wraps {
                h2 { "Latest" }
                nav.tabs aria-label="Which requests" {
                    (Shown { failures: false, page: 0, ..shown }.link("every-request", !shown.failures, "All"))
                    (Shown { failures: true, page: 0, ..shown }.link("failures", shown.failures, "Failures"))
                    @if shown.page > 0 { (Shown { page: shown.page - 1, ..shown }.link("newer", false, "Newer")) }
                    @if requests.len() as u64 > LISTED { (Shown { page: shown.page.saturating_add(1), ..shown }.link("older", false, "Older")) }
                }
            }
            @if requests.is_empty() {
                p.empty { "None. Each request through " code { "crossdex run" } " or this host's gateway shows here for 30 days." }
            } @else {
                table.requests {
                    thead { tr { @for heading in ["Model", "Session", "When", "Status", "First token", "Tokens/s", "In", "Out", "Cache hits", "Cost"] { th scope="col" { (heading) } } } }
                    @for request in requests.iter().take(LISTED as usize) { (row(request, names)) }
                }
            }
        }
    }
}

fn row(request: &RequestRow, names: &Names) -> Markup {
    let streamed = request
        .first_token_ms
        .map(|first| request.took_ms.saturating_sub(first));
    let streamed =
        streamed.filter(|ms| *ms >= SHORTEST_STREAM_MS && request.tokens.output_tokens > 0);
    let rate = streamed.map(|ms| short(request.tokens.output_tokens as f64 * 1e3 / ms as f64));
    let is_answered = request.outcome == RequestOutcome::Answered;
    let count = |tokens: u64| (is_answered || tokens > 0).then(|| short(tokens as f64));
    let cells = [
        ("Status", request.status.map(|status| status.to_string())),
        ("First token", request.first_token_ms.map(duration)),
        ("Tokens/s", rate),
        ("In", count(request.tokens.input_tokens)),
        ("Out", count(request.tokens.output_tokens)),
        ("Cache hits", Some(percent(cache_hits(request.tokens)))),
        (
            "Cost",
            request
                .cost
                .map(|cost| {
                    format!(
                        "{}{}",
                        if request.is_estimated() { "~" } else { "" },
                        dollars(cost)
                    )
                })
                .or_else(|| request.first_token_ms.map(|_| "unknown".to_owned())),
        ),
    ];
    html! {
        tbody {
            tr {
                th scope="row" {
                    (request.model)
                    @if let Some(token) = request.token.as_ref().filter(|name| *name != OWNER) { " " span.badge { (token) } }
                    @if request.outcome == RequestOutcome::Cancelled { " " span.state { "cancelled" } }
                    @if request.outcome == RequestOutcome::Unfinished { " " span.state { "unfinished" } }
                }
                td data-label="Session" { (session(request.thread.as_deref().unwrap_or_default(), names)) }
                td data-label="When" { (ago(request.time)) }
                @for (label, value) in cells { td data-label=(label) { (value.as_deref().unwrap_or("–")) } }
            }
            @if request.error.is_some() || !request.repairs.is_empty() {
                tr { td.remarks colspan="10" {
                    @if let Some(error) = &request.error { p.bad { (error) } }
                    @for repair in &request.repairs { p { "Repair: " (repair) } }
                } }
            }
        }
    }
}
