//! The page's own way on for a session that has stopped at a limit, or that never began.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{LimitKind, Session, SessionId, State, Update};
use maud::{Markup, html};

use crate::form::{Form, Posted, done, go};
use crate::heading::{address, route};
use crate::pickers;
use crate::state::{Asker, Hosted};

pub(crate) fn form(session: &Session) -> Markup {
    let field = match session.state() {
        _ if session.has_not_begun() && !session.is_under_way() => None,
        State::AtLimit(LimitKind::SessionCost) => Some(pickers::COST),
        State::AtLimit(LimitKind::TurnTime) => Some(pickers::TIME),
        State::AtLimit(LimitKind::TurnSteps) => Some(pickers::STEPS),
        State::AtLimit(LimitKind::TurnCost | LimitKind::Repeats | LimitKind::TriggerDailyCost) => {
            None
        }
        _ => return html! {},
    };
    html! {
        form.panel.going-on.writes id={ "going-on-" (session.session_id) } data-post=(route(session, "go-on")) {
            @if let Some((name, label, example)) = field { label { (label) input name=(name) placeholder=(example) required autocapitalize="off"; } }
            div.actions {
                button { @if session.has_not_begun() { "Queue it again" } @else if field.is_some() { "Raise the limit, and go on" } @else { "Go on" } }
            }
        }
    }
}

pub(crate) async fn go_on(
    host: Hosted,
    caller: Asker,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let sessions = caller.0.view_of(host.sessions.clone());
    if sessions.get(id).await?.has_not_begun() {
        sessions.resume(id).await?;
        return done("It is queued again.");
    }
    let limits = pickers::limits(&form)?;
    if !limits.is_empty() {
        sessions
            .update(
                id,
                Update {
                    limits,
                    ..Update::default()
                },
            )
            .await?;
    }
    let input = form.message("Go on with the task.".to_owned());
    sessions.input(id, input).await?;
    go(address(id), Vec::new())
}
