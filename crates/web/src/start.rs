//! Starting a job: one session, or a race between several.

use std::path::{Path, PathBuf};

use axum::Json;
use crossdex_session::{Input, NewSession, NewWorktree, Query, Result, Scope, Session, Settings};
use futures_util::future::join_all;
use indexmap::IndexSet;
use maud::html;

use crate::form::{Form, Posted, go};
use crate::heading::address;
use crate::pickers::{self, Offer};
use crate::state::{Asker, Hosted, Reply, ShownHost, invalid};

const MOST_ENTRANTS: u8 = 4;

pub(crate) async fn page(host: Hosted, caller: Asker) -> Reply<String> {
    if caller.scope != Scope::Full {
        return Ok(
            html! { p.empty { "This token is read-only, so it cannot start a session." } }.0,
        );
    }
    let (offer, recent) = (
        Offer::of(&host).await?,
        host.sessions
            .list(Query {
                page_size: Some(100),
                ..Query::default()
            })
            .await?,
    );
    let folders: IndexSet<&Path> = recent
        .sessions
        .iter()
        .map(Session::project)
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
                        option value="read" { "Only read, and ask (Codex)" }
                    }
                }
            }
            datalist #folders { @for folder in folders { option value=(folder.display()) {} } }
            (offer.fields(1, None))
            label.choice { input type="checkbox" name="worktree"; "Work in a git worktree of its own, to review and merge later" }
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
        (spec.workspace, spec.limits) = (
            form.get("workspace").map(folder).transpose()?,
            pickers::limits(form)?,
        );
        spec.may_edit = form.get("access") == Some("edit");
        if form.get("access") == Some("read") {
            spec.settings.sandbox = Settings::sandbox_named("read-only");
        }
        specs.push(spec);
    }
    let race_id = (specs.len() > 1).then(|| form.id(0));
    let worktree = (race_id.is_some() || form.has("worktree")).then(NewWorktree::default);
    Ok(specs
        .into_iter()
        .map(|spec| NewSession {
            race_id,
            worktree: worktree.clone(),
            ..spec
        })
        .collect())
}

pub(crate) async fn start(host: Hosted, caller: Asker, Json(form): Json<Form>) -> Posted {
    let text = form
        .get("text")
        .ok_or_else(|| invalid("Say what it should do."))?
        .to_owned();
    let input = Input {
        text,
        key: Some(form.key.to_string()),
        by: Some(caller.0.name),
        ..Input::default()
    };
    let specs = specs(&form)?;
    // Apart from the request, so that a phone that loses its link leaves nothing half made.
    let starting = tokio::spawn(async move {
        let ids: Vec<_> = specs.iter().filter_map(|spec| spec.session_id).collect();
        let started = start_all(&host, specs, form.get("name"), input).await;
        for id in ids.into_iter().filter(|_| started.is_err()) {
            if host
                .sessions
                .get(id)
                .await
                .is_ok_and(|session| session.last_run_at.is_none())
            {
                let _ = host.sessions.discard(id).await;
            }
        }
        started
    });
    let (view, notes) = starting.await.map_err(std::io::Error::other)??;
    go(view, notes)
}

/// The view to show, and any warnings. In a race, one that cannot take the job does not stop the others.
async fn start_all(
    host: &ShownHost,
    specs: Vec<NewSession>,
    name: Option<&str>,
    input: Input,
) -> Result<(String, Vec<String>)> {
    let (mut sessions, mut notes) = (Vec::new(), IndexSet::new());
    for (spec, number) in specs.into_iter().zip(1..) {
        let name = match (spec.race_id, name) {
            (Some(race), None) => Some(format!("race-{:.4}-{number}", race.to_string())),
            (Some(_), Some(name)) => Some(format!("{name}-{number}")),
            (None, name) => name.map(str::to_owned),
        };
        sessions.push(pickers::create(host, spec, name.as_deref()).await?);
    }
    let sent = join_all(
        sessions
            .iter()
            .map(|session| host.sessions.input(session.session_id, input.clone())),
    )
    .await;
    for (session, outcome) in sessions.iter().zip(&sent) {
        notes.extend(session.warnings.clone());
        match outcome {
            Err(error) if sent.iter().all(Result::is_err) => return Err(error.clone()),
            Err(error) => drop(notes.insert(format!("{} did not start: {error}", session.name))),
            Ok(_) => {}
        }
    }
    let first = sessions
        .first()
        .ok_or_else(|| invalid("Choose an agent."))?;
    let view = first.race_id.map_or_else(
        || address(first.session_id),
        |race| format!("#/races/{race}"),
    );
    Ok((view, notes.into_iter().collect()))
}
