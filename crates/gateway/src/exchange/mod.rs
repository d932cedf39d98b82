//! One request, from its bytes to the last event of its reply: admit, route, try, record.
//! Dropping an exchange cancels the provider's request.

mod admit;
mod asker;
mod attempt;
mod deadline;
mod dump;

mod patience;
#[cfg(test)]
mod tests;
mod upstream;

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdex_translate::{Class, Echo, Failure, Loss, Reply, Transport};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use self::admit::{Admitted, admit, invalid};
pub(crate) use self::asker::{Asker, ClientKind};
use self::attempt::{Attempt, Opened};
use self::deadline::Deadline;
use self::dump::Dump;
use self::upstream::{Trip, Upstream};
use crate::gateway::Gateway;
use crate::meter::{Meter, RequestEnd};
use crate::origin::Origin;
use crate::pacing::if_ready;
use crate::providers::routing::{Route, Routing};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Chunks that arrived together leave in one write, up to this many.
const MOST_CHUNKS_PER_WRITE: usize = 256;

/// How far the provider's side of an exchange has come.
enum Phase {
    Opening(BoxFuture<'static, Result<Opened, Failure>>),
    Reading(Box<Upstream>),
    Over,
}

/// One request and its reply. Nothing happens unless its client asks for the next events.
pub(crate) struct Exchange {
    routing: Arc<Routing>,
    dump: Dump,
    /// The user is to be told in a message if a fallback answers.
    notes_fallback: bool,
    is_read_by_a_person: bool,
    knows_stop_codes: bool,
    route: Route,
    /// Before the meter, so that it is dropped first and its bill is recorded.
    phase: Phase,
    meter: Meter,
    quiet: Deadline,
    pub is_streamed: bool,
    pub reply: Reply,
    pub failure: Option<Failure>,
}

impl Exchange {
    pub async fn start(gateway: &Gateway, source: Bytes, asker: Asker) -> Result<Self, Failure> {
        let Asker {
            client_kind,
            origin,
            transport,
            knows_stop_codes,
        } = asker;
        let routing = gateway.routing();
        let mut meter = Meter::start(gateway.recorder(), origin);
        let dump = Dump::new(&routing);
        dump.begin("client_request", &source);
        dump.begin("client_events", b"");

        let prepared = async {
            let Admitted { request, model } = admit(source, &routing, &mut meter)?;
            let echo = request.with(|request| match client_kind {
                ClientKind::Other => Echo::full(request),
                _ => Echo::brief(request),
            });
            let reply = new_reply(&model, transport, echo)?;
            routing.settle(&model).await;
            let cache_key = request.cache_key();
            let route = gateway
                .threads
                .route(&routing, &meter.record.origin, cache_key.as_deref(), &model)
                .map_err(invalid)?;
            meter.record.model = routing.name_of(&route);
            Ok((
                Attempt::new(route.clone(), &request)?,
                request,
                reply,
                route,
            ))
        };
        let (attempt, request, reply, route) =
            prepared.await.inspect_err(|failure| meter.fail(failure))?;

        let is_streamed = request.with(|request| request.stream);
        let is_read_by_a_person =
            client_kind == ClientKind::Codex && request.with(|request| request.wants_prose());
        let notes_fallback =
            is_read_by_a_person && !request.with(|request| request.knows_of_fallback);
        let fallbacks = if client_kind == ClientKind::Probe {
            Vec::new()
        } else {
            routing.fallbacks_of(&route)
        };
        let trip = Trip {
            routing: routing.clone(),
            dump: dump.clone(),
            bills: meter.bills.clone(),
        };
        Ok(Self {
            phase: Phase::Opening(attempt.open(fallbacks, request, trip).boxed()),
            is_read_by_a_person,
            knows_stop_codes,
            quiet: Deadline::at(Instant::now() + KEEP_ALIVE),
            failure: None,
            is_streamed,
            notes_fallback,
            reply,
            routing,
            dump,
            route,
            meter,
        })
    }

    /// Waits for the provider, or adds a keep-alive if the client has heard nothing for too long.
    pub async fn advance(&mut self) {
        tokio::select! {
            biased;
            opened = self.phase.advance(&mut self.failure) => if let Some(opened) = opened { self.begin_reading(*opened) },
            () = self.quiet.passed() => self.reply.keep_alive(),
        }
        if let Phase::Reading(upstream) = &mut self.phase {
            if !upstream.is_open() {
                self.reply.set_end_time(now());
            }
            for delta in upstream.deltas.drain(..) {
                self.reply.push(delta, upstream.reader.plan());
            }
            self.failure = upstream.failure.take();
        }
        if let Some(failure) = &mut self.failure {
            failure.message = self.routing.redact(&failure.message);
            let passes_through = || self.route.backend.target(&self.route.id).passes_through();
            failure
                .stop_code
                .take_if(|_| !self.knows_stop_codes || !passes_through());
            self.reply.fail(failure);
        }
        if self.reply.is_over() {
            self.phase = Phase::Over;
            self.record();
            self.log();
        }
    }

    fn begin_reading(&mut self, opened: Opened) {
        let Opened {
            upstream,
            repairs,
            losses,
            fallback,
        } = opened;
        self.meter.record.first_token = Some(self.meter.elapsed());
        self.meter.record.repairs = repairs;
        if let Some((route, failure)) = fallback {
            self.fall_back(route, &failure, &upstream);
        }
        let thread = self.meter.record.thread.as_deref().unwrap_or_default();
        let is_news = |loss: &&Loss| {
            self.is_read_by_a_person
                && self
                    .route
                    .backend
                    .is_news(format!("{thread} {} {}", self.route.id, loss.words))
        };
        for loss in losses.iter().filter(is_news) {
            self.reply.note_loss(loss, upstream.reader.plan());
        }
        self.phase = Phase::Reading(Box::new(upstream));
    }

    fn fall_back(&mut self, route: Route, failure: &Failure, upstream: &Upstream) {
        let (model, reason) = (
            self.routing.name_of(&route),
            self.routing.redact(&failure.message),
        );
        let record = &mut self.meter.record;
        let note = format!(
            "{model} answers in place of {}, which said: {reason:.200}",
            record.model
        );
        tracing::warn!(target: "gateway", "{note}");
        self.reply.answer_as(
            &model,
            self.notes_fallback.then_some(&note),
            upstream.reader.plan(),
        );
        let asked_for = std::mem::replace(&mut record.model, model);
        record
            .repairs
            .push(format!("answered in place of {asked_for}"));
        self.route = route;
    }

    /// False once the last events have been taken.
    async fn wait_for_events(&mut self) -> bool {
        while !self.reply.has_events() {
            if self.reply.is_over() {
                return false;
            }
            self.advance().await;
        }
        self.quiet.move_to(Instant::now() + KEEP_ALIVE);
        true
    }

    /// For a stream: the next events, or `None` after the last.
    pub async fn next_events(&mut self) -> Option<Vec<u8>> {
        if !self.wait_for_events().await {
            return None;
        }
        let events = self.reply.take_events();
        self.dump.extend("client_events", &events);
        Some(events)
    }

    /// The same for a WebSocket.
    pub async fn next_messages(&mut self) -> Option<Vec<Vec<u8>>> {
        if !self.wait_for_events().await {
            return None;
        }
        let messages = self.reply.take_messages();
        for part in messages
            .iter()
            .flat_map(|message| [b"data: ", &message[..], b"\n\n"])
        {
            self.dump.extend("client_events", part);
        }
        Some(messages)
    }

    /// The response as one JSON document.
    pub async fn whole(&mut self) -> Result<String, Failure> {
        while self.next_events().await.is_some() {}
        self.failure
            .take()
            .or_else(|| self.reply.own_failure())
            .map_or_else(|| Ok(self.reply.whole()), Err)
    }

    fn record(&mut self) {
        let record = &mut self.meter.record;
        record
            .repairs
            .extend(self.reply.notices().iter().map(str::to_owned));
        match self.failure.clone().or_else(|| self.reply.own_failure()) {
            Some(failure) => self.meter.fail(&failure),
            None => record.ending = RequestEnd::Answered,
        }
    }

    fn log(&self) {
        let (model, ms) = (
            &self.meter.record.model,
            self.meter.elapsed().as_millis() as u64,
        );
        for notice in self.reply.notices().iter() {
            tracing::info!(target: "gateway", "{model}: {notice}");
        }
        let usage = self.meter.bills.all().last().map(|bill| bill.usage);
        match (&self.failure, usage) {
            (Some(failure), _) => {
                tracing::warn!(target: "gateway", model, ms, class = ?failure.class, status = failure.status, "request failed: {failure}");
            }
            (None, usage) => {
                let [input, cached, output] = usage.map_or([None; 3], |usage| {
                    [usage.input, usage.cached, usage.output].map(Some)
                });
                tracing::info!(target: "gateway", model, ms, input, cached, output, "request answered");
            }
        }
    }
}

impl Phase {
    async fn advance(&mut self, failure: &mut Option<Failure>) -> Option<Box<Opened>> {
        match self {
            Self::Opening(opening) => match opening.await {
                Ok(opened) => return Some(Box::new(opened)),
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

pub(crate) fn new_reply(model: &str, transport: Transport, echo: Echo) -> Result<Reply, Failure> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|error| {
        Failure::new(Class::Overload, format!("no randomness for ids: {error}"))
    })?;
    Ok(Reply::new(model, seed, now(), transport, echo))
}

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

/// The whole response of the very model that the request names.
pub async fn ask(gateway: &Gateway, origin: Origin, request: &Value) -> Result<Value, Failure> {
    let asker = Asker {
        client_kind: ClientKind::Probe,
        origin,
        transport: Transport::Stream,
        knows_stop_codes: false,
    };
    let mut exchange = Exchange::start(gateway, request.to_string().into(), asker).await?;
    let whole = exchange.whole().await?;
    Ok(serde_json::from_str(&whole).unwrap_or_default())
}
