//! One row for each gateway request, and their sums. Days are in UTC.

use std::collections::HashMap;
use std::sync::Arc;

use crossdex_session::Session;
use crossdex_session::{Result, Time, Tokens};
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::fault::Done;
use crate::sql::{Mode, Row, Sql, cells, variant_name};

/// Whatever a provider claims, sums must not overflow.
const MOST_TOKENS: u64 = 1 << 32;
/// Among a row's repairs. It is stored, and the view `recent_usage` looks for it.
const ESTIMATED: &str = "estimated the token counts";

/// Then a request is only part of its day's sums.
const KEPT_DAYS: u32 = 30;
const COUNTS: [&str; 6] = [
    "requests",
    "failed",
    "input",
    "cached",
    "output",
    "reasoning",
];

/// Whose requests are summed.
#[derive(Clone)]
pub enum Spender {
    EveryoneToday,
    TokenToday(String),
    TriggerToday(uuid::Uuid),
    Thread(String),
    Turn { thread: String, began: Time },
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
    /// The provider's HTTP status, if it answered at all.
    pub status: Option<u16>,
}

impl RequestRow {
    /// Notes that its counts or its cost are our estimate.
    pub fn mark_as_estimated(&mut self) {
        self.repairs.push(ESTIMATED.to_owned());
    }

    /// Whether they are.
    pub fn is_estimated(&self) -> bool {
        self.repairs.iter().any(|repair| repair == ESTIMATED)
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequestOutcome {
    Answered,
    Failed,
    Cancelled,
    /// It is under way, or its process was killed. A later row with its id takes its place.
    Unfinished,
}

/// What a report of usage is summed by.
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
    /// Adds another row to these totals.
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
    /// Writes these rows.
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
                    request.error,
                    request.status.map(u64::from)
                ],
            ]
            .concat()
        };
        let rows: Vec<_> = requests.iter().cloned().map(row).collect();
        let insert = "INSERT INTO requests VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) \
            ON CONFLICT (id) DO UPDATE SET model = $3, thread = $4, token = $5, outcome = $6, input = $7, cached = $8, output = $9, \
            reasoning = $10, cost = $11, took = $12, first_token = $13, repairs = $14, error = $15, status = $16 \
            WHERE requests.outcome = 'unfinished'";
        self.0
            .write(
                move |sql| async move { sql.execute_each(insert, rows.into_iter().map(Ok)).await },
            )
            .await
    }

    /// Turns old rows into sums, a thousand at a time. False if there were none.
    pub async fn roll_up(&self) -> Result<bool> {
        let before = crate::days::since(KEPT_DAYS + 1);
        let mut has_rolled = false;
        while self
            .0
            .count(
                Mode::Read,
                "SELECT id FROM requests WHERE time < $1 LIMIT 1",
                cells![before],
            )
            .await?
            > 0
        {
            self.0
                .write(move |sql| async move { roll_up_some(&sql, before).await })
                .await?;
            has_rolled = true;
        }
        Ok(has_rolled)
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

    /// The folders that have had sessions, deleted ones too.
    pub async fn folders(&self) -> Result<Vec<String>> {
        let select =
            "SELECT DISTINCT folder FROM threads WHERE name IS NOT NULL AND folder IS NOT NULL";
        self.0.rows(Mode::Read, select, cells![], Row::text).await
    }

    /// In US dollars. It reads sums by the day, so its work does not grow with the requests.
    pub async fn spent(&self, spender: Spender) -> Result<f64> {
        let today = crate::days::since(1);
        let of_today = "SELECT sum(cost) FROM spending WHERE kind = $1 AND name = $2 AND day >= $3";
        let (select, values) = match spender {
            Spender::EveryoneToday => (of_today, cells!["everyone", "", today]),
            Spender::TokenToday(name) => (of_today, cells!["token", name, today]),
            Spender::TriggerToday(id) => (
                "SELECT sum(cost) FROM spending WHERE day >= $2 AND kind = 'thread' \
                 AND EXISTS (SELECT 1 FROM trigger_threads WHERE thread = name AND trigger_id = $1)",
                cells![id, today],
            ),
            Spender::Thread(id) => (
                "SELECT sum(cost) FROM (SELECT cost FROM spending WHERE kind = 'thread' AND name = $1 \
                 UNION ALL SELECT cost FROM request_sums WHERE thread = $1) AS sums",
                cells![id],
            ),
            // A turn begins within a day, so its own requests are read.
            Spender::Turn { thread, began } => (
                "SELECT sum(cost) FROM all_usage WHERE thread = $1 AND time >= $2",
                cells![thread, began],
            ),
        };
        let mut sums = self
            .0
            .rows(Mode::Read, select, values, Row::maybe_real)
            .await?;
        Ok(sums.pop().flatten().unwrap_or(0.0))
    }

    /// Fills in what each session has cost. That stays unknown for an agent on its own login.
    pub async fn with_costs(&self, mut sessions: Vec<Session>) -> Result<Vec<Session>> {
        let fill_in = move |sql: Sql| async move {
            for session in sessions
                .iter_mut()
                .filter(|session| !session.is_on_own_login())
            {
                add_cost(&sql, session).await?;
            }
            Ok(sessions)
        };
        self.0.read(fill_in).await
    }

    /// The newest first.
    pub async fn requests(
        &self,
        skipped: u64,
        limit: u64,
        only_failures: bool,
    ) -> Result<Vec<RequestRow>> {
        let select =
            "SELECT * FROM requests WHERE outcome LIKE $3 ORDER BY time DESC LIMIT $1 OFFSET $2";
        let values = cells![limit, skipped, if only_failures { "failed" } else { "%" }];
        let requests = self
            .0
            .rows(Mode::Read, select, values, |row| Ok(request(row).ok()))
            .await?;
        // A damaged row must not hide the others.
        Ok(requests.into_iter().flatten().collect())
    }

    /// In the order of their keys. There must be at least one grouping.
    pub async fn totals(&self, groupings: &[Grouping], since: Time) -> Result<Vec<Totals>> {
        let columns = groupings.iter().map(|grouping| match grouping {
            Grouping::Day => "time / 86400000 * 86400000",
            Grouping::Model => "model",
            Grouping::Thread => "coalesce(thread, '')",
            Grouping::Token => "coalesce(token, '')",
            Grouping::Folder => "folder",
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        let select = format!(
            "SELECT {columns}, {} FROM all_usage LEFT JOIN threads ON threads.id = thread WHERE time >= $1 GROUP BY {columns}",
            sums()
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

/// In the order of `request_sums`.
fn sums() -> String {
    let sum = |count| format!("CAST(sum({count}) AS BIGINT)");
    format!(
        "{}, sum(cost), {}, {}",
        COUNTS.map(sum).join(", "),
        sum("unpriced"),
        sum("estimated")
    )
}

async fn roll_up_some(sql: &Sql, before: Time) -> Done<()> {
    // Two nodes must not count the same rows, and a late row must not slip between the two steps.
    sql.on_postgres("LOCK TABLE requests IN SHARE ROW EXCLUSIVE MODE")
        .await?;
    let oldest = "id IN (SELECT id FROM requests WHERE time < $1 ORDER BY time, id LIMIT 1000)";
    let keys = "time / 86400000 * 86400000, model, coalesce(thread, ''), coalesce(token, '')";
    let added = COUNTS
        .iter()
        .chain(&["unpriced", "estimated"])
        .map(|count| format!("{count} = request_sums.{count} + excluded.{count}"));
    let add = format!(
        "INSERT INTO request_sums SELECT {keys}, {} FROM recent_usage WHERE {oldest} GROUP BY {keys} ON CONFLICT (time, model, thread, token) \
         DO UPDATE SET {}, cost = coalesce(request_sums.cost + excluded.cost, request_sums.cost, excluded.cost)",
        sums(),
        Vec::from_iter(added).join(", ")
    );
    sql.execute(&add, cells![before]).await?;
    sql.execute(
        &format!("DELETE FROM requests WHERE {oldest}"),
        cells![before],
    )
    .await?;
    sql.execute(
        "DELETE FROM spending WHERE day < $1 AND day + 86400000 <= coalesce((SELECT min(time) FROM requests), $1)",
        cells![before],
    )
    .await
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
        status: row
            .maybe_number()?
            .and_then(|status| status.try_into().ok()),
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

async fn add_cost(sql: &Sql, session: &mut Session) -> Done<()> {
    let select = "SELECT sum(cost), CAST(coalesce(sum(unpriced), 0) AS BIGINT) FROM all_usage WHERE thread = $1";
    if let Some(mut row) = sql.row(select, cells![session.session_id]).await? {
        let cost = row.maybe_real()?.map(|cost| (cost * 1e9).round() / 1e9);
        let unpriced = row.number()?;
        session.cost_usd = cost.or((unpriced == 0).then_some(0.0));
        session.unpriced_requests = Some(unpriced);
    }
    let counted = "SELECT CAST(sum(input) AS BIGINT), CAST(sum(cached) AS BIGINT), CAST(sum(output) AS BIGINT), \
        CAST(sum(reasoning) AS BIGINT) FROM all_usage WHERE thread = $1 GROUP BY thread";
    if !session.abilities.counts_all_tokens
        && let Some(mut row) = sql.row(counted, cells![session.session_id]).await?
    {
        session.usage.total = tokens(&mut row)?;
    }
    Ok(())
}

fn tokens(row: &mut Row) -> Done<Tokens> {
    Ok(Tokens {
        input_tokens: row.number()?,
        cached_input_tokens: row.number()?,
        output_tokens: row.number()?,
        reasoning_tokens: row.number()?,
    })
}
