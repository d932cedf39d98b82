//! What an agent is waiting to be told.

use std::path::Path;

use crossdex_session::{ApprovalKind, Item, Pending, diff_of};
use maud::{Markup, html};
use serde_json::Value;

use crate::items::{change_heading, script};

/// `open` are the items under way, among which a patch's diff is.
pub(crate) fn approval(pending: &Pending, open: &[Item], workspace: &Path) -> Markup {
    let (details, kind) = (
        Value::from(pending.payload.details.clone()),
        pending.payload.kind,
    );
    let text = |name| details[name].as_str().filter(|text| !text.is_empty());
    let patch = pending.changes(open);
    let title = match kind {
        ApprovalKind::CommandExecution => "Run this command?",
        ApprovalKind::FileChange => "Make these changes?",
        ApprovalKind::Permissions => "Grant these permissions?",
        ApprovalKind::Question => "The agent has a question",
        ApprovalKind::McpElicitation | ApprovalKind::Other => "The agent asks",
    };
    let needs_a_form = details["requestedSchema"]["required"]
        .as_array()
        .is_some_and(|fields| !fields.is_empty());
    html! {
        form.approval data-approval=(pending.hitl_id) aria-label=(title) {
            h2 { (title) }
            @for words in [text("reason"), text("message")].into_iter().flatten() { p { (words) } }
            @match (kind, text("command"), patch) {
                (ApprovalKind::Question, ..) => @for asked in details["questions"].as_array().into_iter().flatten() { (question(asked)) },
                (_, Some(command), None) => {
                    pre tabindex="0" { code.command { (script(command)) } }
                    @if let Some(folder) = text("cwd").filter(|folder| Path::new(folder) != workspace) { p { "In " code { (folder) } } }
                    @for more in ["additionalPermissions", "networkApprovalContext"].iter().map(|name| &details[name]).filter(|more| !more.is_null()) {
                        pre tabindex="0" { (format!("{more:#}")) }
                    }
                },
                (_, _, Some(changes)) => ul {
                    @for change in changes { li { (change_heading(change, workspace)) } }
                    @if details["changes"].is_array() { li { pre tabindex="0" { (diff_of(changes)) } } }
                },
                _ => pre tabindex="0" { (format!("{:#}", details.get("permissions").unwrap_or(&details))) },
            }
            div.actions.writes {
                @if kind == ApprovalKind::Other || needs_a_form {
                    p { "To say yes, answer in the TUI." }
                } @else {
                    button.primary value="APPROVE" { @if kind == ApprovalKind::Question { "Answer" } @else { "Approve" } }
                }
                button value="REJECT" formnovalidate { "Decline" }
            }
        }
    }
}

fn question(asked: &Value) -> Markup {
    let [id, words] = ["id", "question"].map(|member| asked[member].as_str().unwrap_or_default());
    // Prefixed, so that a model's name for a field cannot shadow a property of the form.
    let name = format!("answer:{id}");
    html! {
        fieldset {
            legend { (words) }
            @for option in asked["options"].as_array().into_iter().flatten() {
                @let [label, description] = ["label", "description"].map(|member| option[member].as_str().unwrap_or_default());
                label.choice { input.writes type="radio" name=(name) value=(label); span { (label) " " small { (description) } } }
            }
            input.writes type=(if asked["isSecret"] == true { "password" } else { "text" }) name=(name) aria-label="Your own answer" placeholder="Your own answer" autocomplete="off";
        }
    }
}
