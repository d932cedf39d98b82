//! One call to a provider, and reading its reply.

use super::trip::Trip;
use std::sync::Arc;
use std::time::Duration;

use crossdex_translate::{Delta, Failure, Lesson, Reader, Translation, Wire};
use tokio::time::{Instant, timeout};

use super::patience::{LAST_WORDS, Patience};
use crate::billing::Tab;
use crate::meter::Bill;
use crate::providers::backend::local::Place;
use crate::routing::Route;

/// Small chunks that are closer together than this are a burst.
const CLOSE: Duration = Duration::from_micros(500);
const LARGE_CHUNK: usize = 64 << 10;

/// One call to a provider, from the moment that it is sent. It is billed when it is dropped.
pub(super) struct Upstream {
    route: Route,
    trip: Arc<Trip>,
    tab: Tab,
    /// Held until the reply has ended, if the provider takes only so many requests at once.
    place: Option<Place>,
    /// `None` before the reply has begun, and once it has ended.
    response: Option<reqwest::Response>,
    patience: Patience,
    last_chunk: Instant,
    is_in_a_burst: bool,
    /// An error came in place of a reply.
    is_refused: bool,
    pub reader: Reader,
    pub deltas: Vec<Delta>,
    /// Reported after the deltas that came before it.
    pub failure: Option<Failure>,
}

impl Upstream {
    pub async fn start(
        route: &Route,
        wire: Wire,
        translation: Translation,
        place: Option<Place>,
        trip: &Arc<Trip>,
    ) -> Result<Self, Failure> {
        let client = &route.backend.client;
        let sent = client.provider.body_for(wire, &route.id, translation.body);
        let tab = trip.open_tab(route, wire, &sent).await?;
        let request = || {
            let bare = client.generate(wire, &route.id, &sent);
            let headers = translation.headers.iter();
            headers.fold(bare, |request, (name, value)| request.header(name, value))
        };
        let sending = async {
            if client.provider.is_plan() {
                let login = trip.asker.login.as_deref();
                return client.send_to_plan(request(), login).await;
            }
            client
                .send_with_spare(wire, request(), || Some(request()))
                .await
        };
        let mut upstream = Self {
            route: route.clone(),
            trip: trip.clone(),
            tab,
            place,
            response: None,
            patience: Patience::new(client.provider.idle_timeout),
            last_chunk: Instant::now(),
            is_in_a_burst: false,
            is_refused: false,
            reader: Reader::new(translation.plan),
            deltas: Vec::new(),
            failure: None,
        };
        trip.note_under_way(upstream.bill_so_far());
        let response = tokio::select! {
            biased;
            response = sending => response.map_err(|failure| failure.in_answer_to(&route.id, &sent)),
            failure = upstream.patience.ran_out() => Err(failure),
        };
        upstream.is_refused = response.is_err();
        upstream.response = Some(response?);
        upstream.last_chunk = Instant::now();
        upstream
            .patience
            .heard(Instant::now(), Default::default(), true)?;
        // A refusal can come inside a 200.
        while upstream.is_open() && !upstream.reader.has_output() {
            upstream.read().await;
        }
        let Some(failure) = upstream
            .failure
            .take_if(|_| upstream.deltas.iter().all(Delta::is_blank))
        else {
            return Ok(upstream);
        };
        upstream.is_refused = upstream.reader.progress() == 0 && !failure.is_empty_reply();
        Err(failure.in_answer_to(&route.id, &sent))
    }

    pub fn is_open(&self) -> bool {
        self.response.is_some()
    }

    /// More is likely to have arrived already.
    pub fn is_bursting(&self) -> bool {
        self.is_open() && self.is_in_a_burst
    }

    /// Reads one chunk into `deltas` or `failure`. Nothing is lost if the future is dropped.
    pub async fn read(&mut self) {
        let Some(response) = &mut self.response else {
            return;
        };
        let chunk = tokio::select! {
            biased;
            chunk = response.chunk() => chunk.map_err(|error| self.route.backend.client.unreachable(error)),
            failure = self.patience.ran_out() => Err(failure),
        };
        let outcome = match chunk {
            Ok(Some(bytes)) => self.take_in(&bytes),
            Err(failure) if !self.reader.is_whole() => Err(failure),
            Ok(None) | Err(_) => {
                self.response = None;
                self.finish()
            }
        };
        if let Err(failure) = outcome {
            self.response = None;
            self.place = None;
            self.failure = Some(failure.in_answer_to(&self.route.id, b""));
        }
    }

    fn take_in(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let provider = self.route.backend.provider();
        tracing::debug!(target: "upstream", chunk = provider.redact(&String::from_utf8_lossy(bytes)), "upstream chunk");
        self.trip.hear(bytes);
        let was_whole = self.reader.is_whole();
        let progress = self.reader.progress();
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_chunk, now);
        self.is_in_a_burst = gap < CLOSE && bytes.len() < LARGE_CHUNK;
        self.reader.feed(bytes, &mut self.deltas)?;
        if self.tab.is_due(now.into_std()) {
            self.trip.note_under_way(self.bill_so_far());
        }
        if !self.reader.is_whole() {
            self.patience
                .heard(now, gap, self.reader.progress() != progress)?;
        } else if !was_whole {
            self.patience.await_last_words(now);
        }
        let Some(mut response) = self.response.take_if(|_| self.reader.is_done()) else {
            return Ok(());
        };
        tokio::spawn(timeout(LAST_WORDS, async move {
            while let Ok(Some(_)) = response.chunk().await {}
        }));
        self.finish()
    }

    fn bill_so_far(&self) -> Bill {
        let has_counts = self.reader.has_reported_usage();
        self.tab.bill_so_far(
            self.reader.usage(),
            has_counts,
            &self.trip.routing.precedents,
        )
    }

    fn finish(&mut self) -> Result<(), Failure> {
        self.reader.finish(&mut self.deltas)?;
        if let Some(place) = self.place.take()
            && !self.reader.has_calls()
        {
            place.end_turn();
        }
        if let Some(cap) = self.reader.better_cap() {
            let lesson = Lesson::of_a_reply(cap.into());
            self.route.backend.learn(&self.route.id, lesson);
        }
        Ok(())
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        if self.is_refused && !self.reader.has_reported_usage() {
            return;
        }
        let bill = if self.reader.is_whole() || self.reader.is_done() || self.is_refused {
            self.tab
                .last_bill(self.reader.usage(), &self.trip.routing.precedents)
        } else {
            self.bill_so_far()
        };
        self.trip.bills.all().push(bill);
    }
}
