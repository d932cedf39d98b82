//! Agents that want a login: which saved one to use, and what to tell the user when there is none.

use crossdex_session::rpc;

use super::frames::{AuthMethod, Hello};
use super::outgoing::Authenticate;
use crate::spec::AgentSpec;

const AUTHENTICATION_REQUIRED: i64 = -32000;

pub(super) fn is_needed(error: &rpc::Error) -> bool {
    error.code == AUTHENTICATION_REQUIRED
}

/// The params of `authenticate`. Among several ways none is guessed at, as each may bill another
/// account.
pub(super) fn request(spec: &AgentSpec, hello: &Hello) -> Option<Authenticate> {
    if let Some(method_id) = spec.auth_method.clone() {
        return Some(Authenticate { method_id });
    }
    let mut ways = hello.auth_methods.clone();
    ways.retain(|way| !way.needs_a_terminal());
    let way = match &ways[..] {
        [only] => only,
        several => several.iter().find(|way| is_saved(way))?,
    };
    Some(Authenticate {
        method_id: way.id.clone()?,
    })
}

fn is_saved(way: &AuthMethod) -> bool {
    let id = way.id.as_deref().unwrap_or_default();
    let words = format!("{id} {}", way.name).to_lowercase();
    ["cached", "saved", "stored", "existing"]
        .iter()
        .any(|word| words.contains(word))
}

pub(super) fn advice(spec: &AgentSpec) -> String {
    let cure = spec.login.clone().unwrap_or_else(|| {
        format!(
            "run it once in a terminal on the host, and sign in; \
             or set `auth_method` under [agents.{}]",
            spec.name
        )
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
