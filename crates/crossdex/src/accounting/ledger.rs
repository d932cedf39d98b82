//! Writes the gateway's records to the store, in groups and off the requests' tasks.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossdex_gateway::{Record, Recorder, RequestEnd};
use crossdex_host::Host;
use crossdex_session::Tokens;
use crossdex_store::{RequestOutcome, RequestRow, Store};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::accounting::metrics::GatewayMetrics;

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
    rows: mpsc::Sender<RequestRow>,
    unwritten: watch::Sender<usize>,
}

impl Ledger {
    /// With no store, only the metrics are kept. It is not asked for until there is a row.
    pub fn start(store: impl Future<Output = Option<Arc<Store>>> + Send + 'static) -> Arc<Self> {
        let ((rows, mut waiting), unwritten) = (mpsc::channel(MOST_WAITING), watch::Sender::new(0));
        let ledger = Arc::new(Self {
            metrics: GatewayMetrics::default(),
            host: OnceLock::new(),
            rows,
            unwritten: unwritten.clone(),
        });
        tokio::spawn(async move {
            let (store, mut group) = (futures_util::FutureExt::shared(store), Vec::new());
            while waiting.recv_many(&mut group, LARGEST_GROUP).await > 0 {
                if let Some(store) = store.clone().await {
                    write(&store, &group).await;
                }
                unwritten.send_modify(|count| *count -= group.len());
                if std::mem::take(&mut group).len() < LARGEST_GROUP {
                    sleep(GATHER_FOR).await;
                }
            }
        });
        ledger
    }

    pub async fn flush(&self) {
        if timeout(
            TIME_TO_FLUSH,
            self.unwritten.subscribe().wait_for(|count| *count == 0),
        )
        .await
        .is_err()
        {
            tracing::warn!(target: "usage", "the usage of {} requests was not written", *self.unwritten.borrow());
        }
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
    fn begin(&self) {
        self.metrics.begin();
    }

    fn record(&self, record: Record) {
        let (usage, origin) = (record.usage.unwrap_or_default(), record.origin);
        let last_sender = || {
            self.host
                .get()?
                .upgrade()?
                .last_sender(origin.session.as_ref()?.parse().ok()?)
        };
        let (outcome, error) = match record.ending {
            RequestEnd::Answered => (RequestOutcome::Answered, None),
            RequestEnd::Failed(error) => (RequestOutcome::Failed, Some(error)),
            RequestEnd::Cancelled => (RequestOutcome::Cancelled, None),
        };
        let mut row = RequestRow {
            id: uuid::Uuid::new_v4(),
            time: record.at.into(),
            model: record.model,
            token: origin.token.clone().or_else(last_sender),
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
        self.metrics.count(&row);
        // Counted first, since the writer is on another thread.
        self.unwritten.send_modify(|count| *count += 1);
        if self.rows.try_send(row).is_err() {
            self.unwritten.send_modify(|count| *count -= 1);
            self.metrics.dropped_rows.inc();
        }
    }
}
