//! Reading a provider's reply.

use std::sync::Arc;
use std::time::Duration;

use crossdex_translate::{Class, Delta, Failure, Reader, Translation};
use tokio::time::{Instant, timeout};

use super::deadline::Deadline;
use super::dump::Dump;
use crate::pacing;
use crate::providers::client::Client;

/// How long a finished reply waits for its usage, or for the end of the body that frees the
/// connection.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// The open response of a provider.
pub(crate) struct Upstream {
    client: Arc<Client>,
    /// `None` once the reply has ended.
    response: Option<reqwest::Response>,
    silence: Deadline,
    dump: Dump,
    /// When the last chunk came, and whether that was close behind another.
    last_chunk: (Instant, bool),
    pub reader: Reader,
    pub deltas: Vec<Delta>,
    /// Reported after the deltas that came before it.
    pub failure: Option<Failure>,
}

impl Upstream {
    pub async fn start(
        client: &Arc<Client>,
        model: &str,
        translation: Translation,
        cache_key: Option<&str>,
        dump: Dump,
    ) -> Result<Self, Failure> {
        let patience = client.provider.idle_timeout;
        let response = timeout(
            patience,
            client.send(client.generate(model, translation.body, cache_key)),
        )
        .await
        .map_err(|_| silent(patience))??;
        let mut upstream = Self {
            client: client.clone(),
            response: Some(response),
            silence: Deadline::at(Instant::now() + patience),
            dump,
            last_chunk: (Instant::now(), false),
            reader: Reader::new(translation.plan),
            deltas: Vec::new(),
            failure: None,
        };
        // A refusal can come inside a 200.
        while upstream.is_open() && !upstream.reader.has_output() {
            upstream.read().await;
        }
        match upstream.failure.take_if(|_| upstream.deltas.is_empty()) {
            Some(failure) => Err(failure),
            None => Ok(upstream),
        }
    }

    pub fn is_open(&self) -> bool {
        self.response.is_some()
    }

    /// More is likely to have arrived already.
    pub fn is_bursting(&self) -> bool {
        self.is_open() && self.last_chunk.1
    }

    /// Reads one chunk into `deltas` or `failure`. Nothing is lost if the future is dropped.
    pub async fn read(&mut self) {
        let Some(response) = &mut self.response else {
            return;
        };
        let patience = self.client.provider.idle_timeout;
        let chunk = tokio::select! {
            biased;
            chunk = response.chunk() => chunk.map_err(|error| self.client.unreachable(error)),
            () = self.silence.passed() => Err(silent(patience)),
        };
        let outcome = match chunk {
            Ok(Some(bytes)) => self.take_in(&bytes),
            Err(failure) if !self.reader.is_whole() => Err(failure),
            Ok(None) | Err(_) => {
                self.response = None;
                self.reader.finish(&mut self.deltas)
            }
        };
        if let Err(failure) = outcome {
            (self.response, self.failure) = (None, Some(failure));
        }
    }

    fn take_in(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let provider = &self.client.provider;
        tracing::debug!(target: "upstream", chunk = provider.redact(&String::from_utf8_lossy(bytes)), "upstream chunk");
        self.dump.extend("provider_reply", bytes);
        let (was_whole, now) = (self.reader.is_whole(), Instant::now());
        self.last_chunk = (now, now - self.last_chunk.0 < pacing::CLOSE);
        pacing::note_chunk(now, self.last_chunk.1);
        self.reader.feed(bytes, &mut self.deltas)?;
        if !was_whole || !self.reader.is_whole() {
            let patience = if self.reader.is_whole() {
                LAST_WORDS
            } else {
                provider.idle_timeout
            };
            self.silence.move_to(now + patience);
        }
        let Some(mut response) = self.response.take_if(|_| self.reader.is_done()) else {
            return Ok(());
        };
        pacing::note_end();
        tokio::spawn(timeout(LAST_WORDS, async move {
            while let Ok(Some(_)) = response.chunk().await {}
        }));
        self.reader.finish(&mut self.deltas)
    }
}

fn silent(patience: Duration) -> Failure {
    Failure::new(
        Class::Overload,
        format!("the provider sent nothing for {} s", patience.as_secs()),
    )
}
