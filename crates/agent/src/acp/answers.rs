//! Permission requests as approvals, and answers as the options that the agent offered.

use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Approval, ApprovalKind, Error, Outcome, Pending, Result};
use serde_json::{Value, json};

use crate::files::disclosure::add_reason;
use crate::peer::BY_RULE;
use crate::requests::native_answer;

/// The member of an approval that holds the agent's options.
const OPTIONS: &str = "options";

fn option<'o>(options: &'o Value, kind: &str) -> Option<&'o Value> {
    options
        .as_array()?
        .iter()
        .find(|option| option["kind"] == kind)
}

/// The TUI has its own words for a lasting yes, so the agent's words go into the reason.
/// For a change of mode a lasting yes means no more questions at all, and is not offered.
pub(super) fn offer(approval: &mut Approval, options: &Value, changes_mode: bool) {
    let lasting = option(options, "allow_always").filter(|_| !changes_mode);
    if let Some(name) = lasting.map(|option| option["name"].as_str().unwrap_or("Always allow")) {
        add_reason(
            approval,
            &format!(
                "To this agent, \"don't ask again\" means \"{name}\", and it may keep that after the session."
            ),
        );
    }
    if approval.kind == ApprovalKind::CommandExecution {
        let offered = [
            ("accept", option(options, "allow_once")),
            ("acceptForSession", lasting),
            ("decline", option(options, "reject_once")),
        ];
        let decisions = offered
            .into_iter()
            .filter(|(_, option)| option.is_some())
            .map(|(decision, _)| decision);
        approval.details.insert(
            "availableDecisions".to_owned(),
            decisions.chain(["cancel"]).collect(),
        );
    }
    approval.details.insert(OPTIONS.to_owned(), options.clone());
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
            let on_offer = pending
                .payload
                .details
                .get("availableDecisions")
                .and_then(Value::as_array);
            let is_offered =
                on_offer.is_none_or(|decisions| decisions.contains(&json!("acceptForSession")));
            let lasting = option(options, "allow_always");
            let asked_for = lasting.filter(|_| is_offered && decision == Some("acceptForSession"));
            // A manifest that allows everything has said yes for good already.
            let by_rule = lasting
                .filter(|_| answer.reason.as_deref() == Some(BY_RULE) && answer.by.is_none());
            let missing =
                || Error::Invalid("the agent offers no way to allow this just once".to_owned());
            Some(
                asked_for
                    .or(option(options, "allow_once"))
                    .or(by_rule)
                    .ok_or_else(missing)?,
            )
        }
        (_, Some("cancel")) => None,
        _ => option(options, "reject_once"),
    };
    Ok(Ok(chosen.map_or_else(
        cancelled,
        |option| json!({ "outcome": { "outcome": "selected", "optionId": option["optionId"] } }),
    )))
}
