//! A thread is a session: starting, resuming, forking, naming and listing.

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Agent, Fork, NewSession, Page, Query, Session, SessionId, Settings, Update};
use serde_json::{Value, json};

use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render;

impl Connection {
    /// The TUI sends the folder and policies of its own machine, which a user who types /new has not asked for.
    pub async fn start_thread(&self, params: &Value) -> Outcome {
        let last_attached = self.state().last_attached;
        let spec = match (&self.pin, last_attached) {
            (Some(_), Some(_)) if self.current().is_some() => return Err(one_session_only()),
            (Some(pin), _) => {
                pin.start_afresh();
                return self.resume(pin.session).await;
            }
            (None, like @ Some(_)) => NewSession { like, ..NewSession::default() },
            (None, None) => {
                let agent = self.sessions.agent(None).await.map_err(refusal)?;
                NewSession { settings: asked_for(params, &agent), ..NewSession::default() }
            }
        };
        let session = self.sessions.create(NewSession { tentative: true, ..spec }).await.map_err(refusal)?;
        self.resume(session.session_id).await
    }

    /// The client's params are passed over: attaching changes nothing.
    pub async fn resume(&self, id: SessionId) -> Outcome {
        // Only the agent knows its defaults. If it cannot start, the first turn says why.
        if self.sessions.get(id).await.map_err(refusal)?.settings.model_provider.is_none() {
            let _ = self.sessions.resume(id).await;
        }
        let snapshot = self.snapshot(id).await?;
        let mut result = render::opened_thread(&snapshot.session);
        result["thread"]["turns"] = self.history(&snapshot).into();
        Ok(Handled::Attach(result, Box::new(snapshot)))
    }

    pub async fn fork(&self, id: SessionId, params: &Value) -> Outcome {
        if self.pin.is_some() {
            return Err(one_session_only());
        }
        let mut before_run_id = params["beforeTurnId"].as_str().map(str::to_owned);
        if let Some(last) = params["lastTurnId"].as_str() {
            let turns = self.snapshot(id).await?.turns;
            let place = turns
                .iter()
                .position(|turn| turn.id == last)
                .ok_or_else(|| rpc::Error::new(rpc::INVALID_REQUEST, "there is no such turn"))?;
            before_run_id = turns.get(place + 1).map(|next| next.id.clone());
        }
        let spec =
            NewSession { fork: Some(Fork { session_id: id, before_run_id }), tentative: true, ..NewSession::default() };
        self.resume(self.sessions.create(spec).await.map_err(refusal)?.session_id).await
    }

    pub async fn rename(&self, id: SessionId, params: &Value) -> Outcome {
        match self
            .sessions
            .update(id, Update { title: params["name"].as_str().map(str::to_owned), ..Update::default() })
            .await
        {
            // An error here ends the older TUI.
            Err(error) if self.current() == Some(id) => {
                Ok(Handled::Notify(json!({}), vec![render::warning(id, &format!("Not renamed: {error}"))]))
            }
            outcome => outcome.map(|_| Handled::Reply(json!({}))).map_err(refusal),
        }
    }

    pub async fn archive(&self, id: SessionId, archived: bool) -> Outcome {
        let session = self
            .sessions
            .update(id, Update { archived: Some(archived), ..Update::default() })
            .await
            .map_err(refusal)?;
        Ok(Handled::Reply(if archived { json!({}) } else { json!({ "thread": render::thread(&session) }) }))
    }

    pub async fn list_threads(&self, params: &Value) -> Reply {
        let has = |filter: &str, value: &Value| {
            params[filter].as_array().filter(|list| !list.is_empty()).map(|list| list.contains(value))
        };
        let wants_another_kind = ["sectionId", "parentThreadId", "ancestorThreadId", "attachedToThreadId", "projectId"]
            .iter()
            .any(|filter| params[filter].is_string());
        if wants_another_kind || has("sourceKinds", &json!(render::SOURCE)) == Some(false) {
            return Ok(json!({ "data": [], "nextCursor": null }));
        }
        let query = Query {
            page_size: params["limit"].as_u64().map(|limit| limit as usize),
            page_token: params["cursor"].as_str().map(str::to_owned),
            search: params["searchTerm"].as_str().map(str::to_owned),
            archived: Some(params["archived"] == true),
            used: Some(true),
            ..Query::default()
        };
        let page = match &self.pin {
            Some(pin) => {
                Page { sessions: vec![self.sessions.get(pin.session).await.map_err(refusal)?], ..Page::default() }
            }
            None => self.sessions.list(query).await.map_err(refusal)?,
        };
        let is_wanted = |session: &&Session| {
            let id = json!(session.session_id);
            has("includedThreadIds", &id) != Some(false) && has("excludedThreadIds", &id) != Some(true)
        };
        let threads: Value = page.sessions.iter().filter(is_wanted).map(render::thread).collect();
        Ok(json!({ "data": threads, "nextCursor": Some(page.next_page_token).filter(|token| !token.is_empty()) }))
    }
}

fn one_session_only() -> rpc::Error {
    rpc::Error::new(rpc::INVALID_REQUEST, "this proxy serves one session; `crossdex attach --url` reaches the others")
}

fn asked_for(params: &Value, agent: &Agent) -> Settings {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let policies = if agent.has_policies { params } else { &Value::Null };
    Settings {
        // It may be the one in the TUI's own config, meant for another provider.
        model: text(&params["model"]).filter(|id| agent.has_model(id)),
        effort: text(&params["config"]["model_reasoning_effort"]),
        approval_policy: policies.get("approvalPolicy").filter(|policy| !policy.is_null()).cloned(),
        approvals_reviewer: text(&policies["approvalsReviewer"]),
        sandbox: policies["sandbox"].as_str().and_then(Settings::sandbox_named),
        permission_profile: text(&policies["permissions"]),
        ..Settings::default()
    }
}
