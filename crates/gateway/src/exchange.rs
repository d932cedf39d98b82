//! One request, from its bytes to the last event of its reply. Dropping it cancels the provider's request.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdex_translate::{Class, Failure, Reply, Request};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::attempt::{Attempt, Opened};
use crate::deadline::Deadline;
use crate::dump::Dump;
use crate::meter::Meter;
use crate::pacing::if_ready;
use crate::upstream::Upstream;
use crate::{Ending, Gateway, Origin, Route, Routing};

const KEEP_ALIVE: Duration = Duration::from_secs(15);
const LONGEST_MODEL_ID: usize = 512;
/// Chunks that arrived together leave in one write, up to this many.
const MOST_CHUNKS_PER_WRITE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Caller {
    Codex,
    Other,
    /// A check of one model, for which no other may stand in.
    Probe,
}

enum Phase {
    Opening(BoxFuture<'static, Result<Opened, Failure>>),
    Reading(Box<Upstream>),
    Over,
}

pub(crate) struct Exchange {
    routing: Arc<Routing>,
    dump: Dump,
    /// The user is to be told in a message if a fallback answers.
    notes_fallback: bool,
    route: Route,
    meter: Meter,
    phase: Phase,
    quiet: Deadline,
    pub is_streamed: bool,
    pub reply: Reply,
    pub failure: Option<Failure>,
}

impl Exchange {
    pub async fn start(gateway: &Gateway, source: Bytes, caller: Caller, origin: Origin) -> Result<Self, Failure> {
        let (routing, mut meter) = (gateway.routing(), Meter::start(gateway.recorder(), origin));
        let invalid = |message: String| Failure::new(Class::BadRequest, message);
        let dump = Dump::new(&routing);
        dump.begin("client_request", &source);
        dump.begin("client_events", b"");
        let prepared = async {
            let request = Request::parse(&source).map_err(|error| invalid(error.to_string()))?;
            meter.default_thread(request.cache_key.as_deref());
            let model = request.model.as_deref().or(routing.default_model.as_deref());
            let model = model.ok_or_else(|| invalid("`model` is missing".into()))?;
            if model.len() > LONGEST_MODEL_ID {
                return Err(invalid(format!("`model` is over {LONGEST_MODEL_ID} bytes long")));
            }
            let reply = new_reply(model)?;
            routing.settle(model).await;
            meter.record.model = model.to_owned();
            let route = gateway
                .threads
                .route(&routing, &meter.record.origin, request.cache_key.as_deref(), model)
                .map_err(invalid)?;
            meter.record.model = routing.name_of(&route);
            let fallbacks = if caller == Caller::Probe { Vec::new() } else { routing.fallbacks_of(&route) };
            let opening = Attempt::new(route.clone(), &request)?.open(fallbacks, source.clone(), dump.clone());
            Ok((request, reply, route, opening.boxed()))
        };
        let (request, reply, route, opening) = prepared.await.inspect_err(|failure| meter.fail(failure))?;
        Ok(Self {
            is_streamed: request.stream,
            phase: Phase::Opening(opening),
            quiet: Deadline::at(Instant::now() + KEEP_ALIVE),
            failure: None,
            notes_fallback: caller == Caller::Codex && request.wants_prose() && !request.knows_of_fallback,
            reply,
            routing,
            dump,
            route,
            meter,
        })
    }

    /// Waits for the provider, or adds a keep-alive if the client has heard nothing for too long.
    pub async fn advance(&mut self) {
        let fallback = tokio::select! {
            biased;
            fallback = self.phase.advance(&mut self.failure, &mut self.meter) => fallback,
            () = self.quiet.passed() => {
                self.reply.keep_alive();
                None
            }
        };
        if let Phase::Reading(upstream) = &mut self.phase {
            if let Some((route, failure)) = fallback {
                let (model, reason) = (self.routing.name_of(&route), self.routing.redact(&failure.message));
                let note =
                    format!("{model} answers in place of {}, which said: {reason:.200}", self.meter.record.model);
                tracing::warn!(target: "gateway", "{note}");
                self.reply.answer_as(&model, self.notes_fallback.then_some(&note), upstream.reader.plan());
                let asked_for = std::mem::replace(&mut self.meter.record.model, model);
                self.meter.record.repairs.push(format!("answered in place of {asked_for}"));
                self.route = route;
            }
            for delta in upstream.deltas.drain(..) {
                self.reply.push(delta, upstream.reader.plan());
            }
            self.failure = upstream.failure.take();
        }
        if let Some(failure) = &mut self.failure {
            failure.message = self.routing.redact(&failure.message);
            self.reply.fail(failure);
        }
        if self.reply.is_over() {
            self.phase = Phase::Over;
            self.account();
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
        self.quiet.move_to(Instant::now() + KEEP_ALIVE);
        let events = self.reply.take_events();
        self.dump.extend("client_events", &events);
        Some(events)
    }

    /// The response as one JSON document.
    pub async fn whole(&mut self) -> Result<String, Failure> {
        while self.next_events().await.is_some() {}
        self.failure.take().or_else(|| self.reply.own_failure()).map_or_else(|| Ok(self.reply.whole()), Err)
    }

    fn account(&mut self) {
        let record = &mut self.meter.record;
        record.usage = self.reply.usage();
        let price = self.route.backend.model(&self.route.id).facts.price;
        record.cost = price.zip(record.usage).map(|(price, usage)| price.of(usage));
        record.repairs.extend(self.reply.notices().iter().map(str::to_owned));
        match self.failure.clone().or_else(|| self.reply.own_failure()) {
            Some(failure) => self.meter.fail(&failure),
            None => record.ending = Ending::Answered,
        }
    }

    fn log(&self) {
        let (model, ms) = (&self.meter.record.model, self.meter.elapsed().as_millis() as u64);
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
    async fn advance(&mut self, failure: &mut Option<Failure>, meter: &mut Meter) -> Option<(Route, Failure)> {
        match self {
            Self::Opening(opening) => match opening.await {
                Ok(Opened { upstream, repairs, fallback }) => {
                    (meter.record.first_token, meter.record.repairs) = (Some(meter.elapsed()), repairs);
                    *self = Self::Reading(Box::new(upstream));
                    return fallback;
                }
                Err(refusal) => (*self, *failure) = (Self::Over, Some(refusal)),
            },
            Self::Reading(upstream) => {
                upstream.read().await;
                for _ in 0..MOST_CHUNKS_PER_WRITE {
                    if !upstream.is_bursting() || if_ready(upstream.read()).await.is_none() {
                        break;
                    }
                }
            }
            Self::Over => {}
        }
        None
    }
}

pub(crate) fn new_reply(model: &str) -> Result<Reply, Failure> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|error| Failure::new(Class::Overload, format!("no randomness for ids: {error}")))?;
    Ok(Reply::new(model, seed, SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()))
}
