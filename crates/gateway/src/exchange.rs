//! One request, from its bytes to the last event of its reply. Dropping it cancels the provider's request.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdex_translate::{Class, Failure, Reply, Request};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_fn};
use tokio::time::{Instant, Sleep, sleep};

use crate::Gateway;
use crate::upstream::{Attempt, Upstream};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
const LONGEST_MODEL_ID: usize = 512;
/// Chunks that arrived together leave in one write, up to this many.
const MOST_CHUNKS_PER_WRITE: usize = 256;

enum Phase {
    Opening(BoxFuture<'static, Result<Upstream, Failure>>),
    Reading(Box<Upstream>),
    Over,
}

pub(crate) struct Exchange {
    gateway: Arc<Gateway>,
    model: String,
    began: Instant,
    phase: Phase,
    quiet: Pin<Box<Sleep>>,
    pub is_streamed: bool,
    pub reply: Reply,
    pub failure: Option<Failure>,
}

impl Exchange {
    pub async fn start(gateway: Arc<Gateway>, source: Bytes) -> Result<Self, Failure> {
        let began = Instant::now();
        let invalid = |message: String| Failure::new(Class::BadRequest, message);
        gateway.listing.settle().await;
        let request = Request::parse(&source).map_err(|error| invalid(error.to_string()))?;
        let model = request.model.as_deref().or(gateway.default_model.as_deref());
        let model = model.ok_or_else(|| invalid("`model` is missing".into()))?.to_owned();
        if model.len() > LONGEST_MODEL_ID {
            return Err(invalid(format!("`model` is over {LONGEST_MODEL_ID} bytes long")));
        }
        let attempt = Attempt::new(gateway.clone(), &request, gateway.target(&model));
        Ok(Self {
            reply: new_reply(&model)?,
            is_streamed: request.stream,
            phase: Phase::Opening(attempt.open(source.clone()).boxed()),
            quiet: Box::pin(sleep(KEEP_ALIVE)),
            failure: None,
            gateway,
            model,
            began,
        })
    }

    /// Waits for the provider, or adds a keep-alive if the client has heard nothing for too long.
    pub async fn advance(&mut self) {
        tokio::select! {
            biased;
            () = self.phase.advance(&mut self.failure) => {}
            () = &mut self.quiet => self.reply.keep_alive(),
        }
        if let Phase::Reading(upstream) = &mut self.phase {
            for delta in upstream.deltas.drain(..) {
                self.reply.push(delta, upstream.reader.plan());
            }
            self.failure = upstream.failure.take();
        }
        if let Some(failure) = &mut self.failure {
            failure.message = self.gateway.provider().redact(&failure.message);
            self.reply.fail(failure);
        }
        if self.reply.is_over() {
            self.phase = Phase::Over;
            self.log();
        }
    }

    /// The next events, or `None` after the last.
    pub async fn next_events(&mut self) -> Option<Vec<u8>> {
        while !self.reply.has_events() {
            if self.reply.is_over() {
                return None;
            }
            self.advance().await;
        }
        self.quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Some(self.reply.take_events())
    }

    fn log(&self) {
        let (model, ms) = (&self.model, self.began.elapsed().as_millis() as u64);
        for notice in self.reply.notices().iter() {
            tracing::info!(target: "gateway", "{model}: {notice}");
        }
        match (&self.failure, self.reply.usage()) {
            (Some(failure), _) => {
                tracing::warn!(target: "gateway", model, ms, class = ?failure.class, status = failure.status, "request failed: {failure}");
            }
            (None, usage) => {
                let [input, cached, output] =
                    usage.map_or([None; 3], |usage| [usage.input, usage.cached, usage.output].map(Some));
                tracing::info!(target: "gateway", model, ms, input, cached, output, "request answered");
            }
        }
    }
}

impl Phase {
    async fn advance(&mut self, failure: &mut Option<Failure>) {
        match self {
            Self::Opening(opening) => match opening.await {
                Ok(upstream) => *self = Self::Reading(Box::new(upstream)),
                Err(refusal) => (*self, *failure) = (Self::Over, Some(refusal)),
            },
            Self::Reading(upstream) => {
                upstream.read().await;
                for _ in 0..MOST_CHUNKS_PER_WRITE {
                    let_others_run().await;
                    if !upstream.is_open() || upstream.read().now_or_never().is_none() {
                        break;
                    }
                }
            }
            Self::Over => {}
        }
    }
}

/// Gives the provider's connection its turn. tokio's `yield_now` would also cost a system call.
async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn new_reply(model: &str) -> Result<Reply, Failure> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|error| Failure::new(Class::Overload, format!("no randomness for ids: {error}")))?;
    Ok(Reply::new(model, seed, SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()))
}
