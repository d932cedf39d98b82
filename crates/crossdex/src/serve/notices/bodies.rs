//! What a notice says. It has names, and none of a session's text; only a trigger's Slack webhook gets the agent's answer.

use crossdex_host::{Alert, AlertKind, TriggerNotice};
use crossdex_session::{ExecutionStatus, Job, State, hint};
use serde_json::{Value, json};

const LONGEST_OUTPUT: usize = 3000;

pub fn of_trigger(notice: &TriggerNotice, page: &str) -> Value {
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
            " The trigger is paused, since {reason}{}.",
            hint(format!(
                "`crossdex trigger resume {name}` lets it fire again"
            ))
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
pub fn for_slack(notice: &TriggerNotice, body: &Value) -> Value {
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

pub fn of_session(Alert { kind, session }: &Alert, page: &str) -> Value {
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
