//! Admits the gateway's calls, and writes its records to the store in groups, off the requests' tasks.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use crossdex_gateway::{Failure, IntendedCall, Origin, Record, Recorder, RequestEnd};
use crossdex_host::Host;
use crossdex_server::access::Access;
use crossdex_session::{Error, HostLimits, LimitReached, SessionId, Tokens};
use crossdex_store::{RequestOutcome, RequestRow, Store};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::admission::{Allowance, Ceiling, in_doubt, refusal};
use super::metrics::GatewayMetrics;
use super::under_way::UnderWay;

/// While the store is away. Later rows are dropped, and counted.
const MOST_WAITING: usize = 20_000;
const LARGEST_GROUP: usize = 1000;
const GATHER_FOR: Duration = Duration::from_millis(250);
const TIME_TO_FLUSH: Duration = Duration::from_secs(5);

/// The gateway's recorder.
pub struct Ledger {
    pub metrics: GatewayMetrics,
    /// It knows who last spoke in each session.
    pub host: OnceLock<Weak<Host>>,
    /// It knows the tokens' limits.
    pub access: OnceLock<Arc<Access>>,
    /// Where the threads of `run` work.
    pub folder: OnceLock<String>,
    pub limits: watch::Sender<HostLimits>,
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
    /// With no store, only the metrics are kept. It is not asked for until it is needed.
    pub fn start(
        store: impl Future<Output = Option<Arc<Store>>> + Send + 'static,
        limits: HostLimits,
    ) -> Arc<Self> {
        let (rows, waiting) = mpsc::channel(MOST_WAITING);
        let (metrics, host, access, folder, queued, written, hurry, has_met_a_ceiling) =
            Default::default();
        let (limits, store, runtime) = (
            watch::Sender::new(limits),
            store.boxed().shared(),
            Handle::current(),
        );
        let ledger = Arc::new(Self {
            metrics,
            host,
            access,
            folder,
            limits,
            store,
            runtime,
            rows,
            queued,
            written,
            hurry,
            has_met_a_ceiling,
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
        let (mut group, mut noted) = (Vec::new(), HashSet::new());
        while waiting.recv_many(&mut group, LARGEST_GROUP).await > 0 {
            if let Some(store) = self.store.clone().await {
                write(&store, &group).await;
                let threads = group
                    .iter()
                    .filter_map(|row| row.thread.clone().zip(self.folder.get()));
                for (thread, folder) in threads.filter(|(thread, _)| noted.insert(thread.clone())) {
                    let _ = store.usage.note_folder(thread, folder.clone()).await;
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
        let (queued, mut written) = (
            self.queued.load(Ordering::Relaxed),
            self.written.subscribe(),
        );
        self.hurry.notify_one();
        timeout(TIME_TO_FLUSH, written.wait_for(|count| *count >= queued))
            .await
            .is_ok()
    }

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
        self.host
            .get()?
            .upgrade()
            .zip(origin.session.as_ref()?.parse().ok())
    }

    /// A session's requests count for whoever last spoke in it.
    fn token_of(&self, origin: &Origin) -> Option<String> {
        origin.token.clone().or_else(|| {
            self.session_of(origin)
                .and_then(|(host, id)| host.last_sender(id))
        })
    }

    async fn token_limit(&self, origin: &Origin) -> Result<Option<(String, f64)>, Error> {
        let Some((name, access)) = self.token_of(origin).zip(self.access.get()) else {
            return Ok(None);
        };
        Ok(access.daily_cost_of(&name).await?.map(|most| (name, most)))
    }

    async fn judge(
        self: Arc<Self>,
        call: IntendedCall,
        token: Option<(String, f64)>,
    ) -> Result<(), Failure> {
        let session = self.session_of(&call.origin);
        if let Some(((host, id), (place, complaint))) =
            session.as_ref().zip(call.failed_patch.clone())
        {
            host.note_failed_patch(*id, place, &complaint).await;
        }
        let standing = match &session {
            Some((host, id)) => Some(host.standing(*id, call.repeats).await.map_err(in_doubt)?),
            None => None,
        };
        let allowance = Allowance {
            host: *self.limits.borrow(),
            session: standing,
            token,
        };
        allowance.check_price(&call)?;
        let reached = match allowance
            .session
            .as_ref()
            .and_then(|standing| standing.reached.clone())
        {
            None => self
                .first_reached(allowance.ceilings(&call))
                .await
                .map_err(in_doubt)?
                .map(|ceiling| allowance.reached(ceiling)),
            reached => reached,
        };
        let Some(limit) = reached else { return Ok(()) };
        let LimitReached { message, .. } = limit.clone();
        if let Some(((host, id), began)) =
            session.zip(allowance.session.and_then(|standing| standing.run_began))
        {
            let _ = host.end_run_at_limit(id, began, limit).await;
        }
        Err(refusal(message))
    }

    async fn first_reached(&self, ceilings: Vec<Ceiling>) -> Result<Option<Ceiling>, Error> {
        if ceilings.is_empty() {
            return Ok(None);
        }
        self.has_met_a_ceiling.store(true, Ordering::Relaxed);
        let away = || Error::Unavailable("usage cannot be written to the store".to_owned());
        let store = self.store.clone().await.ok_or_else(away)?;
        if !self.catch_up().await {
            return Err(away());
        }
        for ceiling in ceilings {
            // Sums of fractions are not exact.
            if store.usage.spent(ceiling.spender.clone()).await? + 1e-9 >= ceiling.most {
                return Ok(Some(ceiling));
            }
        }
        Ok(None)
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
        Box::pin(async move {
            let token = self.token_limit(&call.origin).await.map_err(in_doubt)?;
            if call.origin.session.is_none()
                && token.is_none()
                && !self.limits.borrow().need_prices(Default::default())
            {
                return Ok(());
            }
            let judging = self.runtime.spawn(self.clone().judge(call, token));
            judging
                .await
                .map_err(|error| in_doubt(Error::Unavailable(error.to_string())))?
        })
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
                .spawn(async move { host.note_failed_request(id, cause).await });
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
