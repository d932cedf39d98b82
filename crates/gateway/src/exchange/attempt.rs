//! Getting a request answered: cures for refusals, retries for passing faults, then the fallbacks.

use std::time::Duration;

use crossdex_translate::{Class, Failure, Learner, Request, RequestError, Translation};
use tokio::time::Instant;

use super::admit::{Parsed, invalid};
use super::dump::Dump;
use super::upstream::Upstream;
use crate::providers::provider::Provider;
use crate::providers::routing::Route;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the client's to decide on.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// A request that a provider has not taken yet.
pub(super) struct Attempt {
    route: Route,
    cache_key: Option<String>,
    learner: Learner,
    translation: Translation,
}

/// A provider has begun to answer.
pub(super) struct Opened {
    pub upstream: Upstream,
    /// What it took to get the request accepted.
    pub repairs: Vec<String>,
    /// The model that took over, and what the first one said.
    pub fallback: Option<(Route, Failure)>,
}

/// How often one attempt has been sent again unchanged.
#[derive(Default)]
struct Repeats {
    retries: u32,
    has_resampled: bool,
}

impl Attempt {
    pub fn new(route: Route, request: &Parsed) -> Result<Self, Failure> {
        let target = route.backend.target(&route.id);
        if let Some(member) = request
            .with(|request| request.needs_state)
            .filter(|_| !target.passes_through())
        {
            return Err(invalid(RequestError::NeedsState(member).to_string()));
        }
        let learner = Learner::new(target);
        let translation = request.with(|request| learner.translate(request));
        Ok(Self {
            route,
            cache_key: request.cache_key(),
            learner,
            translation,
        })
    }

    /// Sends until some model starts to answer. The request is kept only that long.
    pub async fn open(
        self,
        fallbacks: Vec<Route>,
        request: Parsed,
        dump: Dump,
    ) -> Result<Opened, Failure> {
        let first = match self.persist(&request, &dump).await {
            Ok(opened) => return Ok(opened),
            Err(failure) => failure,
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
                Self::new(route.clone(), &request)?
                    .persist(&request, &dump)
                    .await
            };
            match opening.await {
                Ok(opened) => {
                    return Ok(Opened {
                        fallback: Some((route, first)),
                        ..opened
                    });
                }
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

    /// Tries one model, and after each refusal adapts the request or waits, for as long as that may
    /// help.
    async fn persist(self, request: &Parsed, dump: &Dump) -> Result<Opened, Failure> {
        let Self {
            route: Route { backend, id: model },
            cache_key,
            mut learner,
            mut translation,
        } = self;
        let mut repeats = Repeats::default();
        loop {
            backend.report_once(&model, &translation.notices);
            let mut repairs: Vec<_> = translation.notices.iter().map(str::to_owned).collect();
            dump.begin("provider_request", &translation.body);
            dump.begin("provider_reply", b"");
            let began = Instant::now();
            let started = Upstream::start(
                &backend.client,
                &model,
                translation,
                cache_key.as_deref(),
                dump.clone(),
            );
            let refusal = match started.await {
                Ok(upstream) => {
                    backend.learn(&model, &learner);
                    repairs.extend(
                        learner
                            .cures()
                            .iter()
                            .map(|quirk| format!("learned the quirk {}", quirk.name())),
                    );
                    if repeats.retries > 0 {
                        repairs.push(format!("sent the request {} times", repeats.retries + 1));
                    }
                    return Ok(Opened {
                        upstream,
                        repairs,
                        fallback: None,
                    });
                }
                Err(refusal) => refusal,
            };
            dump.begin(
                "failure",
                format!("{:?} {:?}: {refusal}", refusal.class, refusal.status).as_bytes(),
            );

            translation = match request
                .with(|request| repeats.cure(&mut learner, request, &refusal))
            {
                Some(cured) => cured,
                None => {
                    let Some(wait) =
                        repeats.wait_before_retry(backend.provider(), &refusal, began.elapsed())
                    else {
                        return Err(refusal);
                    };
                    tokio::time::sleep(wait).await;
                    request.with(|request| learner.translate(request))
                }
            };
            let refusal = backend.provider().redact(&refusal.message);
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
        refusal: &Failure,
    ) -> Option<Translation> {
        if !refusal.is_sampling_fault() {
            return learner.next_attempt(request, refusal);
        }
        let is_first = !std::mem::replace(&mut self.has_resampled, true);
        is_first.then(|| learner.translate(request))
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
            && !refusal.is_sampling_fault();
        let has_timed_out = took >= provider.idle_timeout.min(provider.connect_timeout);
        if !may_pass || has_timed_out || self.retries >= provider.retries || wait > LONGEST_WAIT {
            return None;
        }
        self.retries += 1;
        Some(wait)
    }
}
