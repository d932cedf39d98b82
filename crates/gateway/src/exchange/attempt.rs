//! Getting a request answered: cures for refusals, retries for passing faults, then the fallbacks.

use super::trip::Trip;
use crate::providers::spent::reset_of;
use crossdex_translate::UnseenImage;
use std::sync::Arc;
use std::time::Duration;

use crossdex_translate::{
    Class, Failure, Learner, Loss, LossKind, Plan, Request, Translation, Wire,
};
use tokio::time::Instant;

use super::admit::Parsed;
use super::changes::Changes;
use super::upstream::Upstream;
use crate::providers::listing::says_loading;
use crate::providers::provider::Provider;
use crate::routing::Route;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the client's to decide on.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const MOST_EMPTY_REPLIES: u32 = 3;

/// A request that a provider has not taken yet.
pub(super) struct Attempt {
    route: Route,
    wire: Wire,
    learner: Learner,
    translation: Translation,
    changes: Changes,
}

/// A provider has begun to answer.
pub(super) struct Opened {
    pub upstream: Upstream,
    /// What it took to get the request accepted.
    pub repairs: Vec<String>,
    pub losses: Vec<Loss>,
    /// The model that took over, and what the first one said.
    pub fallback: Option<(Route, Failure)>,
}

/// How often one attempt has been sent again unchanged.
#[derive(Default)]
struct Repeats {
    retries: u32,
    has_resampled: bool,
    empty_replies: u32,
}

impl Attempt {
    /// Refuses a request that has a demand which this model cannot meet.
    pub fn new(
        route: Route,
        request: &Parsed,
        trip: &Trip,
        changes: Changes,
    ) -> Result<Self, Failure> {
        let target = trip.target(&route);
        let wire = target.wire;
        let learner = request.with(|request| route.backend.learner(target, request));
        let mut translation = request.with(|request| learner.translate(request));
        // An image may yet be described.
        if let Some(refusal) = translation
            .refusal
            .take_if(|_| translation.unseen.is_empty())
        {
            return Err(refusal);
        }
        changes.set(&translation.notices);
        Ok(Self {
            route,
            wire,
            learner,
            translation,
            changes,
        })
    }

    /// What its reply will be read by.
    pub fn plan(&self) -> &Plan {
        &self.translation.plan
    }

    /// Sends until some model starts to answer. The request is kept only that long.
    pub async fn open(
        self,
        fallbacks: Vec<Route>,
        request: Parsed,
        trip: Arc<Trip>,
    ) -> Result<Opened, Failure> {
        let Route { backend, id } = self.route.clone();
        let changes = self.changes.clone();
        trip.check_admitted(
            &self.route,
            request.with(|request| (request.repeats(), request.failed_patch())),
        )
        .await?;
        let known = backend
            .spent
            .refusal(trip.account(), &id)
            .filter(|_| !fallbacks.is_empty());
        let first = match known {
            Some(refusal) => refusal,
            None => match self.persist(&request, &trip).await {
                Ok(opened) => return Ok(opened),
                Err(failure) => {
                    let failure = with_reset_time(failure);
                    backend.spent.note(trip.account(), &id, &failure);
                    failure
                }
            },
        };
        if !matches!(
            first.class,
            Class::Overload | Class::RateLimit | Class::OutOfMoney
        ) {
            return Err(first);
        }
        // The first failure decides what the client does, since its model is the one that was asked
        // for.
        let mut failure = first.clone();
        for route in fallbacks {
            route.backend.listing.settle().await;
            let opening = async {
                trip.check_admitted(&route, (0, None)).await?;
                Self::new(route.clone(), &request, &trip, changes.clone())?
                    .persist(&request, &trip)
                    .await
            };
            match opening.await {
                Ok(opened) => {
                    return Ok(Opened {
                        fallback: Some((route, first)),
                        ..opened
                    });
                }
                // No other model may take up what one has stopped.
                Err(stop) if stop.class == Class::Stopped => return Err(stop),
                Err(also) => {
                    failure.message += &format!(
                        " (The fallback {} failed too: {:.300})",
                        route.id, also.message
                    )
                }
            }
        }
        Err(failure)
    }

    /// Tries one model. A local server is first waited for, and asked what its model can do.
    async fn persist(mut self, request: &Parsed, trip: &Arc<Trip>) -> Result<Opened, Failure> {
        let (route, changes) = (self.route.clone(), self.changes.clone());
        let anew = || Self::new(route.clone(), request, trip, changes.clone());
        if route.backend.prepare(&route.id).await? {
            self = anew()?;
        }
        match self.send_until_taken(request, trip).await {
            // It was started again, perhaps with another model.
            Err(failure) if says_loading(&failure) => {
                route.backend.wait_out_loading().await?;
                route.backend.prepare(&route.id).await?;
                anew()?.send_until_taken(request, trip).await
            }
            outcome => outcome,
        }
    }

    /// After each refusal it adapts the request or waits, for as long as that may help.
    async fn send_until_taken(self, request: &Parsed, trip: &Arc<Trip>) -> Result<Opened, Failure> {
        let Self {
            route,
            wire,
            mut learner,
            mut translation,
            changes,
        } = self;
        let (backend, model) = (&route.backend, &route.id);
        let is_aside = request.with(|request| request.asks_for_a_title());
        let mut repeats = Repeats::default();
        let mut undescribed = Vec::new();
        loop {
            if !translation.unseen.is_empty() && undescribed.is_empty() {
                undescribed = describe(translation.unseen, &mut learner, trip).await;
                translation = request.with(|request| learner.translate(request));
            }
            if let Some(refusal) = translation.refusal {
                return Err(refusal);
            }
            let notices = std::mem::take(&mut translation.notices);
            changes.set(&notices);
            trip.dump.begin("provider_request", b"");
            for piece in translation.body.pieces() {
                trip.dump.extend("provider_request", piece);
            }
            trip.dump.begin("provider_reply", b"");
            let place = backend.take_place(model, is_aside).await;
            backend.check_fits(model, wire, &mut translation).await?;
            let began = Instant::now();
            let mut refusal = match Upstream::start(&route, wire, translation, place, trip).await {
                Ok(upstream) => {
                    backend.report_once(model, &notices);
                    let mut repairs: Vec<_> = notices.iter().map(str::to_owned).collect();
                    repairs.extend(changes.list().map(|list| format!("changed: {list}")));
                    for lesson in request.with(|request| learner.lessons(request)) {
                        repairs.push(format!("learned {}", backend.learn(model, lesson)));
                    }
                    if repeats.retries > 0 {
                        repairs.push(format!("sent the request {} times", repeats.retries + 1));
                    }
                    return Ok(Opened {
                        upstream,
                        repairs,
                        losses: [notices.losses, undescribed].concat(),
                        fallback: None,
                    });
                }
                Err(refusal) => refusal,
            };
            trip.dump.begin(
                "failure",
                format!("{:?} {:?}: {refusal}", refusal.class, refusal.status).as_bytes(),
            );
            translation =
                match request.with(|request| repeats.cure(&mut learner, request, &mut refusal)) {
                    Some(cured) => cured,
                    None => {
                        let Some(wait) = repeats
                            .wait_before_retry(backend.provider(), &refusal, began.elapsed())
                            .filter(|_| !learner.is_overflow())
                        else {
                            return Err(request.with(|request| learner.verdict(request, refusal)));
                        };
                        tokio::time::sleep(wait).await;
                        request.with(|request| learner.translate(request))
                    }
                };
            let refusal = trip.redact(&refusal.message);
            tracing::info!(target: "upstream", model, refusal, "sending a refused request again");
        }
    }
}

impl Repeats {
    /// A request that may do better at once. A model that only wrote badly gets the same one, once.
    fn cure(
        &mut self,
        learner: &mut Learner,
        request: &Request<'_>,
        refusal: &mut Failure,
    ) -> Option<Translation> {
        if refusal.is_empty_reply() {
            self.empty_replies += 1;
            if self.empty_replies < MOST_EMPTY_REPLIES {
                return Some(learner.translate(request));
            }
            refusal.is_final = true;
            refusal.message += &format!(", {MOST_EMPTY_REPLIES} times in a row");
            return None;
        }
        if !refusal.is_sampling_fault() {
            return learner.next_attempt(request, refusal);
        }
        let is_first = !std::mem::replace(&mut self.has_resampled, true);
        (is_first && !refusal.is_final).then(|| learner.translate(request))
    }

    /// `None` if the fault will not pass by waiting, or not soon enough.
    fn wait_before_retry(
        &mut self,
        provider: &Provider,
        refusal: &Failure,
        took: Duration,
    ) -> Option<Duration> {
        let wait = refusal
            .retry_after
            .unwrap_or(FIRST_BACKOFF * (1 << self.retries.min(5)));
        let may_pass = matches!(refusal.class, Class::Overload | Class::RateLimit)
            && !refusal.is_sampling_fault()
            && !refusal.is_final;
        let has_timed_out = took >= provider.idle_timeout.min(provider.connect_timeout);
        if !may_pass || has_timed_out || self.retries >= provider.retries || wait > LONGEST_WAIT {
            return None;
        }
        self.retries += 1;
        Some(wait)
    }
}

/// Gives the learner words for each image. Returns why some got none.
async fn describe(images: Vec<UnseenImage>, learner: &mut Learner, trip: &Trip) -> Vec<Loss> {
    let mut losses = Vec::new();
    let Some(describer) = &trip.routing.vision else {
        return losses;
    };
    for UnseenImage { key, url } in images {
        match describer.describe(url, trip).await {
            Ok(words) => learner.describe_image(key, words),
            Err(words) => losses.push(Loss {
                words,
                kind: LossKind::Lesser,
            }),
        }
    }
    losses
}

fn with_reset_time(mut failure: Failure) -> Failure {
    if let Some(wait) = failure
        .retry_after
        .filter(|_| failure.class == Class::OutOfMoney)
    {
        failure.advise_reset(super::now().saturating_add(wait.as_secs()));
    }
    if let Some(reset) = reset_of(&failure) {
        failure.message = format!(
            "{:.1000} (It resets on {}.)",
            failure.message,
            httpdate::fmt_http_date(reset)
        );
    }
    failure
}
