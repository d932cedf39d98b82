//! What a Codex client's answer to an approval amounts to.

use serde_json::Value;

use crate::Outcome;

/// Reads what a client's answer decides. `None` for an answer that we do not understand, which must
/// never pass for consent.
pub fn outcome_of(result: &Value) -> Option<Outcome> {
    let choice = result.get("decision").or(result.get("action"));
    let word = match choice {
        Some(Value::Object(amendment)) if amendment.len() == 1 => match amendment.iter().next()? {
            (kind, change) if kind == "applyNetworkPolicyAmendment" => {
                change["network_policy_amendment"]["action"].as_str()?
            }
            (kind, _) => kind,
        },
        Some(word) => word.as_str()?,
        None => {
            let given = result
                .get("answers")
                .or(result.get("permissions"))?
                .as_object()?;
            return Some(if given.values().all(Value::is_null) {
                Outcome::Reject
            } else {
                Outcome::Approve
            });
        }
    };
    match word {
        "accept" | "acceptForSession" | "acceptWithExecpolicyAmendment" | "allow" => {
            Some(Outcome::Approve)
        }
        "decline" | "cancel" | "reject" | "deny" => Some(Outcome::Reject),
        _ => None,
    }
}
