//! The page of requests: totals, charts, and the latest ones.

use axum::extract::Query;
use crossdex_server::access::OWNER;
use crossdex_store::report::{self, dollars};
use crossdex_store::{Grouping, RequestOutcome, RequestRow};
use maud::{Markup, html};
use serde::Deserialize;

use crate::charts;
use crate::format::{ago, cache_hits, duration, short};
use crate::state::{Hosted, Reply};

const LISTED: u64 = 100;
const PERIODS: [u32; 3] = [7, 30, 90];
/// A reply that comes at once has no rate worth showing.
const SHORTEST_STREAM_MS: u64 = 20;

#[derive(Deserialize)]
pub(crate) struct Period {
    days: Option<u32>,
}

fn percent(rate: Option<f64>) -> String {
    rate.map_or("–".to_owned(), |rate| format!("{rate:.0}%"))
}

pub(crate) async fn page(host: Hosted, Query(period): Query<Period>) -> Reply<String> {
    let days = period
        .days
        .filter(|days| PERIODS.contains(days))
        .unwrap_or(PERIODS[0]);
    let totals = host
        .store
        .usage
        .totals(&[Grouping::Day, Grouping::Model], report::since(days))
        .await?;
    let (sum, requests) = (
        report::sum(&totals),
        host.store.usage.requests(LISTED).await?,
    );
    let page = html! {
        div.line {
            h1 { "Requests" }
            nav.tabs aria-label="Period" {
                @for period in PERIODS {
                    a id=(format!("days-{period}")) href=(format!("#/requests?days={period}")) aria-current=[(period == days).then_some("page")] { (period) " days" }
                }
            }
        }
        @if requests.is_empty() {
            p.empty { "No requests yet. Each one through " code { "crossdex run" } " or this host's gateway shows here." }
        } @else {
            dl.totals {
                div { dt { "Requests" } dd { (sum.requests) @if sum.failed > 0 { " " small { (sum.failed) " failed" } } } }
                div { dt { "Tokens in / out" } dd { (short(sum.tokens.input_tokens as f64)) " / " (short(sum.tokens.output_tokens as f64)) } }
                div { dt { "Cache hits" } dd { (percent(cache_hits(sum.tokens))) } }
                div { dt { "Cost" } dd { (report::cost(&sum)) } }
            }
            (charts::charts(&totals, days))
            h2 { "Latest" }
            table.requests {
                thead { tr { @for heading in ["Model", "When", "First token", "Tokens/s", "In", "Out", "Cache hits", "Cost"] { th scope="col" { (heading) } } } }
                @for request in &requests { (row(request)) }
            }
        }
    };
    Ok(page.0)
}

fn row(request: &RequestRow) -> Markup {
    let streamed = request
        .first_token_ms
        .map(|first| request.took_ms.saturating_sub(first));
    let streamed =
        streamed.filter(|ms| *ms >= SHORTEST_STREAM_MS && request.tokens.output_tokens > 0);
    let rate = streamed.map(|ms| short(request.tokens.output_tokens as f64 * 1e3 / ms as f64));
    let is_answered = request.outcome == RequestOutcome::Answered;
    let count = |tokens: u64| is_answered.then(|| short(tokens as f64));
    let cells = [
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
                }
                td { (ago(request.time)) }
                @for (label, value) in cells { td data-label=(label) { (value.as_deref().unwrap_or("–")) } }
            }
            @if request.error.is_some() || !request.repairs.is_empty() {
                tr { td.remarks colspan="8" {
                    @if let Some(error) = &request.error { p.bad { (error) } }
                    @for repair in &request.repairs { p { "Repair: " (repair) } }
                } }
            }
        }
    }
}
