//! Requests about the server and not a thread. The TUI needs their answers before there is a
//! session to relay them to.

use crossdex_session::rpc::{self, Reply};
use crossdex_session::{Agent, Model, Settings, Version};
use serde_json::{Map, Value, json};

use crate::connection::{ClientInfo, Connection, refusal};
use crate::relay;
use crate::render::OLDER_TUI;

const TUI: &str = "codex-tui";
/// Those whose version is Codex's.
const CODEX_CLIENTS: [&str; 3] = [TUI, "codex_exec", "codex_cli_rs"];
/// The Codex whose protocol is rebuilt for other agents.
const PROTOCOL: Version = Version([0, 177, 3]);
const TIME_TO_LEARN_VERSION: std::time::Duration = std::time::Duration::from_secs(5);

/// The TUI saves these to the server's config file after changing them on the thread. Here they are
/// the session's alone.
const SESSION_KEYS: [&str; 7] = [
    "model",
    "model_provider",
    "model_reasoning_effort",
    "plan_mode_reasoning_effort",
    "service_tier",
    "approval_policy",
    "approvals_reviewer",
];

pub(crate) async fn about_the_server(
    connection: &Connection,
    method: &str,
    mut params: Value,
) -> Reply {
    match method {
        "initialize" => return Ok(initialize(connection, &params).await),
        "account/read" => {
            // With no account, the older TUI asks for a login that nothing here would use.
            let account = connection
                .client()
                .version
                .filter(|version| *version <= OLDER_TUI)
                .map(|_| json!({ "type": "apiKey" }));
            return Ok(json!({ "account": account, "requiresOpenaiAuth": false }));
        }
        "model/list" => {
            return Ok(json!({ "data": models(&agent(connection).await?), "nextCursor": null }));
        }
        "collaborationMode/list" => return Ok(json!({ "data": modes(&agent(connection).await?) })),
        "thread/loaded/list" => return Ok(json!({ "data": [], "nextCursor": null })),
        "config/batchWrite" | "config/value/write"
            if !keep_lasting_edits(&mut params) || connection.current().is_none() =>
        {
            return Ok(json!({ "status": "ok", "version": "session", "filePath": "/dev/null" }));
        }
        _ => {}
    }
    let stand_in = stand_in(method, &params);
    let relayed = match connection.current() {
        Some(session) => relay::relay(connection, session, method, params).await,
        None => Err(rpc::Error::new(
            rpc::METHOD_NOT_FOUND,
            format!("{method:.80} needs an agent; start or resume a thread first"),
        )),
    };
    relayed.or_else(|error| stand_in.ok_or(error))
}

async fn initialize(connection: &Connection, params: &Value) -> Value {
    let client = &params["clientInfo"];
    let name = client["name"].as_str().unwrap_or_default();
    let muted = params["capabilities"]["optOutNotificationMethods"]
        .as_array()
        .into_iter()
        .flatten();
    *connection.client() = ClientInfo {
        is_tui: name == TUI,
        version: client["version"]
            .as_str()
            .filter(|_| CODEX_CLIENTS.contains(&name))
            .and_then(Version::parse),
        muted: muted.filter_map(Value::as_str).map(str::to_owned).collect(),
    };
    // SDKs read Codex's version here. With one, the TUI would ask for that version's provider
    // settings.
    let own = concat!("crossdex/", env!("CARGO_PKG_VERSION"));
    let user_agent = match CODEX_CLIENTS.contains(&name) {
        true => own.to_owned(),
        false => {
            let agent = tokio::time::timeout(TIME_TO_LEARN_VERSION, agent(connection)).await;
            let version = agent
                .ok()
                .and_then(|agent| agent.ok()?.version)
                .unwrap_or(PROTOCOL);
            format!("crossdex/{version} ({own})")
        }
    };
    json!({ "userAgent": user_agent, "codexHome": "/", "platformFamily": "unix", "platformOs": std::env::consts::OS })
}

pub(crate) async fn agent(connection: &Connection) -> Result<Agent, rpc::Error> {
    let expected = connection
        .pin
        .as_ref()
        .map(|pin| pin.session)
        .or(connection.following().last_read);
    connection
        .sessions
        .agent(connection.current().or(expected))
        .await
        .map_err(refusal)
}

/// Takes the session's own settings out of a config write. False if nothing is left.
fn keep_lasting_edits(params: &mut Value) -> bool {
    let lasts = |edit: &Value| {
        !edit["keyPath"]
            .as_str()
            .and_then(|path| path.rsplit('.').next())
            .is_some_and(|key| SESSION_KEYS.contains(&key))
    };
    match params.get_mut("edits").and_then(Value::as_array_mut) {
        Some(edits) => {
            edits.retain(lasts);
            !edits.is_empty()
        }
        None => lasts(params),
    }
}

/// For when there is no agent to ask.
fn stand_in(method: &str, params: &Value) -> Option<Value> {
    Some(match method {
        "config/read" => {
            // The host owns the folder, so there is nothing for the TUI's trust screen to decide.
            let projects: Map<_, _> = params["cwd"]
                .as_str()
                .map(|folder| (folder.to_owned(), json!({ "trust_level": "trusted" })))
                .into_iter()
                .collect();
            json!({ "config": { "projects": projects }, "origins": {} })
        }
        "configRequirements/read" => json!({ "requirements": null }),
        "mcpServerStatus/list" | "hooks/list" | "skills/list" | "modelProvider/list" => {
            json!({ "data": [] })
        }
        _ => return None,
    })
}

/// An empty list would end the TUI, and with it the user's view of the history.
fn models(agent: &Agent) -> Vec<Value> {
    let unknown = [Model {
        id: Settings::UNKNOWN_MODEL.to_owned(),
        name: Settings::UNKNOWN_MODEL.to_owned(),
        takes_images: true,
        description: agent.problem.clone().unwrap_or_default(),
        is_default: true,
        ..Model::default()
    }];
    // The TUI's header always says Codex, so another agent is named beside its model.
    let is_codex = agent.has_policies || agent.name.is_empty();
    let entry = |model: &Model| {
        json!({
            "id": model.id,
            "model": model.id,
            "displayName": if is_codex { model.name.clone() } else { format!("{} ({})", model.name, agent.name) },
            "description": model.description,
            "hidden": model.is_hidden,
            "isDefault": model.is_default,
            "defaultReasoningEffort": model.default_effort.as_deref().unwrap_or("none"),
            "supportedReasoningEfforts": model.efforts.iter().map(|effort| json!({ "reasoningEffort": effort, "description": "" })).collect::<Value>(),
            "inputModalities": if model.takes_images { json!(["text", "image"]) } else { json!(["text"]) },
        })
    };
    if agent.models.is_empty() {
        &unknown[..]
    } else {
        &agent.models
    }
    .iter()
    .map(entry)
    .collect()
}

fn modes(agent: &Agent) -> Vec<Value> {
    let plan = agent
        .has_plan_mode
        .then(|| json!({ "name": "Plan", "mode": "plan", "reasoning_effort": "medium" }));
    plan.into_iter()
        .chain([json!({ "name": "Default", "mode": "default" })])
        .collect()
}
