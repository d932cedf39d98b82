//! Starting and interrupting turns, and refusing in the one way that the TUI survives.

use crossdex_session::{Error, Input, SessionId, Time, Turn, TurnStatus, rpc};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render;

impl Connection {
    /// The client's params travel as the input's frame, so its model, effort, policies and images take effect.
    pub async fn start_turn(&self, id: SessionId, params: Value) -> Outcome {
        let texts: Vec<_> =
            params["input"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect();
        let key = params["clientUserMessageId"].as_str().filter(|key| !key.is_empty()).map(str::to_owned);
        let input = Input { text: texts.join("\n"), key, frame: Some(rpc::notification("turn/start", &params).into()) };
        match self.sessions.input(id, input).await {
            Ok(run) => Ok(Handled::Reply(json!({ "turn": render::turn(&running(run), Vec::new()) }))),
            Err(error @ Error::NotFound(_)) if self.current() != Some(id) => Err(refusal(error)),
            Err(error) => Ok(failed_turn(&id.to_string(), &error.to_string())),
        }
    }

    /// Always a success: an error ends the older TUI.
    pub async fn interrupt(&self, id: SessionId, params: &Value) -> Outcome {
        let trouble = self.sessions.cancel(id, params["turnId"].as_str().map(str::to_owned)).await.err();
        Ok(Handled::Notify(
            json!({}),
            trouble.iter().map(|error| render::warning(id, &format!("Not interrupted: {error}"))).collect(),
        ))
    }
}

fn running(id: String) -> Turn {
    Turn {
        id,
        position: 0,
        status: TurnStatus::Running,
        error: None,
        started_at: Time::now(),
        ended_at: None,
        items: Vec::new(),
    }
}

/// An error in reply to a request that starts a turn ends the TUI. A turn that fails at once shows the reason.
pub(crate) fn failed_turn(thread: &str, reason: &str) -> Handled {
    let started = running(uuid::Uuid::new_v4().to_string());
    let failed = Turn {
        status: TurnStatus::Failed,
        error: Some(reason.to_owned()),
        ended_at: Some(Time::now()),
        ..started.clone()
    };
    let [started, failed] = [started, failed].map(|turn| render::turn(&turn, Vec::new()));
    let notify = |method, turn: &Value| rpc::notification(method, &json!({ "threadId": thread, "turn": turn }));
    let notifications = vec![notify("turn/started", &started), notify("turn/completed", &failed)];
    Handled::Notify(json!({ "turn": started, "reviewThreadId": thread }), notifications)
}
