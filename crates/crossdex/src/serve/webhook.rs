//! Tells a URL when a session needs an approval or finishes. It gets the session's name, and none
//! of its text.

use std::time::Duration;

use anyhow::{Result, ensure};
use crossdex_gateway::is_loopback;
use crossdex_host::{Alert, AlertKind};
use crossdex_session::{Job, State};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use url::Url;

const TRIES: u32 = 3;
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// `page` is the address of the web page.
pub fn start(url: Url, page: String, mut alerts: Receiver<Alert>) -> Result<()> {
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the webhook's URL must start with http:// or https://"
    );
    let client = reqwest::Client::builder()
        .timeout(TIME_TO_ANSWER)
        .redirect(reqwest::redirect::Policy::none());
    let client = if url.host_str().is_some_and(is_loopback) {
        client.no_proxy()
    } else {
        client
    }
    .build()?;
    tokio::spawn(async move {
        loop {
            match alerts.recv().await {
                Ok(alert) => deliver(&client, &url, &body(&alert, &page)).await,
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!(target: "webhook", "too slow, so {missed} calls were skipped")
                }
                Err(RecvError::Closed) => return,
            }
        }
    });
    Ok(())
}

fn body(Alert { kind, session }: &Alert, page: &str) -> Value {
    let limit = session
        .limit_reached
        .as_ref()
        .filter(|_| *kind == AlertKind::Failed)
        .map(|limit| limit.kind);
    let news = match (kind, limit) {
        (_, Some(limit)) => &format!("has stopped at the {}", limit.words()),
        (AlertKind::NeedsApproval, _) => "needs an approval",
        (AlertKind::Completed, _) if session.state() == State::Merged => "is merged",
        (AlertKind::Completed, _) if session.job.as_ref().is_some_and(Job::has_changed_nothing) => {
            "has finished, and changed nothing"
        }
        (AlertKind::Failed, _) if session.failed_check().is_some() => "has failed its check",
        (AlertKind::Completed, _) => "has finished",
        (AlertKind::Failed, _) => "has failed",
        (AlertKind::Interrupted, _) => "was interrupted",
    };
    let id = session.session_id;
    let text = format!("{} {news}", session.name);
    // Slack shows `text`, and Discord `content`.
    let mut body = json!({ "event": kind, "state": session.state().name(), "session_id": id, "name": session.name, "url": format!("{page}#/sessions/{id}"), "text": text, "content": text });
    if let Some(limit) = limit {
        body["limit"] = json!(limit);
    }
    body
}

async fn deliver(client: &reqwest::Client, url: &Url, body: &Value) {
    for tries in 1..=TRIES {
        let Err(error) = client
            .post(url.clone())
            .json(body)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
        else {
            return;
        };
        if tries == TRIES
            || error
                .status()
                .is_some_and(|status| status.is_client_error())
        {
            // The URL is often the secret.
            return tracing::warn!(target: "webhook", "a call failed: {}", error.without_url());
        }
        tokio::time::sleep(Duration::from_secs(tries.into())).await;
    }
}
