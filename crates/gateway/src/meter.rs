//! One record for each request, however it ends, and one more for each earlier try that used tokens.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crossdex_translate::{Failure, Usage};
use futures_util::future::BoxFuture;

use crate::catalog::price::Pricing;
use crate::origin::Origin;

const LONGEST_ERROR: usize = 500;
const LONGEST_THREAD_ID: usize = 128;

/// Keeps the accounts. It is called on the gateway's thread, so it must not block.
pub trait Recorder: Send + Sync {
    /// Whether this call may be made. After a refusal no provider hears of it.
    fn admit(self: Arc<Self>, call: IntendedCall) -> BoxFuture<'static, Result<(), Failure>>;
    fn begin(&self);
    /// A request that had begun needed no model, and gets no record.
    fn discard(&self);
    /// What a request has used so far. Its record, which has the same serial number, replaces this.
    fn note_under_way(&self, record: Record);
    fn record(&self, record: Record);
}

/// A call to a provider that is about to be made.
#[derive(Clone)]
pub struct IntendedCall {
    pub origin: Origin,
    pub thread: Option<String>,
    pub model: String,
    pub pricing: Pricing,
    /// The service tier that makes its price unknown, if one does.
    pub unrated_tier: Option<String>,
    /// How often the history ends in one call with one result.
    pub repeats: usize,
    /// Why the last patch did not apply, with its place in the history. Codex tells only the model.
    pub failed_patch: Option<(usize, String)>,
}

/// Holds no conversation text.
#[derive(Clone, Debug)]
pub struct Record {
    /// No other request in this process has it.
    pub serial: u64,
    pub at: SystemTime,
    pub origin: Origin,
    /// The session, or else the client's own thread.
    pub thread: Option<String>,
    /// The one that answered.
    pub model: String,
    pub took: Duration,
    pub first_token: Option<Duration>,
    pub usage: Option<Usage>,
    /// In US dollars, if the price and the usage are known.
    pub cost: Option<f64>,
    pub repairs: Vec<String>,
    pub ending: RequestEnd,
    /// That of the provider's refusal.
    pub status: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RequestEnd {
    Answered,
    Failed(String),
    /// The client left first.
    Cancelled,
    UnderWay,
}

/// What one call to a provider used.
pub(crate) struct Bill {
    pub model: String,
    pub usage: Usage,
    pub cost: Option<f64>,
}

/// Each call adds its bill as it is dropped, so that none is lost when the client leaves.
#[derive(Clone)]
pub(crate) struct Bills {
    /// These two are those of the request's record.
    serial: u64,
    at: SystemTime,
    all: Arc<Mutex<Vec<Bill>>>,
}

impl Bills {
    pub fn all(&self) -> MutexGuard<'_, Vec<Bill>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The record of a request whose latest call has used this much so far. Earlier tries count in its cost.
    pub fn under_way(&self, open: Bill, origin: Origin, thread: Option<String>) -> Record {
        let earlier: f64 = self.all().iter().filter_map(|bill| bill.cost).sum();
        Record {
            serial: self.serial,
            at: self.at,
            origin,
            thread,
            model: open.model,
            took: self.at.elapsed().unwrap_or_default(),
            first_token: None,
            usage: Some(Usage {
                is_estimated: true,
                ..open.usage
            }),
            cost: open.cost.map(|cost| cost + earlier),
            repairs: Vec::new(),
            ending: RequestEnd::UnderWay,
            status: None,
        }
    }
}

fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Hands its record in when it is dropped.
pub(crate) struct Meter {
    pub bills: Bills,
    recorder: Option<Arc<dyn Recorder>>,
    began: Instant,
    pub record: Record,
}

impl Meter {
    pub fn start(recorder: Option<Arc<dyn Recorder>>, origin: Origin) -> Self {
        recorder.iter().for_each(|recorder| recorder.begin());
        let record = Record {
            serial: next_serial(),
            at: SystemTime::now(),
            thread: origin.session.clone(),
            origin,
            model: String::new(),
            took: Duration::ZERO,
            first_token: None,
            usage: None,
            cost: None,
            repairs: Vec::new(),
            ending: RequestEnd::Cancelled,
            status: None,
        };
        Self {
            bills: Bills {
                serial: record.serial,
                at: record.at,
                all: Arc::default(),
            },
            recorder,
            began: Instant::now(),
            record,
        }
    }

    pub async fn check_admitted(&self, pricing: Pricing) -> Result<(), Failure> {
        let Some(recorder) = self.recorder.clone() else {
            return Ok(());
        };
        let Record {
            origin,
            thread,
            model,
            ..
        } = self.record.clone();
        recorder
            .admit(IntendedCall {
                origin,
                thread,
                model,
                pricing,
                unrated_tier: None,
                repeats: 0,
                failed_patch: None,
            })
            .await
    }

    /// For a request that needs no model.
    pub fn discard(&mut self) {
        if let Some(recorder) = self.recorder.take() {
            recorder.discard();
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Codex's cache key is its thread's id.
    pub fn default_thread(&mut self, cache_key: Option<&str>) {
        let thread = &mut self.record.thread;
        *thread = thread
            .take()
            .or_else(|| Some(format!("{:.LONGEST_THREAD_ID$}", cache_key?)));
    }

    pub fn fail(&mut self, failure: &Failure) {
        // Servers that validate with pydantic quote the request after this word, as serde does
        // after the last.
        let quotes = ["'input':", "\"input\":", "input_value=", " string \""];
        let end = quotes
            .iter()
            .filter_map(|quote| failure.message.find(quote))
            .min()
            .unwrap_or(failure.message.len());
        self.record.status = failure.status;
        self.record.ending =
            RequestEnd::Failed(format!("{:.LONGEST_ERROR$}", &failure.message[..end]));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let Some(recorder) = &self.recorder else {
            return;
        };
        let mut bills = std::mem::take(&mut *self.bills.all());
        let mut record = Record {
            took: self.elapsed(),
            ..self.record.clone()
        };
        if let Some(last) = bills.pop_if(|last| last.model == record.model) {
            record.usage = Some(last.usage);
            record.cost = last.cost;
        }
        for Bill { model, usage, cost } in bills {
            recorder.begin();
            let ending =
                RequestEnd::Failed("the model gave no answer, and another try followed".to_owned());
            recorder.record(Record {
                serial: next_serial(),
                model,
                usage: Some(usage),
                cost,
                first_token: None,
                repairs: Vec::new(),
                ending,
                status: Some(200),
                ..record.clone()
            });
        }
        recorder.record(record);
    }
}
