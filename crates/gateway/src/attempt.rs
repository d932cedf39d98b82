//! Getting a request answered: cures for refusals, retries for passing faults, then the fallbacks.

use std::time::Duration;

use bytes::Bytes;
use crossdex_translate::{Class, Failure, Learner, Request, Translation};

use crate::Route;
use crate::dump::Dump;
use crate::upstream::Upstream;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A longer wait is the client's to decide on.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// A request that a provider has not taken yet.
pub(crate) struct Attempt {
    route: Route,
    cache_key: Option<String>,
    learner: Learner,
    translation: Translation,
}

pub(crate) struct Opened {
    pub upstream: Upstream,
    /// What it took to get the request accepted.
    pub repairs: Vec<String>,
    /// The model that took over, and what the first one said.
    pub fallback: Option<(Route, Failure)>,
}

impl Attempt {
    pub fn new(route: Route, request: &Request<'_>) -> Result<Self, Failure> {
        let target = route.backend.target(&route.id);
        if let Some(member) = request.needs_state.filter(|_| !target.passes_through()) {
            return Err(Failure::new(
                Class::BadRequest,
                crossdex_translate::RequestError::NeedsState(member).to_string(),
            ));
        }
        let (learner, cache_key) = (Learner::new(target), request.cache_key.as_deref().map(str::to_owned));
        Ok(Self { route, cache_key, translation: learner.translate(request), learner })
    }

    /// Sends until some model starts to answer. `source` is kept only that long.
    pub async fn open(self, fallbacks: Vec<Route>, source: Bytes, dump: Dump) -> Result<Opened, Failure> {
        let mut failure = match self.persist(&source, &dump).await {
            Ok(opened) => return Ok(opened),
            Err(failure) => failure,
        };
        let first = failure.clone();
        for route in fallbacks
            .into_iter()
            .filter(|_| matches!(first.class, Class::Overload | Class::RateLimit | Class::OutOfMoney))
        {
            route.backend.listing.settle().await;
            let attempt = Request::parse(&source)
                .map_err(|_| first.clone())
                .and_then(|request| Self::new(route.clone(), &request));
            match async { attempt?.persist(&source, &dump).await }.await {
                Ok(opened) => return Ok(Opened { fallback: Some((route, first)), ..opened }),
                // The first failure decides what the client does, since its model is the one that was asked for.
                Err(also) => {
                    failure.message +=
                        &format!(" (The fallback {} failed too: {also:.300})", route.id, also = also.message)
                }
            }
        }
        Err(failure)
    }

    async fn persist(self, source: &[u8], dump: &Dump) -> Result<Opened, Failure> {
        let Self { route: Route { backend, id: model }, cache_key, mut learner, mut translation } = self;
        let (mut may_resample, mut retries) = (true, 0);
        loop {
            backend.report_once(&model, &translation.notices);
            let mut repairs: Vec<_> = translation.notices.iter().map(str::to_owned).collect();
            dump.begin("provider_request", &translation.body);
            dump.begin("provider_reply", b"");
            let began = tokio::time::Instant::now();
            let refusal =
                match Upstream::start(&backend.client, &model, translation, cache_key.as_deref(), dump.clone()).await {
                    Ok(upstream) => {
                        backend.learn(&model, &learner);
                        repairs
                            .extend(learner.cures().iter().map(|quirk| format!("learned the quirk {}", quirk.name())));
                        repairs.extend((retries > 0).then(|| format!("sent the request {} times", retries + 1)));
                        return Ok(Opened { upstream, repairs, fallback: None });
                    }
                    Err(refusal) => refusal,
                };
            dump.begin("failure", format!("{:?} {:?}: {refusal}", refusal.class, refusal.status).as_bytes());
            let request = Request::parse(source).map_err(|_| refusal.clone())?;
            let cured = if refusal.is_sampling_fault() {
                std::mem::take(&mut may_resample).then(|| learner.translate(&request))
            } else {
                learner.next_attempt(&request, &refusal)
            };
            let wait = refusal.retry_after.unwrap_or(FIRST_BACKOFF * (1 << retries.min(5)));
            let may_pass = matches!(refusal.class, Class::Overload | Class::RateLimit) && !refusal.is_sampling_fault();
            let has_timed_out =
                began.elapsed() >= backend.provider().idle_timeout.min(backend.provider().connect_timeout);
            translation = match cured {
                Some(translation) => translation,
                None if may_pass && !has_timed_out && retries < backend.provider().retries && wait <= LONGEST_WAIT => {
                    retries += 1;
                    tokio::time::sleep(wait).await;
                    learner.translate(&request)
                }
                None => return Err(refusal),
            };
            let refusal = backend.provider().redact(&refusal.message);
            tracing::info!(target: "upstream", model, refusal, "sending a refused request again");
        }
    }
}
