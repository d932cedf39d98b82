//! Tells the host's webhook and the user's phones when a session needs an approval or finishes, and how each run of a trigger has ended.

mod bodies;

use std::time::Duration;

use anyhow::{Result, ensure};
use crossdex_host::{Alert, AlertKind, Host, TriggerNotice, Triggers};
use crossdex_server::outbound::client_for;
use crossdex_web::Pusher;
use serde_json::Value;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use url::Url;

const TRIES: u32 = 3;

/// Those who are told.
#[derive(Clone)]
pub struct Notices {
    webhook: Option<Webhook>,
    pusher: Pusher,
    /// The address of the web page.
    page: String,
}

#[derive(Clone)]
struct Webhook {
    url: Url,
    client: reqwest::Client,
}

impl Notices {
    /// Begins to pass on the news of this host's sessions.
    pub fn start(host: &Host, webhook: Option<Url>, page: String) -> Result<Self> {
        let notices = Self {
            webhook: webhook.map(Webhook::at).transpose()?,
            pusher: Pusher::new(host.store().clone(), page.clone()),
            page,
        };
        if let Some(webhook) = notices.webhook.clone() {
            tokio::spawn(webhook.pass_on(notices.page.clone(), host.alerts()));
        }
        tokio::spawn(notices.clone().push_alerts(host.alerts()));
        Ok(notices)
    }

    /// Passes on how a run of a trigger has ended, without waiting.
    pub fn tell_of_run(&self, triggers: &Triggers, notice: TriggerNotice) {
        let body = bodies::of_trigger(&notice, &self.page);
        self.push(&body);
        let for_slack = bodies::for_slack(&notice, &body);
        if let Some(webhook) = self.webhook.clone() {
            tokio::spawn(async move { webhook.deliver(&body).await });
        }
        if let Some(url) = notice.trigger.slack_url {
            let triggers = triggers.clone();
            tokio::spawn(async move {
                let post = async { Webhook::at(url.parse()?)?.deliver(&for_slack).await };
                let failure = post.await.err().map(|error| error.to_string());
                triggers
                    .note_slacks_answer(notice.trigger.trigger_id, failure)
                    .await
            });
        }
    }

    fn push(&self, body: &Value) {
        let [text, url] = ["text", "url"].map(|member| body[member].as_str().unwrap_or_default());
        self.pusher.tell(text, url);
    }

    /// A phone is told of approvals and of jobs, and not of each turn of a conversation.
    async fn push_alerts(self, mut alerts: Receiver<Alert>) {
        let is_for_a_phone =
            |alert: &Alert| alert.kind == AlertKind::NeedsApproval || alert.session.job.is_some();
        loop {
            match alerts.recv().await {
                Ok(alert) if is_for_a_phone(&alert) => {
                    self.push(&bodies::of_session(&alert, &self.page))
                }
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}

impl Webhook {
    fn at(url: Url) -> Result<Self> {
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the webhook's URL must start with http:// or https://"
        );
        let client = client_for(&url)?;
        Ok(Self { url, client })
    }

    async fn pass_on(self, page: String, mut alerts: Receiver<Alert>) {
        loop {
            match alerts.recv().await {
                Ok(alert) => drop(self.deliver(&bodies::of_session(&alert, &page)).await),
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!(target: "webhook", "too slow, so {missed} calls were skipped")
                }
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// Posts this, and logs a failure.
    async fn deliver(&self, body: &Value) -> Result<()> {
        let mut tries = 1;
        loop {
            let sent = self.client.post(self.url.clone()).json(body).send().await;
            let Err(error) = sent.and_then(reqwest::Response::error_for_status) else {
                return Ok(());
            };
            let is_refused = error
                .status()
                .is_some_and(|status| status.is_client_error());
            if tries == TRIES || is_refused {
                // The URL is often the secret.
                let error = error.without_url();
                tracing::warn!(target: "webhook", trigger = body["trigger"].as_str(), host = self.url.host_str(), "a call failed: {error}");
                return Err(error.into());
            }
            tokio::time::sleep(Duration::from_secs(tries.into())).await;
            tries += 1;
        }
    }
}
