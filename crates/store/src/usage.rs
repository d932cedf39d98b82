//! One row for each gateway request, and their sums. Days are in UTC.

use std::collections::HashMap;
use std::sync::Arc;

use crossdex_session::Session;
use crossdex_session::{Result, Time, Tokens};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::fault::Done;
use crate::sql::{Mode, Row, cells, variant_name};

/// Whatever a provider claims, sums must not overflow.
const MOST_TOKENS: u64 = 1 << 32;
/// Among a row's repairs. It is stored, so it must not change.
const ESTIMATED: &str = "estimated the token counts";

const UNPRICED: &str = "(first_token IS NOT NULL OR input > 0) AND cost IS NULL";

/// Whose requests are summed.
#[derive(Clone)]
pub enum Spender {
    Everyone,
    Thread(String),
    Token(String),
}

/// One request through the gateway. It holds no conversation text.
#[derive(Clone, Debug)]
pub struct RequestRow {
    /// Makes a second try at writing it harmless.
    pub id: uuid::Uuid,
    pub time: Time,
    pub model: String,
    pub thread: Option<String>,
    pub token: Option<String>,
    pub outcome: RequestOutcome,
    pub tokens: Tokens,
    pub cost: Option<f64>,
    pub took_ms: u64,
    pub first_token_ms: Option<u64>,
    pub repairs: Vec<String>,
    pub error: Option<String>,
}

impl RequestRow {
    pub fn mark_as_estimated(&mut self) {
        self.repairs.push(ESTIMATED.to_owned());
    }

    pub fn is_estimated(&self) -> bool {
        self.repairs.iter().any(|repair| repair == ESTIMATED)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestOutcome {
    Answered,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Day,
    Model,
    Thread,
    Token,
    Folder,
}

/// The sums of one group of requests.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// One for each grouping. Empty where a request had none.
    pub keys: Vec<String>,
    pub requests: u64,
    pub failed: u64,
    pub tokens: Tokens,
    /// Of the requests whose price is known, if any is.
    pub cost: Option<f64>,
    /// Requests that had output, and whose price or usage is unknown.
    pub unpriced: u64,
    /// Requests whose token counts are estimates.
    pub estimated: u64,
}

impl Totals {
    pub fn add(&mut self, more: &Self) {
        self.requests += more.requests;
        self.failed += more.failed;
        self.unpriced += more.unpriced;
        self.estimated += more.estimated;
        self.tokens.add(more.tokens);
        self.cost = self
            .cost
            .into_iter()
            .chain(more.cost)
            .reduce(|sum, cost| sum + cost);
    }
}

/// One row for each of the gateway's requests.
pub struct UsageRows(pub(crate) Arc<Database>);

impl UsageRows {
    pub async fn add_requests(&self, requests: &[RequestRow]) -> Result<()> {
        let row = |request: RequestRow| {
            let Tokens {
                input_tokens,
                cached_input_tokens,
                output_tokens,
                reasoning_tokens,
            } = request.tokens;
            let counts = [
                input_tokens,
                cached_input_tokens,
                output_tokens,
                reasoning_tokens,
            ]
            .map(|count| count.min(MOST_TOKENS).into());
            let repairs = serde_json::json!(request.repairs).to_string();
            let head = cells![
                request.id,
                request.time,
                request.model,
                request.thread,
                request.token,
                variant_name(request.outcome)
            ];
            [
                head,
                counts.into(),
                cells![
                    request.cost,
                    request.took_ms,
                    request.first_token_ms,
                    repairs,
                    request.error
                ],
            ]
            .concat()
        };
        let rows: Vec<_> = requests.iter().cloned().map(row).collect();
        let insert = "INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) ON CONFLICT DO NOTHING";
        self.0
            .write(
                move |sql| async move { sql.execute_each(insert, rows.into_iter().map(Ok)).await },
            )
            .await
    }

    /// For a thread that is no session.
    pub async fn note_folder(&self, thread: String, folder: String) -> Result<()> {
        let insert = "INSERT INTO threads VALUES ($1, NULL, $2) ON CONFLICT DO NOTHING";
        self.0
            .write(move |sql| async move { sql.execute(insert, cells![thread, folder]).await })
            .await
    }

    /// Of the threads that are sessions or once were, by their ids.
    pub async fn names(&self) -> Result<HashMap<String, String>> {
        let select = "SELECT id, name FROM threads WHERE name IS NOT NULL";
        let names = self
            .0
            .rows(Mode::Read, select, cells![], |row| {
                Ok((row.text()?, row.text()?))
            })
            .await?;
        Ok(names.into_iter().collect())
    }

    /// In US dollars.
    pub async fn spent(&self, spender: Spender, since: Time) -> Result<f64> {
        let (select, values) = match spender {
            Spender::Everyone => (
                "SELECT sum(cost) FROM requests WHERE time >= $1",
                cells![since],
            ),
            Spender::Thread(id) => (
                "SELECT sum(cost) FROM requests WHERE time >= $1 AND thread = $2",
                cells![since, id],
            ),
            Spender::Token(name) => (
                "SELECT sum(cost) FROM requests WHERE time >= $1 AND token = $2",
                cells![since, name],
            ),
        };
        let mut sums = self
            .0
            .rows(Mode::Read, select, values, Row::maybe_real)
            .await?;
        Ok(sums.pop().flatten().unwrap_or(0.0))
    }

    /// Fills in what each has cost. That stays unknown for an agent on its own login.
    pub async fn with_costs(&self, mut sessions: Vec<Session>) -> Result<Vec<Session>> {
        self.0.read(move |sql| async move {
let select = format!("SELECT sum(cost), count(*) FILTER (WHERE {UNPRICED}) FROM requests WHERE thread = $1");
for session in sessions.iter_mut().filter(|session| !session.is_on_own_login()) {
if let Some(mut row) = sql.row(&select, cells![session.session_id]).await? {
let (cost, unpriced) = (row.maybe_real()?, row.number()?);
session.cost_usd = cost.map(|cost| (cost * 1e9).round() / 1e9).or((unpriced == 0).then_some(0.0));
session.unpriced_requests = Some(unpriced);
}
}
Ok(sessions)
}).await
    }

    /// The newest first.
    pub async fn requests(&self, limit: u64) -> Result<Vec<RequestRow>> {
        let select = "SELECT * FROM requests ORDER BY time DESC LIMIT $1";
        let requests = self
            .0
            .rows(Mode::Read, select, cells![limit], |row| {
                Ok(request(row).ok())
            })
            .await?;
        // A damaged row must not hide the others.
        Ok(requests.into_iter().flatten().collect())
    }

    /// In the order of their keys. There must be at least one grouping.
    pub async fn totals(&self, groupings: &[Grouping], since: Time) -> Result<Vec<Totals>> {
        let columns = groupings.iter().map(|grouping| match grouping {
            Grouping::Day => "time / 86400000 * 86400000",
            Grouping::Model => "model",
            Grouping::Thread => "thread",
            Grouping::Token => "token",
            Grouping::Folder => "folder",
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        let sums = ["input", "cached", "output", "reasoning"]
            .map(|count| format!("CAST(sum({count}) AS BIGINT)"))
            .join(", ");
        let select = format!(
            "SELECT {columns}, count(*), count(*) FILTER (WHERE outcome = 'failed'), {sums}, sum(cost), \
            count(*) FILTER (WHERE {UNPRICED}), \
             count(*) FILTER (WHERE repairs LIKE '%\"{ESTIMATED}\"%') \
             FROM requests LEFT JOIN threads ON threads.id = thread WHERE time >= $1 GROUP BY {columns}"
        );
        let rows = self
            .0
            .read(move |sql| async move { sql.rows(&select, cells![since]).await })
            .await?;
        let mut totals = rows
            .into_iter()
            .map(|row| totals(groupings, row))
            .collect::<Done<Vec<_>>>()?;
        totals.sort_by(|one, other| one.keys.cmp(&other.keys));
        Ok(totals)
    }
}

fn request(row: &mut Row) -> Done<RequestRow> {
    Ok(RequestRow {
        id: row.id()?,
        time: Time(row.number()?),
        model: row.text()?,
        thread: row.maybe_text()?,
        token: row.maybe_text()?,
        outcome: row.variant()?,
        tokens: tokens(row)?,
        cost: row.maybe_real()?,
        took_ms: row.number()?,
        first_token_ms: row.maybe_number()?,
        repairs: row.record()?,
        error: row.maybe_text()?,
    })
}

fn totals(groupings: &[Grouping], mut row: Row) -> Done<Totals> {
    let key = |grouping: &Grouping| match grouping {
        Grouping::Day => Ok(Time(row.number()?).day()),
        _ => Ok(row.maybe_text()?.unwrap_or_default()),
    };
    Ok(Totals {
        keys: groupings.iter().map(key).collect::<Done<_>>()?,
        requests: row.number()?,
        failed: row.number()?,
        tokens: tokens(&mut row)?,
        cost: row.maybe_real()?,
        unpriced: row.number()?,
        estimated: row.number()?,
    })
}

fn tokens(row: &mut Row) -> Done<Tokens> {
    Ok(Tokens {
        input_tokens: row.number()?,
        cached_input_tokens: row.number()?,
        output_tokens: row.number()?,
        reasoning_tokens: row.number()?,
    })
}
