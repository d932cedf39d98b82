//! Figures for Prometheus.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, PoisonError};

use crossdex_gateway::thread;
use crossdex_host::Host;
use crossdex_session::Activity;
use crossdex_store::RequestRow;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;

/// The lines that the log has lost while nobody read it.
pub static DROPPED_LOG_LINES: LazyLock<Counter> = LazyLock::new(Counter::default);

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Clients choose model names. Later ones are counted as `other`.
const MOST_MODELS: usize = 200;

type Labels = Vec<(&'static str, String)>;

/// The counts of the gateway's requests.
pub struct GatewayMetrics {
    pub dropped_rows: Counter,
    open: Gauge,
    requests: Family<Labels, Counter>,
    tokens: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    first_token: Family<Labels, Histogram>,
    duration: Family<Labels, Histogram>,
    models: Mutex<HashSet<String>>,
}

impl Default for GatewayMetrics {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.125, 2.0, 13));
        let [first_token, duration] = [seconds; 2].map(Family::new_with_constructor);
        Self {
            dropped_rows: Default::default(),
            open: Default::default(),
            requests: Default::default(),
            tokens: Default::default(),
            cost: Default::default(),
            first_token,
            duration,
            models: Default::default(),
        }
    }
}

impl GatewayMetrics {
    /// Counts a request as open.
    pub fn begin(&self) {
        self.open.inc();
    }

    /// A request that had begun is not to be counted.
    pub fn discard(&self) {
        self.open.dec();
    }

    /// Counts a request that has ended.
    pub fn count(&self, row: &RequestRow) {
        self.open.dec();
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        if models.len() < MOST_MODELS {
            models.insert(row.model.clone());
        }
        let name = if models.contains(&row.model) {
            &row.model
        } else {
            "other"
        };
        // The encoder writes label values as they are.
        let model = vec![(
            "model",
            name.replace(|sign: char| sign.is_control() || "\"\\".contains(sign), "_"),
        )];
        let with =
            |label, value: &str| [model.clone(), vec![(label, value.to_lowercase())]].concat();
        self.requests
            .get_or_create(&with("outcome", &format!("{:?}", row.outcome)))
            .inc();
        let tokens = row.tokens;
        for (kind, count) in [
            ("input", tokens.input_tokens),
            ("cached", tokens.cached_input_tokens),
            ("output", tokens.output_tokens),
        ] {
            self.tokens.get_or_create(&with("kind", kind)).inc_by(count);
        }
        row.cost
            .map(|cost| self.cost.get_or_create(&model).inc_by(cost));
        if let Some(ms) = row.first_token_ms {
            self.first_token
                .get_or_create(&model)
                .observe(ms as f64 / 1e3)
        }
        self.duration
            .get_or_create(&model)
            .observe(row.took_ms as f64 / 1e3);
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("open_requests", "Requests under way", self.open.clone());
        registry.register(
            "requests",
            "Requests that have ended",
            self.requests.clone(),
        );
        registry.register(
            "tokens",
            "Tokens, where input includes cached",
            self.tokens.clone(),
        );
        registry.register(
            "cost_dollars",
            "Cost of the requests whose price is known",
            self.cost.clone(),
        );
        registry.register(
            "first_token_seconds",
            "Time to the first output",
            self.first_token.clone(),
        );
        registry.register(
            "request_seconds",
            "Time to the end of the reply",
            self.duration.clone(),
        );
        registry.register(
            "dropped_usage_rows",
            "Rows lost while the store was away",
            self.dropped_rows.clone(),
        );
        registry.register(
            "dropped_log_lines",
            "Lines lost while nobody read the log",
            DROPPED_LOG_LINES.clone(),
        );
    }
}

/// Writes all figures in Prometheus's format.
pub async fn page(gateway: &GatewayMetrics, host: Option<&Host>) -> String {
    let mut registry = Registry::with_prefix("crossdex");
    let on_gateway = thread::runtime().map_or(0, |runtime| runtime.metrics().num_alive_tasks());
    let tasks = Handle::current().metrics().num_alive_tasks() + on_gateway;
    registry.register(
        "tasks",
        "Tasks in the process",
        ConstGauge::new(tasks as i64),
    );
    gateway.register(registry.sub_registry_with_prefix("gateway"));
    if let Some(host) = host {
        register_host(host, registry.sub_registry_with_prefix("host")).await;
    }
    let mut page = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut page, &registry);
    page
}

async fn register_host(host: &Host, registry: &mut Registry) {
    let figures = host.figures();
    let is_ready = host.check_ready().is_ok();
    registry.register(
        "ready",
        "1 if the host takes work",
        ConstGauge::new(i64::from(is_ready)),
    );
    registry.register(
        "agents",
        "Agents running on this node",
        ConstGauge::new(figures.agents as i64),
    );
    registry.register(
        "followers",
        "Open streams of events",
        ConstGauge::new(figures.followers as i64),
    );
    registry.register(
        "events",
        "Events that this node has committed",
        ConstCounter::new(figures.events),
    );
    let runs = Family::<_, Counter>::default();
    let totals = figures.runs;
    for (outcome, count) in [
        ("completed", totals.completed),
        ("failed", totals.failed),
        ("interrupted", totals.interrupted),
    ] {
        runs.get_or_create(&[("outcome", outcome)]).inc_by(count);
    }
    registry.register("runs", "Turns that have ended on this node", runs);
    let logs = &host.store().logs;
    if is_ready && let Ok((total, open)) = tokio::try_join!(logs.count(), logs.at_work()) {
        let waiting = open
            .iter()
            .filter(|session| session.activity == Activity::WaitingForApproval)
            .count() as i64;
        let sessions = Family::<_, Gauge>::default();
        let open = open.len() as i64;
        for (state, count) in [
            ("idle", total as i64 - open),
            ("running", open - waiting),
            ("waiting_for_approval", waiting),
        ] {
            sessions.get_or_create(&[("state", state)]).set(count);
        }
        registry.register("sessions", "Sessions in the store", sessions);
    }
}
