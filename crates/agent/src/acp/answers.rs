//! Permission requests as approvals, and answers as the options that the agent offered.

use crossdex_session::lenient::read;
use crossdex_session::rpc::Reply;
use crossdex_session::{Answer, Approval, ApprovalKind, Error, Outcome, Pending, Result};
use serde_json::Value;

use super::frames::{OptionKind, PermissionOption};
use super::outgoing::PermissionOutcome;
use crate::files::disclosure::add_reason;
use crate::peer::BY_RULE;
use crate::requests::native_answer;

/// The member of an approval that holds the agent's options.
const OPTIONS: &str = "options";
/// The member that says which answers the TUI may offer.
const DECISIONS: &str = "availableDecisions";
const LASTING_YES: &str = "acceptForSession";

fn option(options: &Value, kind: OptionKind) -> Option<PermissionOption> {
    let options: Vec<PermissionOption> = read(options);
    options.into_iter().find(|option| option.kind == kind)
}

/// The TUI has its own words for a lasting yes, so the agent's words go into the reason.
/// For a change of mode a lasting yes means no more questions at all, and is not offered.
pub(super) fn offer(approval: &mut Approval, options: &Value, changes_mode: bool) {
    let lasting = if !changes_mode {
        option(options, OptionKind::AllowAlways)
    } else {
        None
    };
    if let Some(lasting) = &lasting {
        let name = lasting.name.as_deref().unwrap_or("Always allow");
        let meaning = format!(
            "To this agent, \"don't ask again\" means \"{name}\", \
             and it may keep that after the session."
        );
        add_reason(approval, &meaning);
    }
    if approval.kind == ApprovalKind::CommandExecution {
        let decisions = [
            option(options, OptionKind::AllowOnce).map(|_| "accept"),
            lasting.map(|_| LASTING_YES),
            option(options, OptionKind::RejectOnce).map(|_| "decline"),
            Some("cancel"),
        ];
        let decisions = decisions.into_iter().flatten().collect();
        approval.details.insert(DECISIONS.to_owned(), decisions);
    }
    approval.details.insert(OPTIONS.to_owned(), options.clone());
}

/// A single yes or no never becomes a lasting one.
pub(super) fn response_to(pending: &Pending, answer: &Answer) -> Result<Reply> {
    let options = pending.payload.details.get(OPTIONS).unwrap_or(&Value::Null);
    let native = native_answer(answer)?;
    let decision = native
        .as_ref()
        .and_then(|result| result.get("decision")?.as_str());
    let chosen = match (answer.outcome, decision) {
        (Outcome::Approve, _) => {
            let wants_lasting = decision == Some(LASTING_YES) && offers_lasting_yes(pending);
            Some(way_to_allow(options, answer, wants_lasting)?)
        }
        (_, Some("cancel")) => None,
        _ => option(options, OptionKind::RejectOnce),
    };
    let outcome = match chosen {
        Some(PermissionOption { option_id, .. }) => PermissionOutcome::Selected { option_id },
        None => PermissionOutcome::Cancelled,
    };
    Ok(Ok(outcome.result()))
}

fn offers_lasting_yes(pending: &Pending) -> bool {
    match pending.payload.details.get(DECISIONS) {
        Some(Value::Array(decisions)) => decisions.iter().any(|one| one == LASTING_YES),
        _ => true,
    }
}

fn way_to_allow(options: &Value, answer: &Answer, wants_lasting: bool) -> Result<PermissionOption> {
    // A manifest that allows everything has said yes for good already.
    let is_by_rule = answer.reason.as_deref() == Some(BY_RULE) && answer.by.is_none();
    match (
        option(options, OptionKind::AllowOnce),
        option(options, OptionKind::AllowAlways),
    ) {
        (_, Some(lasting)) if wants_lasting => Ok(lasting),
        (Some(once), _) => Ok(once),
        (None, Some(lasting)) if is_by_rule => Ok(lasting),
        (None, _) => Err(Error::Invalid(
            "the agent offers no way to allow this just once".to_owned(),
        )),
    }
}
