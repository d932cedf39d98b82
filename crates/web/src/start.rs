//! Starting a job: one session, or a race between several.

use axum::Json;
use axum::extract::Query;
use crossdex_session::{Entrant, NewJob, Scope};
use indexmap::IndexSet;
use maud::html;

use crate::form::{Form, Posted, go};
use crate::heading::address;
use crate::job_form::{self, Given};
use crate::pickers;
use crate::state::{Asker, Hosted, Reply, invalid};

pub(crate) async fn page(host: Hosted, caller: Asker, Query(given): Query<Given>) -> Reply<String> {
    if caller.scope != Scope::Full {
        return Ok(
            html! { p.empty { "This token is read-only, so it cannot start a session." } }.0,
        );
    }
    let fields = job_form::fields(&host, &given, false).await?;
    let page = html! {
        form #start .sheet data-post="ui/start" data-draft {
            h1 { "New job" }
            (fields)
            div.actions { button.primary { "Start" } }
        }
    };
    Ok(page.0)
}

pub(crate) async fn start(host: Hosted, caller: Asker, Json(form): Json<Form>) -> Posted {
    let (name, title) = pickers::name_or_title(form.get("name"));
    let job = NewJob {
        name,
        title,
        id: Some(form.id(0)),
        ..job_form::read(&form)?
    };
    let entrants = caller
        .0
        .view_of(host.sessions.clone())
        .start_job(job)
        .await?;
    let is_a_race = entrants.len() > 1;
    let mut view = None;
    let mut notes = IndexSet::new();
    for entrant in entrants {
        match entrant {
            Entrant::Started { session, .. } => {
                view.get_or_insert_with(|| match session.race_id {
                    Some(race) => format!("#/races/{race}"),
                    None => address(session.session_id),
                });
                notes.extend(session.warnings);
            }
            Entrant::Refused {
                name: Some(name),
                error,
            } if is_a_race => {
                notes.insert(format!("{name} did not start: {error}"));
            }
            Entrant::Refused { error, .. } => return Err(invalid(error).into()),
        }
    }
    let notes = Vec::from_iter(notes);
    match view {
        Some(view) => go(view, notes),
        None => Err(invalid(notes.join("\n")).into()),
    }
}
