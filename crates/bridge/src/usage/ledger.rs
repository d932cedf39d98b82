//! Admits the gateway's calls, and writes its records to the store in groups, off the requests' tasks.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use crossdex_gateway::{
    Class, Failure, IntendedCall, Origin, Pricing, Record, Recorder, RequestEnd,
};
use crossdex_host::spending::{Barred, Call, Limiter, Price, Sums, TokenLimit};
use crossdex_host::{Host, RunNote, SharedLimits};
use crossdex_server::access::Keyring;
use crossdex_session::{Error, SessionId, Tokens};
use crossdex_store::{RequestOutcome, RequestRow, Spender, Store};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::metrics::GatewayMetrics;
use super::under_way::UnderWay;

/// While the store is away. Later rows are dropped, and counted.
const MOST_WAITING: usize = 20_000;
const LARGEST_GROUP: usize = 1000;
const GATHER_FOR: Duration = Duration::from_millis(250);
const TIME_TO_FLUSH: Duration = Duration::from_secs(5);

/// Whose requests a ledger keeps.
pub enum Spenders {
    /// The threads of `run`, which work in this folder.
    OfARun { folder: String },
    /// A host's sessions, and the holders of its tokens.
    OfAHost {
        host: Arc<Host>,
        keyring: Arc<Keyring>,
    },
    /// The clients of a `serve` that has no store.
    Unnamed,
}

/// The gateway's recorder.
pub struct Ledger {
    pub metrics: GatewayMetrics,
    spenders: Spenders,
    limiter: Limiter,
    store: Shared<BoxFuture<'static, Option<Arc<Store>>>>,
    /// The store and the sessions are used there, and not on the gateway's thread.
    runtime: Handle,
    rows: mpsc::Sender<RequestRow>,
    queued: AtomicU64,
    written: watch::Sender<u64>,
    /// Ends the writer's wait for more rows.
    hurry: Notify,
    /// Other processes may be adding up the same sums.
    has_met_a_ceiling: AtomicBool,
    under_way: Mutex<UnderWay>,
    /// Tells that a request is under way where none was.
    has_begun: Notify,
}

impl Ledger {
    /// Starts the ledger's writer. The store is not asked for until it is needed, and with none only the metrics are kept.
    pub fn start(
        store: impl Future<Output = Option<Arc<Store>>> + Send + 'static,
        limits: SharedLimits,
        spenders: Spenders,
    ) -> Arc<Self> {
        let (rows, waiting) = mpsc::channel(MOST_WAITING);
        let host = match &spenders {
            Spenders::OfAHost { host, .. } => Some(host.clone()),
            _ => None,
        };
        let ledger = Arc::new(Self {
            metrics: GatewayMetrics::default(),
            spenders,
            limiter: Limiter { limits, host },
            store: store.boxed().shared(),
            runtime: Handle::current(),
            rows,
            queued: AtomicU64::default(),
            written: watch::Sender::default(),
            hurry: Notify::new(),
            has_met_a_ceiling: AtomicBool::default(),
            under_way: Mutex::default(),
            has_begun: Notify::new(),
        });
        tokio::spawn(ledger.clone().keep_writing_early_rows());
        tokio::spawn(ledger.clone().keep_writing(waiting));
        ledger
    }

    fn under_way(&self) -> MutexGuard<'_, UnderWay> {
        self.under_way
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn keep_writing_early_rows(self: Arc<Self>) {
        loop {
            if self.under_way().is_empty() {
                self.has_begun.notified().await;
            }
            sleep(GATHER_FOR).await;
            // Half of the queue is kept for requests that have ended.
            let room = self.rows.capacity().saturating_sub(MOST_WAITING / 2);
            let due = self.under_way().take_due(room);
            for (id, record) in due {
                self.queue(self.row_of(id, record));
                self.hurry.notify_one();
            }
        }
    }

    fn queue(&self, row: RequestRow) {
        match self.rows.try_send(row) {
            Ok(()) => self.queued.fetch_add(1, Ordering::Relaxed),
            Err(_) => self.metrics.dropped_rows.inc(),
        };
    }

    fn row_of(&self, id: Uuid, record: Record) -> RequestRow {
        let usage = record.usage.unwrap_or_default();
        let (outcome, error) = match record.ending {
            RequestEnd::Answered => (RequestOutcome::Answered, None),
            RequestEnd::Failed(error) => (RequestOutcome::Failed, Some(error)),
            RequestEnd::Cancelled => (RequestOutcome::Cancelled, None),
            RequestEnd::UnderWay => (RequestOutcome::Unfinished, None),
        };
        let has_answered = outcome == RequestOutcome::Answered || record.first_token.is_some();
        let mut row = RequestRow {
            status: record.status.or(has_answered.then_some(200)),
            id,
            time: record.at.into(),
            model: record.model,
            token: self.token_of(&record.origin),
            thread: record.thread,
            outcome,
            tokens: Tokens {
                input_tokens: usage.input,
                cached_input_tokens: usage.cached,
                output_tokens: usage.output,
                reasoning_tokens: usage.reasoning,
            },
            cost: record.cost,
            took_ms: record.took.as_millis() as u64,
            first_token_ms: record.first_token.map(|wait| wait.as_millis() as u64),
            repairs: record.repairs,
            error,
        };
        if usage.is_estimated {
            row.mark_as_estimated();
        }
        row
    }

    async fn keep_writing(self: Arc<Self>, mut waiting: mpsc::Receiver<RequestRow>) {
        let mut group = Vec::new();
        let mut noted = HashSet::new();
        while waiting.recv_many(&mut group, LARGEST_GROUP).await > 0 {
            if let Some(store) = self.store.clone().await {
                write(&store, &group).await;
                if let Spenders::OfARun { folder } = &self.spenders {
                    let threads = group.iter().filter_map(|row| row.thread.clone());
                    for thread in threads.filter(|thread| noted.insert(thread.clone())) {
                        let _ = store.usage.note_folder(thread, folder.clone()).await;
                    }
                }
            }
            self.written
                .send_modify(|count| *count += group.len() as u64);
            if std::mem::take(&mut group).len() < LARGEST_GROUP {
                let _ = timeout(GATHER_FOR, self.hurry.notified()).await;
            }
        }
    }

    /// False if some of the rows so far are still unwritten after a while.
    async fn catch_up(&self) -> bool {
        let queued = self.queued.load(Ordering::Relaxed);
        let mut written = self.written.subscribe();
        self.hurry.notify_one();
        timeout(TIME_TO_FLUSH, written.wait_for(|count| *count >= queued))
            .await
            .is_ok()
    }

    /// Writes the rows that are waiting, before the process ends.
    pub async fn flush(&self) {
        if !self.catch_up().await {
            let unwritten = self
                .queued
                .load(Ordering::Relaxed)
                .saturating_sub(*self.written.borrow());
            tracing::warn!(target: "usage", "the usage of {unwritten} requests was not written");
        }
    }

    fn session_of(&self, origin: &Origin) -> Option<(Arc<Host>, SessionId)> {
        self.limiter
            .host
            .clone()
            .zip(origin.session.as_ref()?.parse().ok())
    }

    /// A session's requests count for whoever last spoke in it.
    fn token_of(&self, origin: &Origin) -> Option<String> {
        origin.token.clone().or_else(|| {
            self.session_of(origin)
                .and_then(|(host, id)| host.last_sender(id))
        })
    }

    async fn token_limit(&self, origin: &Origin) -> Result<Option<TokenLimit>, Error> {
        let (Some(name), Spenders::OfAHost { keyring, .. }) =
            (self.token_of(origin), &self.spenders)
        else {
            return Ok(None);
        };
        let daily_cost = keyring.daily_cost_of(&name).await?;
        Ok(daily_cost.map(|daily_cost| TokenLimit { name, daily_cost }))
    }

    async fn judge(self: Arc<Self>, intended: IntendedCall) -> Result<(), Barred> {
        let call = Call {
            session: self.session_of(&intended.origin).map(|(_, id)| id),
            token: self.token_limit(&intended.origin).await?,
            price: match (intended.pricing, intended.unrated_tier) {
                (Pricing::Free, _) => Price::Free,
                (Pricing::Unknown, Some(tier)) => Price::UnknownOnTier(tier),
                (Pricing::Unknown, None) => Price::Unknown,
                _ => Price::Known,
            },
            thread: intended.thread,
            model: intended.model,
            repeats: intended.repeats,
        };
        if !self.limiter.applies_to(&call) {
            return Ok(());
        }
        let runtime = self.runtime.clone();
        let judging = runtime.spawn(async move {
            if let Some((host, id)) = self.session_of(&intended.origin)
                && let Some((place, complaint)) = intended.failed_patch
            {
                host.note(id, RunNote::FailedPatch { place, complaint })
                    .await;
            }
            self.limiter.admit(&call, &*self).await
        });
        judging
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Sums for Ledger {
    async fn spent(&self, spender: Spender) -> Result<f64, Error> {
        self.has_met_a_ceiling.store(true, Ordering::Relaxed);
        match self.store.clone().await {
            Some(store) if self.catch_up().await => store.usage.spent(spender).await,
            _ => Err(Error::Unavailable(
                "usage cannot be written to the store".to_owned(),
            )),
        }
    }
}

fn failure_of(barred: Barred) -> Failure {
    match barred {
        Barred::ByALimit(message) => {
            let mut failure = Failure::new(Class::OutOfMoney, message);
            failure.is_final = true;
            failure
        }
        Barred::InDoubt(error) => Failure::new(
            Class::Overload,
            format!("the limits cannot be checked just now, so nothing was sent: {error}"),
        ),
    }
}

async fn write(store: &Store, rows: &[RequestRow]) {
    let mut has_warned = false;
    while let Err(error) = store.usage.add_requests(rows).await {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(target: "usage", "keeping usage in memory for now: {error}");
        }
        sleep(GATHER_FOR * 4).await;
    }
}

impl Recorder for Ledger {
    fn admit(self: Arc<Self>, call: IntendedCall) -> BoxFuture<'static, Result<(), Failure>> {
        Box::pin(async move { self.judge(call).await.map_err(failure_of) })
    }

    fn begin(&self) {
        self.metrics.begin();
    }

    fn discard(&self) {
        self.metrics.discard();
    }

    fn note_under_way(&self, record: Record) {
        let mut under_way = self.under_way();
        if under_way.is_empty() {
            self.has_begun.notify_one();
        }
        under_way.note(record);
    }

    fn record(&self, record: Record) {
        if let RequestEnd::Failed(cause) = &record.ending
            && let Some((host, id)) = self.session_of(&record.origin)
        {
            let cause = cause.clone();
            self.runtime
                .spawn(async move { host.note(id, RunNote::FailedRequest(cause)).await });
        }
        let is_in_session = record.origin.session.is_some();
        let id = self.under_way().end(record.serial);
        let row = self.row_of(id, record);
        self.metrics.count(&row);
        self.queue(row);
        if is_in_session || self.has_met_a_ceiling.load(Ordering::Relaxed) {
            self.hurry.notify_one();
        }
    }
}
