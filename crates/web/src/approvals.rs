//! What an agent is waiting to be told.

use std::path::Path;

use axum::Json;
use crossdex_session::{
    Answer, ApprovalKind, Error, Excerpt, Item, Outcome, Pending, Result, Session, SessionId,
    diff_lines, visible,
};
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use crate::form::{Form, Posted, stay};
use crate::heading::route;
use crate::items::{change_heading, diff, script};
use crate::mcp_form;
use crate::state::{Asker, Hosted, invalid};

/// Its buttons come after all that it grants, and nothing in it scrolls. `open` are the items under way, among which a patch's diff is.
pub(crate) fn approval(pending: &Pending, open: &[Item], session: &Session) -> Markup {
    let workspace = &*session.workspace;
    let details = Value::from(pending.payload.details.clone());
    let kind = pending.payload.kind;
    let text = |name| details[name].as_str().filter(|text| !text.is_empty());
    let patch = pending.changes(open);
    let title = match kind {
        ApprovalKind::CommandExecution => "Run this command?",
        ApprovalKind::FileChange => "Make these changes?",
        ApprovalKind::Permissions => "Grant these permissions?",
        ApprovalKind::Question => "The agent has a question",
        _ if pending.mcp_arguments().is_some() => "Call this tool?",
        ApprovalKind::McpElicitation | ApprovalKind::Other => "The agent asks",
        ApprovalKind::ToolCall => "The agent waits for a tool of the program that started it",
    };
    html! {
        form.approval id={ "approval-" (pending.hitl_id) } data-post={ (route(session, "approvals/")) (pending.hitl_id) } aria-label=(title) data-draft {
            h2 { (title) }
            @for words in [text("reason"), text("message")].into_iter().flatten() { p { (words) } }
            @match (kind, text("command"), patch) {
                (ApprovalKind::Question, ..) => @for asked in details["questions"].as_array().into_iter().flatten() { (question(asked)) },
                _ if pending.mcp_arguments().is_some() && !mcp_form::has_fields(&details["requestedSchema"]) => {
                    @if let Some(about) = details["_meta"]["tool_description"].as_str() { p.quiet { (about) } }
                    pre { (visible::in_file(&format!("{:#}", details["_meta"]["tool_params"]))) }
                },
                (ApprovalKind::McpElicitation, ..) if mcp_form::has_fields(&details["requestedSchema"]) => {
                    @if let Some(server) = text("serverName") { p { "From the MCP server " code { (server) } } }
                    (mcp_form::fields(&details["requestedSchema"]))
                },
                (_, Some(command), None) => {
                    pre { code.command { (script(command)) } }
                    @if let Some(folder) = text("cwd").filter(|folder| Path::new(folder) != workspace) { p { "In " code { (folder) } } }
                    @for more in ["additionalPermissions", "networkApprovalContext"].iter().map(|name| &details[name]).filter(|more| !more.is_null()) {
                        pre { (format!("{more:#}")) }
                    }
                },
                (_, _, Some(changes)) => {
                    @for change in changes { div.card { p.heading { (change_heading(change, workspace)) } (diff(diff_lines(change))) } }
                    @if let Some(folder) = text("grantRoot") { p.bad { "It also asks to write anywhere under " code { (visible::all(folder)) } " from now on." } }
                },
                _ => pre { (format!("{:#}", details.get("permissions").unwrap_or(&details))) },
            }
            div.actions.writes {
                @if kind == ApprovalKind::Other  {
                    p { "To say yes, answer in the TUI." }
                } @else if kind != ApprovalKind::ToolCall {
                    button.primary name="outcome" value="APPROVE" { @if kind == ApprovalKind::Question { "Answer" } @else { "Approve" } }
                }
                button name="outcome" value="REJECT" formnovalidate { "Decline" }
            }
        }
    }
}

fn question(asked: &Value) -> Markup {
    let [id, words] = ["id", "question"].map(|member| asked[member].as_str().unwrap_or_default());
    // Prefixed, so that a model's name for a field cannot shadow a property of the form.
    let name = format!("answer:{id}");
    html! {
        fieldset data-one-answer {
            legend { (words) }
            @for option in asked["options"].as_array().into_iter().flatten() {
                @let [label, description] = ["label", "description"].map(|member| option[member].as_str().unwrap_or_default());
                label.choice { input.writes type="radio" name=(name) value=(label); span { (label) " " small { (description) } } }
            }
            input.writes type=(if asked["isSecret"] == true { "password" } else { "text" }) name=(name) aria-label="Your own answer" placeholder="Your own answer" autocomplete="off";
        }
    }
}

pub(crate) async fn answer(
    host: Hosted,
    caller: Asker,
    axum::extract::Path((id, approval)): axum::extract::Path<(SessionId, String)>,
    Json(form): Json<Form>,
) -> Posted {
    let sessions = caller.0.view_of(host.sessions.clone());
    let too_late = || {
        Error::NotFound(
            "That is no longer waiting. It was answered elsewhere, or its turn has ended."
                .to_owned(),
        )
    };
    let waiting = sessions.excerpt(id, Excerpt::tip()).await?.open.approvals;
    let pending = waiting
        .iter()
        .find(|pending| pending.hitl_id == approval)
        .ok_or_else(too_late)?;
    let answer = match form.get("outcome") {
        Some("APPROVE") => Answer {
            content: content(pending, &form)?,
            ..Outcome::Approve.into()
        },
        Some("REJECT") => Outcome::Reject.into(),
        _ => return Err(invalid("Choose Approve or Decline.").into()),
    };
    match sessions.answer(id, approval, answer).await {
        Err(Error::NotFound(_)) => Err(too_late().into()),
        answered => {
            answered?;
            stay()
        }
    }
}

/// What a yes needs beside it.
fn content(pending: &Pending, form: &Form) -> Result<Option<Value>> {
    let details = Value::from(pending.payload.details.clone());
    match pending.payload.kind {
        ApprovalKind::McpElicitation => {
            mcp_form::filled(&details["requestedSchema"], form).map(Some)
        }
        ApprovalKind::Question => {
            let mut answers = Map::new();
            for id in details["questions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|asked| asked["id"].as_str())
            {
                let given = form
                    .get(&format!("answer:{id}"))
                    .ok_or_else(|| invalid("Answer each question, or decline."))?;
                answers.insert(id.to_owned(), json!({ "answers": [given] }));
            }
            Ok(Some(answers.into()))
        }
        _ => Ok(None),
    }
}
