//! Agents that want a login: which saved one to use, and what to tell the user when there is none.

use std::collections::HashSet;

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
pub(super) fn request(
    spec: &AgentSpec,
    hello: &Hello,
    set: &HashSet<String>,
) -> Option<Authenticate> {
    let method_id = spec
        .auth_method
        .clone()
        .or_else(|| chosen(&hello.auth_methods, set)?.id.clone())?;
    Some(Authenticate { method_id })
}

/// `set` are the names of the variables that the agent has.
fn chosen<'w>(offered: &'w [AuthMethod], set: &HashSet<String>) -> Option<&'w AuthMethod> {
    let is_possible = |way: &&AuthMethod| {
        !way.needs_a_terminal()
            && way
                .needed_variables()
                .iter()
                .all(|name| set.contains(*name))
    };
    let possible: Vec<_> = offered.iter().filter(is_possible).collect();
    let by_variables: Vec<_> = possible
        .iter()
        .filter(|way| !way.needed_variables().is_empty())
        .collect();
    match (&by_variables[..], &possible[..]) {
        ([only], _) => Some(**only),
        // One that is left because the others lack their variables may well open a browser.
        (_, [only]) if offered.iter().all(|way| way.needed_variables().is_empty()) => Some(*only),
        _ => possible.into_iter().find(|way| is_saved(way)),
    }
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

#[cfg(test)]
mod tests {
    use crossdex_session::lenient::read;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_way_whose_variables_are_set_is_taken_and_none_is_guessed() {
        let hello: Hello = read(&json!({ "authMethods": [
            { "id": "browser", "name": "Sign in" },
            { "id": "key", "type": "env_var", "vars": [{ "name": "A_KEY" }, { "name": "A_URL", "optional": true }] },
            { "id": "cloud", "type": "env_var", "varName": "B_KEY" },
        ] }));
        for (set, expected) in [
            ("A_KEY", Some("key")),
            ("B_KEY", Some("cloud")),
            ("A_URL", None),
            ("A_KEY B_KEY", None),
        ] {
            let set = set.split(' ').map(str::to_owned).collect();
            assert_eq!(
                chosen(&hello.auth_methods, &set).and_then(|way| way.id.as_deref()),
                expected,
                "{set:?}"
            );
        }
    }
}
