//! Permission requests as approvals, and answers as the options that the agent offered.

use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Error, Outcome, Pending, Result};
use serde_json::{Value, json};

use crate::requests::native_answer;

/// The member of an approval that holds the agent's options.
pub(super) const OPTIONS: &str = "options";

fn option<'o>(options: &'o Value, kind: &str) -> Option<&'o Value> {
    options.as_array()?.iter().find(|option| option["kind"] == kind).map(|option| &option["optionId"])
}

/// The TUI builds its menu from these.
pub(super) fn decisions(options: &Value) -> Value {
    let offered = [("allow_once", "accept"), ("allow_always", "acceptForSession"), ("reject_once", "decline")];
    offered
        .into_iter()
        .filter(|(kind, _)| option(options, kind).is_some())
        .map(|(_, decision)| decision)
        .chain(["cancel"])
        .collect()
}

pub(super) fn cancelled() -> Value {
    json!({ "outcome": { "outcome": "cancelled" } })
}

/// A single yes or no never becomes a lasting one.
pub(super) fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
    let options = pending.payload.details.get(OPTIONS).unwrap_or(&Value::Null);
    let native = native_answer(answer)?.unwrap_or_default();
    let chosen = match (answer.outcome, native["decision"].as_str()) {
        (Outcome::Approve, decision) => {
            let lasting = option(options, "allow_always").filter(|_| decision == Some("acceptForSession"));
            let missing = || Error::Invalid("the agent offers no way to allow this just once".to_owned());
            Some(lasting.or(option(options, "allow_once")).ok_or_else(missing)?)
        }
        (_, Some("cancel")) => None,
        _ => option(options, "reject_once"),
    };
    Ok(Ok(chosen.map_or_else(cancelled, |id| json!({ "outcome": { "outcome": "selected", "optionId": id } }))))
}
