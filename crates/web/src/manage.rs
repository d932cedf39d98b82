//! Renaming, limiting, forking and archiving a session.

use axum::Json;
use axum::extract::Path;
use crossdex_session::rpc::Message;
use crossdex_session::{Error, Fork, NewSession, Result, SessionId, Sessions, Update, names};
use maud::{Markup, html};
use serde_json::json;

use crate::deletion;
use crate::form::{Form, Posted, done, go};
use crate::heading::{Tab, address, heading, route};
use crate::pickers::{self, Offer};
use crate::state::{Hosted, Reply, invalid};

pub(crate) async fn page(host: Hosted, Path(id): Path<SessionId>) -> Reply<String> {
    let session = host.sessions.get(id).await?;
    Ok(html! { div #heading data-live { (heading(&session, Tab::Manage)) } div data-load=(route(&session, "controls")) {} }.0)
}

pub(crate) async fn controls(host: Hosted, Path(id): Path<SessionId>) -> Reply<String> {
    let (session, agent, offer) = tokio::try_join!(
        host.sessions.get(id),
        host.sessions.agent(Some(id)),
        Offer::of(&host)
    )?;
    let current = session.settings.model.as_ref();
    let form = |action: &str, title: &str, fields: Markup, button: &str| {
        html! {
            form.panel id=(action) data-post=(route(&session, action)) { h2 { (title) } (fields) div.actions { button { (button) } } }
        }
    };
    let models = html! {
        label {
            "From the next turn on"
            select name="model" required {
                option value="" { "Choose…" }
                @for model in agent.models.iter().filter(|model| !model.is_hidden) { option selected[Some(&model.id) == current] { (model.id) } }
            }
        }
        @if let Some(problem) = &agent.problem { p.bad { (problem) } }
    };
    let limits = html! { p { "Now: " (session.limits_in_force.unwrap_or_default()) ". A blank field changes nothing." } (pickers::limit_fields(|_| String::new())) };
    let fork = html! {
        p { "A new session goes on from here, and this one stays as it is. Another agent is told what was said and done." }
        (offer.fields(1, Some("The same")))
        (pickers::name_field(""))
    };
    let archiving = html! { p { "An archived session is kept, and is left out of the list." } input type="hidden" name="archived" value=(!session.archived); };
    let controls = html! {
        div.sheet {
            (form("rename", "Name", pickers::name_field(session.title.as_ref().unwrap_or(&session.name)), "Rename"))
            (form("model", "Model", models, "Change the model"))
            (form("limits", "Limits", limits, "Set the limits"))
            (form("fork", "Fork or hand over", fork, "Fork"))
            (form("archive", "Archive", archiving, if session.archived { "Bring it back" } else { "Archive" }))
            (deletion::form(&session, None))
        }
    };
    Ok(controls.0)
}

pub(crate) async fn set_name(
    sessions: &dyn Sessions,
    id: SessionId,
    words: &str,
) -> Result<String> {
    let update = Update {
        title: Some(words.to_owned()),
        renames: names::check(words).is_ok(),
        ..Update::default()
    };
    sessions
        .update(id, update)
        .await
        .map(|_| format!("Renamed to {words}."))
}

/// As the TUI does it.
pub(crate) async fn set_model(
    sessions: &dyn Sessions,
    id: SessionId,
    model: &str,
) -> Result<String> {
    let request = json!({ "id": 1, "method": "thread/settings/update", "params": { "threadId": id, "model": model } });
    match sessions
        .relay(id, request.to_string().into())
        .await?
        .map(|reply| Message::parse(&reply.0))
    {
        Some(Ok(Message::Response { reply: Ok(_), .. })) => {
            Ok(format!("The next turn is on {model}."))
        }
        Some(Ok(Message::Response {
            reply: Err(error), ..
        })) => Err(invalid(error.message)),
        _ => Err(Error::Unavailable(
            "The agent did not change its model.".to_owned(),
        )),
    }
}

pub(crate) async fn rename(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    done(
        set_name(
            &*host.sessions,
            id,
            form.get("name").ok_or_else(|| invalid("Give a name."))?,
        )
        .await?,
    )
}

pub(crate) async fn change_model(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    done(
        set_model(
            &*host.sessions,
            id,
            form.get("model")
                .ok_or_else(|| invalid("Choose a model."))?,
        )
        .await?,
    )
}

pub(crate) async fn limit(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let limits = Some(pickers::limits(&form)?)
        .filter(|limits| !limits.is_empty())
        .ok_or_else(|| invalid("Give a limit, or none to lift one."))?;
    host.sessions
        .update(
            id,
            Update {
                limits,
                ..Update::default()
            },
        )
        .await?;
    done("The limits are set.")
}

pub(crate) async fn fork(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let spec = NewSession {
        fork: Some(Fork {
            session_id: id,
            before_run_id: None,
            checkpoint_id: None,
        }),
        ..pickers::entrant(&form, 1)?
    };
    let fork = pickers::create(&host, spec, form.get("name")).await?;
    go(address(fork.session_id), fork.warnings)
}

pub(crate) async fn archive(
    host: Hosted,
    Path(id): Path<SessionId>,
    Json(form): Json<Form>,
) -> Posted {
    let is_archived = form.get("archived") == Some("true");
    host.sessions
        .update(
            id,
            Update {
                archived: Some(is_archived),
                ..Update::default()
            },
        )
        .await?;
    done(if is_archived {
        "It is archived."
    } else {
        "It is back in the list."
    })
}
