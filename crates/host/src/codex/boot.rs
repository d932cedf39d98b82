//! Starting Codex, and putting it back on the session's thread with the session's settings.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossdex_session::rpc::{self, Message};
use crossdex_session::{Body, Error, Model, Result, Settings, Version};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::frames::{Translator, settings};
use super::memory::Memory;
use super::{Codex, PATIENCE, State, refusal};
use crate::log::{Draft, Log};
use crate::process::Process;
use crate::{AgentSpec, Launcher};

const INITIALIZED: &str = r#"{"method":"initialized"}"#;

fn introduction() -> Value {
    json!({ "clientInfo": { "name": "crossdex", "version": env!("CARGO_PKG_VERSION") }, "capabilities": { "experimentalApi": true } })
}

impl Codex {
    pub async fn start(spec: &AgentSpec, log: Arc<Log>, forks: bool) -> Result<Arc<Self>> {
        let (session, memory) =
            log.look(|tip| (tip.session.clone(), Memory::deserialize(tip.agent_state()).unwrap_or_default())).await?;
        let process = Process::spawn(spec.launcher.command().await.map_err(Error::Unavailable)?, &session.workspace)
            .map_err(Error::Unavailable)?;
        let state = State {
            translator: Translator::new(memory),
            next_id: 0,
            waiting: HashMap::new(),
            last_active: Instant::now(),
            is_stopping: false,
            exit: None,
        };
        let agent = Arc::new(Self {
            log,
            input: process.input.clone(),
            state: Mutex::new(state),
            has_ended: watch::Sender::new(false),
        });
        tokio::spawn(agent.clone().pump(process));
        if let Err(error) = agent.boot(session.settings, spec.takes_any_model, forks).await {
            agent.stop().await;
            return Err(Error::Unavailable(error.to_string()));
        }
        Ok(agent)
    }

    async fn boot(&self, mut wanted: Settings, takes_any_model: bool, forks: bool) -> Result<()> {
        let server = self.call_briefly("initialize", &introduction()).await?.map_err(refusal)?;
        let _ = self.input.send(Some(INITIALIZED.to_owned()));
        let version = server["userAgent"].as_str().and_then(|agent| Version::parse(agent.split_once('/')?.1));
        // The host may have been given another provider since the session last ran.
        let config = self.call_briefly("config/read", &json!({})).await?.unwrap_or_default();
        let provider = config["config"]["model_provider"].as_str().unwrap_or("openai");
        let has_moved = wanted.model_provider.as_ref().is_some_and(|earlier| earlier != provider);
        if has_moved || !takes_any_model {
            let models =
                models(&self.call_briefly("model/list", &json!({ "includeHidden": true })).await?.unwrap_or_default());
            let fallback =
                config["config"]["model"].as_str().or(models.first().map(|model| model.id.as_str())).map(str::to_owned);
            wanted.model = wanted.model.filter(|id| models.iter().any(|model| model.id == *id)).or(fallback);
        }
        let mut actual = settings(&self.open_thread(&wanted, provider, forks).await?);
        // Opening a thread takes only the kind of sandbox, and no effort.
        let policy = wanted.sandbox.filter(|policy| {
            policy.as_object().is_some_and(|policy| policy.len() > 1) && Some(policy) != actual.sandbox.as_ref()
        });
        let policy = policy.filter(|_| wanted.permission_profile.is_none());
        let effort = wanted.effort.filter(|effort| Some(effort) != actual.effort.as_ref());
        if policy.is_some() || effort.is_some() {
            let update = json!({ "threadId": self.thread(), "sandboxPolicy": policy, "effort": effort });
            self.call_briefly("thread/settings/update", &update).await?.map_err(refusal)?;
            (actual.sandbox, actual.effort) = (policy.or(actual.sandbox), effort.or(actual.effort));
        }
        let memory = {
            let translator = &mut self.state().translator;
            translator.is_booted = true;
            json!(translator.memory)
        };
        let record = |tip: &mut crate::log::Tip| {
            tip.set_agent_state(memory);
            tip.session.agent_version = tip.session.agent_version.max(version);
            if tip.session.settings != actual {
                tip.push(Draft::new(None, Body::Updated { title: None, settings: Some(actual) }));
            }
        };
        self.log.update(record).await
    }

    /// Codex 0.142 forgets a thread's sandbox and approval policy, so they are given every time.
    async fn open_thread(&self, wanted: &Settings, provider: &str, forks: bool) -> Result<Value> {
        let mut params = json!({
            "model": wanted.model,
            "modelProvider": provider,
            "approvalPolicy": wanted.approval_policy,
            "approvalsReviewer": wanted.approvals_reviewer,
            "permissions": wanted.permission_profile,
            "sandbox": wanted.sandbox_mode().filter(|_| wanted.permission_profile.is_none()),
        });
        let mut memory = self.state().translator.memory.clone();
        let mut opened = None;
        // Codex keeps no thread that has had no turn.
        if let Some(thread) = memory.thread.as_ref().filter(|_| !memory.turns.is_empty()) {
            let mut params = params.clone();
            (params["threadId"], params["excludeTurns"]) = (json!(thread), json!(true));
            match self.call_briefly(if forks { "thread/fork" } else { "thread/resume" }, &params).await? {
                Ok(result) => opened = Some(result),
                Err(error) if is_lost(&error) => memory = Memory { is_lost: true, ..Memory::default() },
                Err(error) => return Err(refusal(error)),
            }
        }
        params["threadSource"] = json!("user");
        let opened = match opened {
            Some(result) => result,
            None => self.call_briefly("thread/start", &params).await?.map_err(refusal)?,
        };
        let known = &mut self.state().translator.memory;
        if memory.turns.is_empty() {
            *known = memory;
        }
        known.thread = opened["thread"]["id"].as_str().map(str::to_owned);
        Ok(opened)
    }
}

fn is_lost(error: &rpc::Error) -> bool {
    let message = error.message.to_lowercase();
    ["no rollout found", "thread not found", "no such file", "does not exist", "is empty", "missing source rollout"]
        .iter()
        .any(|words| message.contains(words))
        && ["rollout", "thread"].iter().any(|subject| message.contains(subject))
}

/// Starts Codex only to ask which models it has.
pub(crate) async fn list_models(launcher: &dyn Launcher, workspace: &Path) -> std::result::Result<Vec<Model>, String> {
    let mut process = Process::spawn(launcher.command().await?, workspace)?;
    let list = rpc::request(2, "model/list", &json!({ "includeHidden": true }));
    for line in [rpc::request(1, "initialize", &introduction()), INITIALIZED.to_owned(), list] {
        let _ = process.input.send(Some(line));
    }
    let listed = async {
        while let Some(line) = process.lines.recv().await {
            if let Ok(Message::Response { id, reply }) = Message::parse(&line)
                && id == 2
            {
                return reply.map(|listing| models(&listing)).map_err(|error| error.message);
            }
        }
        Err((&mut process.exit).await.unwrap_or_default())
    };
    tokio::time::timeout(PATIENCE, listed).await.unwrap_or_else(|_| Err("the agent did not list its models".to_owned()))
}

fn models(listing: &Value) -> Vec<Model> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let model = |model: &Value| Model {
        id: text(&model["model"]),
        name: text(&model["displayName"]),
        description: text(&model["description"]),
        efforts: model["supportedReasoningEfforts"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|option| text(&option["reasoningEffort"]))
            .collect(),
        default_effort: model["defaultReasoningEffort"].as_str().map(str::to_owned),
        takes_images: model["inputModalities"].as_array().is_none_or(|kinds| kinds.contains(&json!("image"))),
        is_default: model["isDefault"] == true,
        is_hidden: model["hidden"] == true,
    };
    listing["data"].as_array().into_iter().flatten().map(model).collect()
}
