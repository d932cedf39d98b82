//! One request, from its bytes to the last event of its reply: admit, route, try, record.
//! Dropping an exchange cancels the provider's request.

mod admit;
mod asker;
mod attempt;
mod burst;
mod changes;
mod deadline;
mod dump;

mod errand;
mod patience;
mod searching;
mod telling;
#[cfg(test)]
mod tests;
mod trip;
mod upstream;

use self::searching::Searches;
use self::trip::Trip;
use crate::providers::login::Heard;
use crate::providers::spent::reset_of;
use axum::http::StatusCode;
use crossdex_translate::{Request, Wire};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdex_translate::{Class, Echo, Failure, Reply, Transport};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use self::admit::{Admitted, admit, invalid};
pub(crate) use self::asker::{Asker, ClientKind};
use self::attempt::{Attempt, Opened};
use self::changes::Changes;
use self::deadline::Deadline;
use self::dump::Dump;
pub use self::errand::ask;
use self::telling::Telling;
use self::upstream::Upstream;
use crate::gateway::Gateway;
use crate::meter::{Meter, RequestEnd};
use crate::routing::{Route, Routing};
use crate::witness::StepEnd;

const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// Time for a client to read what has been sent, before a write that it must get by itself.
const GAP: Duration = Duration::from_millis(200);

/// Its last events repeat all of its text several times.
const LONG_REPLY: usize = 1 << 20;

/// How far the provider's side of an exchange has come.
enum Phase {
    Opening(BoxFuture<'static, Result<Opened, Failure>>),
    Reading(Box<Upstream>),
    Over,
}

/// One request and its reply. Nothing happens unless its client asks for the next events.
pub(crate) struct Exchange {
    trip: Arc<Trip>,
    searches: Searches,
    /// The user is to be told in a message if a fallback answers.
    notes_fallback: bool,
    telling: Telling,
    changes: Changes,
    route: Route,
    /// Before the meter, so that it is dropped first and its bill is recorded.
    phase: Phase,
    meter: Meter,
    quiet: Deadline,
    pub is_streamed: bool,
    pub reply: Reply,
    pub failure: Option<Failure>,
    /// Why the reply is no whole answer, if its finish reason says that and no error does.
    stop: Option<Failure>,
    is_cut: bool,
}

impl Exchange {
    pub async fn start(
        gateway: &Arc<Gateway>,
        source: Bytes,
        asker: Asker,
    ) -> Result<Self, Failure> {
        let (routing, client_kind) = (gateway.routing(), asker.client_kind);
        let mut meter = Meter::start(gateway.recorder(), asker.origin.clone());
        meter.default_thread(gateway.threads.root_of(&asker.origin).as_deref());
        let masked = routing.masked(&source, &asker.origin);
        let changes = Changes::new(masked.is_some());
        let source = masked.unwrap_or(source);
        let dump = dump_of(&routing, &source);
        let prepared = async {
            let client = asker.client(gateway);
            let Admitted { request, model } =
                admit(source, &asker.form, client, &routing, &mut meter)?;
            let reply = request.with(|request| reply_to(request, &model, &asker))?;
            let route = match &asker.errand {
                Some(errand) => errand.route.clone(),
                None => gateway
                    .route(
                        &routing,
                        &asker.origin,
                        request.cache_key().as_deref(),
                        &model,
                    )
                    .await
                    .map_err(invalid)?,
            };
            meter.record.model = routing.name_of(&route);
            let (thread, bills) = (meter.record.thread.clone(), meter.bills.clone());
            let trip = Arc::new(Trip {
                gateway: gateway.clone(),
                routing,
                asker,
                thread,
                dump,
                bills,
            });
            Ok((
                Attempt::new(route.clone(), &request, &trip, changes.clone())?,
                request,
                reply,
                route,
                trip,
            ))
        };
        let (attempt, request, mut reply, route, trip) =
            prepared.await.inspect_err(|failure| meter.fail(failure))?;
        let is_streamed = request.with(|request| request.stream);
        let telling = request.with(|request| Telling::of(request, client_kind));
        let notes_fallback =
            telling.is_in_the_transcript() && !request.with(|request| request.knows_of_fallback);
        let fallbacks = match client_kind {
            ClientKind::Probe => Vec::new(),
            _ => trip.routing.fallbacks_of(&route),
        };
        let searches = request.with(Searches::of);
        let phase = match attempt.plan().ready_reply() {
            Some(ready) => {
                reply.push(ready, attempt.plan());
                meter.discard();
                Phase::Over
            }
            None => Phase::Opening(attempt.open(fallbacks, request, trip.clone()).boxed()),
        };
        Ok(Self {
            searches,
            phase,
            telling,
            changes,
            quiet: Deadline::at(Instant::now() + KEEP_ALIVE),
            failure: None,
            stop: None,
            is_cut: false,
            is_streamed,
            notes_fallback,
            reply,
            trip,
            route,
            meter,
        })
    }

    /// The members that the provider does not get as they were, as far as is known by now.
    pub fn changed_members(&self) -> Option<String> {
        self.changes.list()
    }

    /// Waits for the first of the answer or for its failure, but no longer than a client may go
    /// without hearing anything.
    pub async fn begin_answer(&mut self) {
        while !self.reply.has_output() && !self.reply.is_over() && self.quiet.overdue_by().is_zero()
        {
            self.advance().await;
        }
    }

    /// If the request is for the ChatGPT plan, waits for the start of its answer.
    pub async fn plans_answer(&mut self) -> Option<Heard> {
        let login = self
            .trip
            .asker
            .login
            .clone()
            .filter(|_| self.route.backend.provider().is_plan())?;
        let (model, has_fallback) = (
            self.route.id.clone(),
            !self.trip.routing.fallbacks_of(&self.route).is_empty(),
        );
        while matches!(self.phase, Phase::Opening(_)) {
            self.advance().await;
            self.quiet.move_to(Instant::now() + KEEP_ALIVE);
        }
        let mut heard = login.take_heard(&model)?;
        // After a 401 Codex renews its login, and it has its own words for a spent plan.
        let is_for_codex = self.failure.as_ref().is_some_and(|failure| {
            heard.status == StatusCode::UNAUTHORIZED
                || (failure.class == Class::OutOfMoney && !has_fallback)
        });
        if !is_for_codex {
            heard.status = StatusCode::OK;
        }
        Some(heard)
    }

    /// Waits for the provider, or adds a keep-alive if the client has heard nothing for too long.
    pub async fn advance(&mut self) {
        let mut found = None;
        match &mut self.searches.under_way {
            Some(search) => tokio::select! {
                biased;
                outcome = search => (found, self.searches.under_way) = (Some(outcome), None),
                () = self.quiet.passed() => self.reply.keep_alive(),
            },
            None => tokio::select! {
                biased;
                opened = self.phase.advance(&mut self.failure) => if let Some(opened) = opened { self.begin_reading(*opened) },
                () = self.quiet.passed() => self.reply.keep_alive(),
            },
        }
        if let Phase::Reading(upstream) = &mut self.phase {
            let plan = upstream.reader.plan();
            if !upstream.is_open() {
                self.reply.set_end_time(now());
            }
            let is_long_work = !upstream.is_open() && upstream.reader.progress() > LONG_REPLY;
            let mut write = || {
                for delta in upstream.deltas.drain(..) {
                    self.reply.push(delta, plan);
                }
            };
            if is_long_work {
                crate::thread::aside(write);
            } else {
                write();
            }
            if let Some(outcome) = found {
                self.reply.end_search(outcome, plan);
            }
            self.searches.go_on(&mut self.reply, plan, &self.trip);
            self.failure = upstream.failure.take();
            self.stop = upstream.reader.stop().cloned();
            self.is_cut = upstream.reader.is_cut();
        }
        if let Some(failure) = &mut self.failure {
            failure.message = self.trip.redact(&failure.message);
            let passes_through = || self.route.backend.target(&self.route.id).passes_through();
            failure.stop_code.take_if(|_| !passes_through());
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
        let plan = upstream.reader.plan();
        self.telling
            .tell(losses, &self.route, &self.trip, &mut self.reply, plan);
        self.phase = Phase::Reading(Box::new(upstream));
    }

    fn fall_back(&mut self, route: Route, failure: &Failure, upstream: &Upstream) {
        let (model, reason) = (
            self.trip.routing.name_of(&route),
            self.trip.redact(&failure.message),
        );
        let record = &mut self.meter.record;
        let note = match reset_of(failure) {
            Some(reset) => format!(
                "{model} answers in place of {}, whose limit is reached until {}",
                record.model,
                httpdate::fmt_http_date(reset)
            ),
            None => format!(
                "{model} answers in place of {}, which said: {reason:.200}",
                record.model
            ),
        };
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
        if self.reply.stands_apart() {
            tokio::time::sleep(GAP).await;
        }
        let events = self.reply.take_events();
        self.trip.dump.extend("client_events", &events);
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
            self.trip.dump.extend("client_events", part);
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
        let failure = self.failure.clone().or_else(|| self.reply.own_failure());
        match failure.as_ref().or(self.stop.as_ref()) {
            Some(failure) => self.meter.fail(failure),
            None => record.ending = RequestEnd::Answered,
        }
        let origin = &self.trip.asker.origin;
        if let Some(witness) = self.trip.gateway.witness_of(origin)
            && self.telling.is_a_step
        {
            witness.note_step(origin, self.end_of_step());
        }
    }

    fn end_of_step(&self) -> StepEnd {
        if let Some(failure) = &self.failure {
            let until = reset_of(failure);
            let may_pass =
                matches!(failure.class, Class::Overload | Class::RateLimit) && !failure.is_final;
            if may_pass || (failure.class == Class::OutOfMoney && until.is_some()) {
                let reason = failure.message.clone();
                let after = failure
                    .retry_after
                    .and_then(|pause| SystemTime::now().checked_add(pause));
                return StepEnd::Outage {
                    reason,
                    until: until.or(after.filter(|_| failure.retry_after > Some(KEEP_ALIVE))),
                };
            }
        }
        let stop = self
            .stop
            .as_ref()
            .map(|stop| self.trip.redact(&stop.message));
        let cut = self
            .is_cut
            .then(|| "it was cut at the output limit".to_owned());
        stop.or(cut)
            .filter(|_| !self.telling.is_codex)
            .map_or(StepEnd::Plain, StepEnd::Unfinished)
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
            Self::Reading(upstream) => burst::read(upstream).await,
            Self::Over => {}
        }
        None
    }
}

/// Begins the saved copy of an exchange, if copies are kept.
fn dump_of(routing: &Arc<Routing>, request: &[u8]) -> Dump {
    let dump = Dump::new(routing);
    dump.begin("client_request", request);
    dump.begin("client_events", b"");
    dump
}

fn reply_to(request: &Request<'_>, model: &str, asker: &Asker) -> Result<Reply, Failure> {
    let mut echo = match (request.wire, asker.client_kind) {
        (Wire::Responses, ClientKind::Other) => Echo::full(request),
        (Wire::Responses, _) => Echo::brief(request),
        _ => return Ok(Reply::answering(request, model, seed()?, now())),
    };
    if asker.is_of_open_responses {
        echo.hide_schema();
    }
    new_reply(model, asker.transport, echo)
}

pub(crate) fn new_reply(model: &str, transport: Transport, echo: Echo) -> Result<Reply, Failure> {
    Ok(Reply::new(model, seed()?, now(), transport, echo))
}

fn seed() -> Result<[u8; 32], Failure> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|error| {
        Failure::new(Class::Overload, format!("no randomness for ids: {error}"))
    })?;
    Ok(seed)
}

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}
