//! Tells the host's webhook and the user's phones when a session needs an approval or finishes, and how each run of a trigger has ended.
//! They get names, and none of a session's text. A trigger's Slack webhook gets the agent's answer too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use crossdex_gateway::is_loopback;
use crossdex_host::{Alert, AlertKind, Host, TriggerNotice, Triggers};
use crossdex_session::{ExecutionStatus, Job, State};
use crossdex_web::Pusher;
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use url::Url;

const TRIES: u32 = 3;
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
const LONGEST_OUTPUT: usize = 3000;

/// Starts the host's triggers too. `page` is the address of the web page.
pub fn start(host: &Arc<Host>, url: Option<Url>, page: String) -> Result<()> {
    if let Some(url) = url.clone() {
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the webhook's URL must start with http:// or https://"
        );
        tokio::spawn(pass_on(client_for(&url)?, url, page.clone(), host.alerts()));
    }
    let pusher = Pusher::new(host.store().clone(), page.clone());
    tokio::spawn(push(pusher.clone(), page.clone(), host.alerts()));
    Triggers::of(host.clone()).keep_running(move |notice| {
        let body = body_of_trigger(&notice, &page);
        push_body(&pusher, &body);
        let slack = notice
            .trigger
            .slack_url
            .as_deref()
            .and_then(|url| url.parse().ok());
        let for_slack = slack.map(|url| (url, body_for_slack(&notice, &body)));
        for (url, body) in for_slack
            .into_iter()
            .chain(url.clone().map(|url| (url, body)))
        {
            tokio::spawn(async move {
                match client_for(&url) {
                    Ok(client) => deliver(&client, &url, &body).await,
                    Err(error) => tracing::warn!(target: "webhook", "a call failed: {error}"),
                }
            });
        }
    });
    Ok(())
}

fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    let client = reqwest::Client::builder()
        .timeout(TIME_TO_ANSWER)
        .tls_built_in_root_certs(url.scheme() == "https")
        .redirect(reqwest::redirect::Policy::none());
    if url.host_str().is_some_and(is_loopback) {
        client.no_proxy().build()
    } else {
        client.build()
    }
}

async fn pass_on(client: reqwest::Client, url: Url, page: String, mut alerts: Receiver<Alert>) {
    loop {
        match alerts.recv().await {
            Ok(alert) => deliver(&client, &url, &body(&alert, &page)).await,
            Err(RecvError::Lagged(missed)) => {
                tracing::warn!(target: "webhook", "too slow, so {missed} calls were skipped")
            }
            Err(RecvError::Closed) => return,
        }
    }
}

fn push_body(pusher: &Pusher, body: &Value) {
    let [text, url] = ["text", "url"].map(|member| body[member].as_str().unwrap_or_default());
    pusher.tell(text, url);
}

/// A phone is told of approvals and of jobs, and not of each turn of a conversation.
async fn push(pusher: Pusher, page: String, mut alerts: Receiver<Alert>) {
    loop {
        match alerts.recv().await {
            Ok(alert) if alert.kind == AlertKind::NeedsApproval || alert.session.job.is_some() => {
                push_body(&pusher, &body(&alert, &page))
            }
            Ok(_) | Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return,
        }
    }
}

fn body_of_trigger(notice: &TriggerNotice, page: &str) -> Value {
    let TriggerNotice {
        trigger, execution, ..
    } = notice;
    let name = &trigger.name;
    let (event, news) = match (execution.status, &execution.result) {
        (ExecutionStatus::Succeeded, result) => (
            AlertKind::Completed,
            format!("has ended: {}", result.as_deref().unwrap_or("done")),
        ),
        _ if execution.is_cancelled => (AlertKind::Interrupted, "was cancelled".to_owned()),
        _ if trigger.counts.was_held_back => (
            AlertKind::Failed,
            "did not start, since the trigger is at a daily limit".to_owned(),
        ),
        (_, None) => (AlertKind::Failed, "could not start".to_owned()),
        (_, Some(_)) => (AlertKind::Failed, "has failed".to_owned()),
    };
    let mut text = format!("Run {} of the trigger {name} {news}.", execution.number);
    if execution.missed > 0 {
        text += &format!(" It made up for missed firings: {}.", execution.missed);
    }
    if let Some(reason) = trigger.pause_reason.as_ref().filter(|_| notice.has_paused) {
        text += &format!(
            " The trigger is paused, since {reason}; `crossdex trigger resume {name}` lets it fire again."
        );
    }
    let first = execution.sessions.first();
    json!({
        "event": event,
        "trigger": name,
        "trigger_id": trigger.trigger_id,
        "execution_id": execution.execution_id,
        "status": execution.status,
        "is_paused": notice.has_paused,
        "session_id": first.map(|first| first.session_id),
        "name": first.map(|first| &first.name),
        "url": first.map_or(page.to_owned(), |first| format!("{page}#/sessions/{}", first.session_id)),
        "text": text,
        "content": text,
    })
}

/// A model's text must not become a mention or a link there.
fn body_for_slack(notice: &TriggerNotice, body: &Value) -> Value {
    let parts = [
        body["text"].as_str().unwrap_or_default(),
        notice
            .execution
            .failure_reason
            .as_deref()
            .unwrap_or_default(),
        &format!("{:.LONGEST_OUTPUT$}", notice.output),
        body["url"].as_str().unwrap_or_default(),
    ];
    let text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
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
            return tracing::warn!(target: "webhook", trigger = body["trigger"].as_str(), host = url.host_str(), "a call failed: {}", error.without_url());
        }
        tokio::time::sleep(Duration::from_secs(tries.into())).await;
    }
}
