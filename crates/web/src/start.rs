//! Starting a job: one session, or a race between several.

use std::path::{Path, PathBuf};

use axum::Json;
use crossdex_session::{Entrant, NewJob, NewSession, NewWorktree, Query, Result, Scope, Settings};
use indexmap::IndexSet;
use maud::html;

use crate::form::{Form, Posted, go};
use crate::heading::address;
use crate::pickers::{self, Offer};
use crate::state::{Asker, Hosted, Reply, invalid};

const MOST_ENTRANTS: u8 = 4;

pub(crate) async fn page(host: Hosted, caller: Asker) -> Reply<String> {
    if caller.scope != Scope::Full {
        return Ok(
            html! { p.empty { "This token is read-only, so it cannot start a session." } }.0,
        );
    }
    let offer = Offer::of(&host).await?;
    let recent = host
        .sessions
        .list(Query {
            page_size: Some(100),
            ..Query::default()
        })
        .await?;
    let folders: IndexSet<&Path> = recent
        .sessions
        .iter()
        .map(|session| session.project())
        .chain([&*host.default_workspace])
        .collect();
    let page = html! {
        form #start .sheet data-post="ui/start" data-draft {
            h1 { "New session" }
            label { "What should it do?" textarea name="text" rows="5" required autofocus {} }
            div.columns {
                label { "Folder on the host" input name="workspace" list="folders" placeholder=(host.default_workspace.display()) spellcheck="false" autocapitalize="off"; }
                (pickers::name_field(""))
                label {
                    "It may"
                    select name="access" {
                        option value="" { "Do as in its settings" }
                        option value="edit" { "Change the folder's files" }
                        option value="read" { "Only read" }
                        option value="all" { "Do anything, with no seal" }
                    }
                }
            }
            datalist #folders { @for folder in folders { option value=(folder.display()) {} } }
            (offer.fields(1, None))
            label.choice { input type="checkbox" name="worktree"; "Work in a git worktree of its own, to review and merge later" }
            details #checking {
                summary { "Check it" }
                div.columns {
                    label { "A command that must pass" input name="check" placeholder="As in the project" spellcheck="false" autocapitalize="off"; }
                    label { "Retries" input name="retries" type="number" min="0" max="100" placeholder="As in the project"; }
                }
                label.choice { input type="checkbox" name="merge"; "Merge it by itself, if the merged files pass too" }
            }
            details #limits { summary { "Limits" } (pickers::limit_fields()) }
            details #race {
                summary { "Race it against other agents or models" }
                p.quiet { "Each gets a worktree of its own, and the same limits." }
                @for number in 2..=MOST_ENTRANTS { (offer.fields(number, Some("None"))) }
            }
            div.actions { button.primary { "Start" } }
        }
    };
    Ok(page.0)
}

fn folder(typed: &str) -> Result<PathBuf> {
    let Ok(inside) = Path::new(typed).strip_prefix("~") else {
        return Ok(typed.into());
    };
    Ok(dirs::home_dir()
        .ok_or_else(|| invalid("The host has no home folder."))?
        .join(inside))
}

fn specs(form: &Form) -> Result<Vec<NewSession>> {
    let mut specs = Vec::new();
    for number in 1..=MOST_ENTRANTS {
        let mut spec = pickers::entrant(form, number)?;
        match (&spec.agent, &spec.settings.model) {
            (None, None) => continue,
            (None, Some(model)) => return Err(invalid(format!("Choose an agent for {model}."))),
            (Some(_), _) => {}
        }
        spec.workspace = form.get("workspace").map(folder).transpose()?;
        spec.limits = pickers::limits(form)?;
        spec.worktree = form.has("worktree").then(NewWorktree::default);
        spec.may_edit = form.get("access") == Some("edit");
        spec.settings.sandbox = match form.get("access") {
            Some("read") => Settings::sandbox_named("read-only"),
            Some("all") => Settings::sandbox_named("danger-full-access"),
            _ => None,
        };
        specs.push(spec);
    }
    Ok(specs)
}

pub(crate) async fn start(host: Hosted, caller: Asker, Json(form): Json<Form>) -> Posted {
    let prompt = form
        .get("text")
        .ok_or_else(|| invalid("Say what it should do."))?;
    let entrants = specs(&form)?;
    if entrants.is_empty() {
        return Err(invalid("Choose an agent.").into());
    }
    let (name, title) = pickers::name_or_title(form.get("name"));
    let retries = form.get("retries").map(str::parse).transpose();
    let job = NewJob {
        prompt: prompt.to_owned(),
        check: form.get("check").map(str::to_owned),
        retries: retries.map_err(|_| invalid("Retries are a whole number."))?,
        merge: form.has("merge"),
        entrants,
        name,
        title,
        id: Some(form.id(0)),
        ..NewJob::default()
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
