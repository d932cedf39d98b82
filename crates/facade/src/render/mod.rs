//! Sessions, turns and events in Codex's terms.

mod frames;
mod items;
mod narrator;
#[cfg(test)]
mod tests;

use crossdex_session::{Activity, Session, SessionId, Settings, State, Turn, TurnStatus, rpc};
use serde_json::{Value, json};

pub(crate) use self::frames::{Frames, OLDER_TUI};
pub(crate) use self::narrator::Narrator;

/// The resume picker lists threads of this source.
pub(crate) const SOURCE: &str = "cli";

pub(crate) fn thread(session: &Session) -> Value {
    json!({
        "id": session.session_id,
        "sessionId": session.session_id,
        "forkedFromId": session.parent_session_id,
        "projectId": null,
        "name": session.title,
        "preview": session.preview,
        "ephemeral": false,
        "modelProvider": provider(&session.settings),
        "createdAt": session.created_at.seconds(),
        "updatedAt": session.recency().seconds(),
        "recencyAt": session.recency().seconds(),
        "status": status(session),
        "cwd": session.workspace.to_string_lossy(),
        "cliVersion": session.agent_version.map(|version| version.to_string()).unwrap_or_default(),
        "source": SOURCE,
        "threadSource": "user",
        "turns": [],
    })
}

/// The result of starting, resuming or forking.
pub(crate) fn opened_thread(session: &Session) -> Value {
    let mut result = settings(session, ["sandbox", "reasoningEffort"]);
    (result["runtimeWorkspaceRoots"], result["thread"]) = (json!([result["cwd"]]), thread(session));
    result
}

/// Results and notifications have their own names for the sandbox and the effort.
fn settings(session: &Session, [sandbox, effort]: [&str; 2]) -> Value {
    let settings = &session.settings;
    // The newer TUI does not know "on-failure".
    let approval_policy = settings
        .approval_policy
        .clone()
        .filter(|policy| policy != "on-failure");
    json!({
        "model": settings.model.as_deref().unwrap_or(Settings::UNKNOWN_MODEL),
        "modelProvider": provider(settings),
        "cwd": session.workspace.to_string_lossy(),
        "approvalPolicy": approval_policy.unwrap_or(json!("on-request")),
        "approvalsReviewer": settings.approvals_reviewer.as_deref().unwrap_or("user"),
        "activePermissionProfile": settings.permission_profile.as_ref().map(|id| json!({ "id": id })),
        sandbox: settings.sandbox.clone().unwrap_or(json!({ "type": "readOnly" })),
        effort: settings.effort,
    })
}

fn provider(settings: &Settings) -> &str {
    settings.model_provider.as_deref().unwrap_or("crossdex")
}

pub(crate) fn status(session: &Session) -> Value {
    match session.activity {
        Activity::Idle if matches!(session.state(), State::Failed | State::Damaged) => {
            json!({ "type": "systemError" })
        }
        Activity::Idle => json!({ "type": "idle" }),
        Activity::Running => json!({ "type": "active", "activeFlags": [] }),
        Activity::WaitingForApproval => {
            json!({ "type": "active", "activeFlags": ["waitingOnApproval"] })
        }
    }
}

pub(crate) fn turn(turn: &Turn, items: Vec<Value>) -> Value {
    let status = match turn.status {
        TurnStatus::Running => "inProgress",
        TurnStatus::Completed => "completed",
        TurnStatus::Interrupted => "interrupted",
        TurnStatus::Failed => "failed",
    };
    json!({
        "id": turn.id,
        "itemsView": if items.is_empty() { "notLoaded" } else { "full" },
        "items": items,
        "status": status,
        "error": turn.error.as_ref().map(|message| json!({ "message": message })),
        "startedAt": turn.started_at.seconds(),
        "completedAt": turn.ended_at.map(|ended| ended.seconds()),
        "durationMs": turn.ended_at.map(|ended| ended.0.saturating_sub(turn.started_at.0)),
    })
}

pub(crate) fn warning(session: SessionId, message: &str) -> String {
    rpc::notification(
        "warning",
        &json!({ "threadId": session, "message": message }),
    )
}
