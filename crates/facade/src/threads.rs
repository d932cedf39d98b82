//! A thread is a session: starting, resuming, forking, naming and listing.

use std::path::Path;
use std::sync::Arc;

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Fork, NewSession, Page, Query, Session, SessionId, Settings, Update};
use serde_json::{Value, json};

use crate::choices::{Choices, is_same_folder};
use crate::connection::{Connection, Handled, Outcome, refusal};
use crate::render::{self, OLDER_TUI};

impl Connection {
    pub async fn start_thread(&self, params: &Value) -> Outcome {
        let (is_tui, last_attached) = {
            let state = self.state();
            (state.is_tui, state.last_attached)
        };
        let (spec, warnings) = match (&self.pin, last_attached) {
            (Some(_), Some(_)) if self.current().is_some() => return Err(one_session_only()),
            (Some(pin), _) => {
                pin.start_afresh();
                return self.resume(pin.session, params).await;
            }
            // The TUI sends the folder and policies of its own machine, which a user who types /new has not asked for.
            (None, like @ Some(_)) if is_tui => {
                (NewSession { like, tentative: true, ..NewSession::default() }, Vec::new())
            }
            (None, _) => {
                let agent = self.sessions.agent(None).await.map_err(refusal)?;
                let choices = if is_tui {
                    Choices::of_the_tui(params, &agent)
                } else {
                    Choices::of_a_client(params, agent.has_policies)?
                };
                (choices.as_new_session(), choices.warnings)
            }
        };
        let session = self.sessions.create(spec).await.map_err(refusal)?;
        self.attach(session.session_id, Settings::default(), [warnings, session.warnings].concat()).await
    }

    /// What a client other than the TUI asks of this session, and the settings that would have to change for it.
    async fn choices_for(&self, id: SessionId, params: &Value) -> Result<Option<(Choices, Settings)>, rpc::Error> {
        if self.state().is_tui {
            return Ok(None);
        }
        let session = self.sessions.get(id).await.map_err(refusal)?;
        let choices = Choices::of_a_client(params, session.is_codex())?;
        let changes = choices.changes_to(&session)?;
        Ok(Some((choices, changes)))
    }

    /// For a request that takes its settings to the agent itself.
    pub async fn check_choices(&self, id: SessionId, params: &Value) -> Result<(), rpc::Error> {
        self.choices_for(id, params).await.map(drop)
    }

    /// The TUI's params are its own config's, so its attaching changes nothing.
    pub async fn resume(&self, id: SessionId, params: &Value) -> Outcome {
        let Some((choices, changes)) = self.choices_for(id, params).await? else {
            return self.attach(id, Settings::default(), Vec::new()).await;
        };
        if changes != Settings::default() {
            let update = json!({
                "threadId": id,
                "model": changes.model,
                "effort": changes.effort,
                "approvalPolicy": changes.approval_policy,
                "approvalsReviewer": changes.approvals_reviewer,
                "sandboxPolicy": changes.sandbox,
                "permissions": changes.permission_profile,
            });
            self.relay(id, "thread/settings/update", update).await?;
        }
        self.attach(id, changes, choices.warnings).await
    }

    /// The agent has taken `changes`, though the log may not have them yet.
    async fn attach(&self, id: SessionId, changes: Settings, mut warnings: Vec<String>) -> Outcome {
        // Only the agent knows its defaults. If it cannot start, the first turn says why.
        if self.sessions.get(id).await.map_err(refusal)?.settings.model_provider.is_none() {
            let _ = self.sessions.resume(id).await;
        }
        let mut snapshot = self.snapshot(id).await?;
        let session = &mut snapshot.session;
        session.settings = std::mem::take(&mut session.settings).overlaid(changes);
        if self.state().is_tui && !session.is_codex() {
            warnings.push(format!("This session's agent is {}. Codex's sandbox does not apply to it.", session.agent));
        }
        let mut result = render::opened_thread(&snapshot.session);
        result["thread"]["turns"] = self.history(&snapshot).into();
        Ok(Handled::Attach(result, Box::new(snapshot), warnings))
    }

    pub async fn fork(&self, id: SessionId, params: &Value) -> Outcome {
        if self.pin.is_some() {
            return Err(one_session_only());
        }
        let (settings, warnings) = self
            .choices_for(id, params)
            .await?
            .map(|(choices, changes)| (changes, choices.warnings))
            .unwrap_or_default();
        let mut before_run_id = params["beforeTurnId"].as_str().map(str::to_owned);
        if let Some(last) = params["lastTurnId"].as_str() {
            let turns = self.snapshot(id).await?.turns;
            let place = turns
                .iter()
                .position(|turn| turn.id == last)
                .ok_or_else(|| rpc::Error::new(rpc::INVALID_REQUEST, "there is no such turn"))?;
            before_run_id = turns.get(place + 1).map(|next| next.id.clone());
        }
        let spec = NewSession {
            fork: Some(Fork { session_id: id, before_run_id }),
            settings,
            tentative: true,
            ..NewSession::default()
        };
        self.attach(self.sessions.create(spec).await.map_err(refusal)?.session_id, Settings::default(), warnings).await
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

    pub async fn list_threads(self: &Arc<Self>, params: &Value) -> Reply {
        let has = |filter: &str, value: &Value| {
            params[filter].as_array().filter(|list| !list.is_empty()).map(|list| list.contains(value))
        };
        let wants_another_kind = ["sectionId", "parentThreadId", "ancestorThreadId", "attachedToThreadId", "projectId"]
            .iter()
            .any(|filter| params[filter].is_string());
        if wants_another_kind || has("sourceKinds", &json!(render::SOURCE)) == Some(false) {
            return Ok(json!({ "data": [], "nextCursor": null }));
        }
        let (is_tui, version) = {
            let state = self.state();
            (state.is_tui, state.client_version)
        };
        if is_tui && version > Some(OLDER_TUI) && self.pin.is_none() {
            self.keep_overview_current().await;
        }
        // The TUI's folder is on its own machine.
        let folders = params["cwd"].as_array().map_or(std::slice::from_ref(&params["cwd"]), Vec::as_slice);
        let folders: Vec<_> = folders.iter().filter_map(Value::as_str).filter(|_| !is_tui).map(Path::new).collect();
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
            let is_in_place =
                folders.is_empty() || folders.iter().any(|folder| is_same_folder(folder, &session.workspace));
            is_in_place && has("includedThreadIds", &id) != Some(false) && has("excludedThreadIds", &id) != Some(true)
        };
        let threads: Value = page.sessions.iter().filter(is_wanted).map(render::thread).collect();
        Ok(json!({ "data": threads, "nextCursor": Some(page.next_page_token).filter(|token| !token.is_empty()) }))
    }
}

fn one_session_only() -> rpc::Error {
    rpc::Error::new(rpc::INVALID_REQUEST, "this proxy serves one session; `crossdex attach --url` reaches the others")
}
