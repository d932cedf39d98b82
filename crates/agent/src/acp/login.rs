//! Agents that want a login: which saved one to use, and what to tell the user when there is none.

use crossdex_session::rpc;
use serde_json::{Value, json};

use crate::spec::AgentSpec;

const AUTHENTICATION_REQUIRED: i64 = -32000;

pub(super) fn is_needed(error: &rpc::Error) -> bool {
    error.code == AUTHENTICATION_REQUIRED
}

/// The params of `authenticate`. Among several ways none is guessed at, as each may bill another
/// account.
pub(super) fn request(spec: &AgentSpec, hello: &Value) -> Option<Value> {
    let needs_a_terminal = |way: &&Value| {
        way["type"] == "terminal"
            || way["_meta"]["type"] == "terminal"
            || way["_meta"]["terminal-auth"].is_object()
    };
    let ways: Vec<_> = hello["authMethods"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|way| !needs_a_terminal(way))
        .collect();
    let is_saved = |way: &&&Value| {
        let words = format!("{} {}", way["id"], way["name"]).to_lowercase();
        ["cached", "saved", "stored", "existing"]
            .iter()
            .any(|word| words.contains(word))
    };
    let plain = ways
        .iter()
        .find(is_saved)
        .or(ways.first().filter(|_| ways.len() == 1));
    let id = spec
        .auth_method
        .as_deref()
        .or(plain.and_then(|way| way["id"].as_str()))?;
    Some(json!({ "methodId": id }))
}

pub(super) fn advice(spec: &AgentSpec) -> String {
    let cure = spec.login.clone().unwrap_or_else(|| {
        format!("run it once in a terminal on the host, and sign in; or set `auth_method` under [agents.{}]", spec.name)
    });
    format!("{} needs a login: {cure}", spec.name)
}

pub(super) fn explain(error: &rpc::Error, advice: &str) -> String {
    let details = error.data["details"]
        .as_str()
        .or(error.data["message"].as_str())
        .or(error.data.as_str());
    let words = details.map_or_else(
        || error.message.clone(),
        |details| format!("{}: {details}", error.message),
    );
    if is_needed(error) {
        format!("{advice} ({words:.500})")
    } else {
        format!("{words:.2000}")
    }
}
