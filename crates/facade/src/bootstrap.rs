//! Requests about the server and not a thread. The TUI needs their answers before there is a
//! session to relay them to.

use crossdex_session::lenient::read;
use crossdex_session::{Agent, Version, rpc};
use serde_json::{Map, Value, json};

use crate::connection::{ClientInfo, Connection, Handled, Outcome, refusal};
use crate::params::{ConfigEdit, Initialize, ReadConfig};
use crate::relay;
use crate::render::models::{models_of, modes_of};
use crate::results::{ConfigWritten, Initialized, Login, Paged, Unpaged};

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
) -> Outcome {
    Ok(match method {
        "initialize" => Handled::reply(initialize(connection, read(&params)).await?),
        "account/read" => Handled::reply(Login::default()),
        "model/list" => Handled::reply(Paged::whole(models_of(&agent(connection).await?))),
        "collaborationMode/list" => Handled::reply(Unpaged {
            data: modes_of(&agent(connection).await?),
        }),
        "thread/loaded/list" => Handled::reply(Paged::<String>::whole(Vec::new())),
        "config/batchWrite" | "config/value/write"
            if !keep_lasting_edits(&mut params) || connection.current().is_none() =>
        {
            Handled::reply(ConfigWritten {
                status: "ok",
                version: "session",
                file_path: "/dev/null",
            })
        }
        _ => Handled::Reply(ask_the_agent(connection, method, params).await?),
    })
}

async fn ask_the_agent(connection: &Connection, method: &str, params: Value) -> rpc::Reply {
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

async fn initialize(
    connection: &Connection,
    params: Initialize,
) -> Result<Initialized, rpc::Error> {
    let client = params.client_info;
    let is_codex = CODEX_CLIENTS.contains(&client.name.as_str());
    let version = if is_codex {
        Version::parse(&client.version)
    } else {
        None
    };
    if let Some(Err(reason)) = version.map(Version::check_is_supported) {
        return Err(rpc::Error::new(rpc::INVALID_REQUEST, reason));
    }
    let muted = params.capabilities.opt_out_notification_methods;
    *connection.client() = ClientInfo {
        is_tui: client.name == TUI,
        version,
        muted: muted
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
    };
    // SDKs read Codex's version here. The TUI would take any version for Codex's, and warn that it is old.
    let own = concat!("crossdex/", env!("CARGO_PKG_VERSION"));
    let user_agent = if is_codex {
        "crossdex".to_owned()
    } else {
        format!("crossdex/{} ({own})", protocol_version(connection).await)
    };
    Ok(Initialized {
        user_agent,
        codex_home: "/",
        platform_family: "unix",
        platform_os: std::env::consts::OS,
    })
}

async fn protocol_version(connection: &Connection) -> Version {
    match tokio::time::timeout(TIME_TO_LEARN_VERSION, agent(connection)).await {
        Ok(Ok(agent)) => agent.version.unwrap_or(PROTOCOL),
        _ => PROTOCOL,
    }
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
        let path = read::<ConfigEdit>(edit).key_path;
        let key = path.rsplit('.').next().unwrap_or_default();
        !SESSION_KEYS.contains(&key)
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
            let projects: Map<_, _> = read::<ReadConfig>(params)
                .cwd
                .map(|folder| (folder, json!({ "trust_level": "trusted" })))
                .into_iter()
                .collect();
            json!({ "config": { "projects": projects }, "origins": {} })
        }
        "configRequirements/read" => json!({ "requirements": null }),
        "permissionProfile/list" => {
            let profiles = [":read-only", ":workspace", ":danger-full-access"]
                .map(|id| json!({ "id": id, "description": null, "allowed": true }));
            json!({ "data": profiles, "nextCursor": null })
        }
        "experimentalFeature/list"
        | "app/list"
        | "mcpServerStatus/list"
        | "hooks/list"
        | "skills/list"
        | "modelProvider/list" => {
            json!({ "data": [] })
        }
        _ => return None,
    })
}
