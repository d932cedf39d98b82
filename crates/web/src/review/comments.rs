//! Comments on lines. The browser keeps them until they go to the agent, as one message.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{Session, SessionId};
use maud::{Markup, html};
use serde::Deserialize;

use crate::form::{Form, Posted, go};
use crate::heading::{address, route};
use crate::state::{Asker, Hosted, invalid};

const LONGEST_QUOTE: usize = 300;

/// One comment, as the script sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    path: String,
    line: u64,
    /// The line is one of the file as it was before.
    is_removed: bool,
    code: String,
    text: String,
}

/// The script fills in its list.
pub(super) fn form(session: &Session) -> Markup {
    html! {
        form.panel.comments id={ "comments-" (session.session_id) } tabindex="-1" data-post=(route(session, "comments")) data-draft {
            h2 { "Comments" }
            p.quiet { "Choose a line's number to comment on it. With the keyboard, the arrow keys go from line to line." }
            ul.results {}
            label { "On the whole" textarea name="text" rows="2" {} }
            div.actions { button { "Send to the agent" } }
        }
    }
}

pub(crate) async fn send(
    host: Hosted,
    caller: Asker,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let comments = form
        .all("comment")
        .into_iter()
        .map(serde_json::from_str::<Comment>);
    let mut comments: Vec<_> = comments
        .collect::<Result<_, _>>()
        .map_err(|_| invalid("A comment cannot be read. Remove it."))?;
    comments.sort_by(|one, other| (&one.path, one.line).cmp(&(&other.path, other.line)));
    let mut parts = Vec::from_iter(form.get("text").map(str::to_owned));
    if !comments.is_empty() {
        parts.push("Deal with each of these comments on your changes. A line may have moved since, so each is quoted.".to_owned());
    }
    for Comment {
        path,
        line,
        is_removed,
        code,
        text,
    } in comments
    {
        let which = if is_removed { "removed line" } else { "line" };
        parts.push(format!(
            "{path}, {which} {line}:\n> {code:.LONGEST_QUOTE$}\n{}",
            text.trim()
        ));
    }
    if parts.is_empty() {
        return Err(invalid("Write a comment first.").into());
    }
    let input = form.message(parts.join("\n\n"));
    caller
        .0
        .view_of(host.sessions.clone())
        .input(id, input)
        .await?;
    go(address(id), Vec::new())
}
