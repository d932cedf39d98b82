//! The fields that describe a job, for one that starts now and for a trigger's, and the code that reads them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use crossdex_session::{
    self as session, HostRule, Limit, NewJob, NewSession, NewWorktree, Result, Session, Settings,
};
use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use serde::Deserialize;

use crate::form::Form;
use crate::heading::title;
use crate::list::newest;
use crate::pickers::{self, Offer};
use crate::state::{Hosted, Reply, ShownHost, invalid};

const MOST_ENTRANTS: u8 = 4;
const RECENT: usize = 100;

/// What a link has filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Given {
    workspace: String,
    base: String,
}

/// The value that each field starts with, by its name.
type Defaults = IndexMap<&'static str, String>;

fn folder(typed: &str) -> Result<PathBuf> {
    let Ok(inside) = Path::new(typed).strip_prefix("~") else {
        return Ok(typed.into());
    };
    Ok(dirs::home_dir()
        .ok_or_else(|| invalid("The host has no home folder."))?
        .join(inside))
}

fn defaults_in(host: &ShownHost, typed: &str) -> Defaults {
    let folder = folder(typed.trim()).map(|folder| host.whole.default_workspace().join(folder));
    let (defaults, mut note) = match folder.and_then(|folder| host.whole.defaults_for(&folder)) {
        Ok(defaults) => (defaults, String::new()),
        Err(error) => (Default::default(), error.to_string()),
    };
    if defaults.is_file_ignored {
        note +=
            "The project's own settings are not used, since you have not told Codex to trust it.";
    } else if !defaults.hosts.is_empty() {
        note += &format!(
            "The project allows {}.",
            Vec::from_iter(defaults.hosts.iter().map(HostRule::to_string)).join(", ")
        );
    }
    let amount = |limit: Option<Limit>| limit.and_then(Limit::amount);
    let time =
        |seconds: f64| humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    let values = [
        ("check", defaults.check),
        ("retries", defaults.retries.map(|count| count.to_string())),
        (
            "cost",
            amount(defaults.limits.session_cost).map(|most| format!("${most}")),
        ),
        ("time", amount(defaults.limits.turn_seconds).map(time)),
        (
            "steps",
            amount(defaults.limits.turn_steps).map(|most| most.to_string()),
        ),
        ("note", Some(note)),
    ];
    values
        .into_iter()
        .map(|(name, value)| (name, value.unwrap_or_default()))
        .collect()
}

/// For the script, when the folder has changed.
pub(crate) async fn defaults(host: Hosted, Query(given): Query<Given>) -> Reply<Json<Defaults>> {
    Ok(Json(defaults_in(&host, &given.workspace)))
}

pub(crate) async fn fields(
    host: &ShownHost,
    given: &Given,
    is_for_a_trigger: bool,
) -> Result<Markup> {
    let offer = Offer::of(host).await?;
    let recent = newest(host, session::Query::default(), RECENT).await?;
    let usual_folder = host.whole.default_workspace();
    let folders: IndexSet<&Path> = recent
        .iter()
        .map(|session| session.project())
        .chain([usual_folder])
        .collect();
    let can_be_followed = |session: &&Session| {
        session.worktree.is_some() && session.job.is_some() && !session.is_merged
    };
    let defaults = defaults_in(host, &given.workspace);
    Ok(html! {
        label { "What should it do?" textarea name="text" rows="4" required autofocus[!is_for_a_trigger] {} }
        div.columns {
            label {
                "Folder on the host"
                input name="workspace" value=(given.workspace) list="folders" placeholder=(usual_folder.display()) data-defaults="ui/new/defaults" spellcheck="false" autocapitalize="off";
            }
            @if !is_for_a_trigger { (pickers::name_field("")) }
            label {
                "It may"
                select name="access" {
                    option value="edit" { "Change the folder's files" }
                    option value="ask" { "Do as in its settings, and ask" }
                    option value="read" { "Only read" }
                    option value="all" { "Do anything, with no seal" }
                }
            }
        }
        datalist #folders { @for folder in folders { option value=(folder.display()) {} } }
        @for (name, value) in &defaults { input type="hidden" name={ "default:" (name) } value=(value); }
        output.quiet name="note" { (defaults["note"]) }
        (offer.fields(1, None))
        @if !is_for_a_trigger {
            label.choice { input type="checkbox" name="worktree" checked[!given.base.is_empty()]; "Work in a git worktree of its own, to review and merge later" }
        }
        div.columns {
            label { "A command that must pass" input name="check" value=(defaults["check"]) placeholder="None" spellcheck="false" autocapitalize="off"; }
            label { "Retries" input name="retries" value=(defaults["retries"]) type="number" min="0" max="100" placeholder="0"; }
        }
        label.choice { input type="checkbox" name="merge"; "Merge it by itself, if the merged files pass too" }
        details #reviewing { summary { "Have another agent review it" } (offer.reviewer_fields()) }
        details #following open[!given.base.is_empty()] {
            summary { "Start from other work" }
            div.columns {
                label {
                    "Follow the job"
                    select name="after" { option value="" { "None" } @for session in recent.iter().filter(can_be_followed) { option value=(session.session_id) { (title(session)) } } }
                }
                label { "Start from a branch or commit" input name="base" value=(given.base) placeholder="Optional" spellcheck="false" autocapitalize="off"; }
            }
        }
        details #limits {
            summary { "Limits and allowed hosts" }
            (pickers::limit_fields(|name| defaults[name].clone()))
            div.columns { label { "Hosts that it may reach" input name="hosts" placeholder="As in pypi.org, *.example.com" spellcheck="false" autocapitalize="off"; } }
        }
        details #race {
            summary { "Race it against other agents or models" }
            p.quiet { "Each gets a worktree of its own, and the same limits." }
            @for number in 2..=MOST_ENTRANTS { (offer.fields(number, Some("None, or the first with another model"))) }
        }
    })
}

fn hosts(form: &Form) -> Result<Option<Vec<HostRule>>> {
    let rule = |host: &str| {
        host.parse()
            .map_err(|advice| invalid(format!("{host:.100} is no host; {advice}.")))
    };
    let read = |typed: &str| {
        typed
            .split([',', ' '])
            .filter(|host| !host.is_empty())
            .map(rule)
            .collect()
    };
    form.get("hosts").map(read).transpose()
}

fn entrants(form: &Form) -> Result<Vec<NewSession>> {
    let mut specs = Vec::new();
    let base = form.get("base").map(str::to_owned);
    let has_a_worktree = form.has("worktree") || form.has("after") || base.is_some();
    for number in 1..=MOST_ENTRANTS {
        let mut spec = pickers::entrant(form, number)?;
        if number > 1 && spec.agent.is_none() && spec.settings.model.is_none() {
            continue;
        }
        spec.agent = spec.agent.or(form.get("agent1").map(str::to_owned));
        spec.workspace = form.get("workspace").map(folder).transpose()?;
        spec.limits = pickers::limits(form)?;
        spec.worktree = has_a_worktree.then(|| NewWorktree { base: base.clone() });
        spec.allow_hosts = hosts(form)?;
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

/// A field that is as it was filled in is left to the host, which knows the folder that was meant.
pub(crate) fn read(form: &Form) -> Result<NewJob> {
    let prompt = form
        .get("text")
        .ok_or_else(|| invalid("Say what it should do."))?;
    let retries = form.changed("retries").map(|typed| {
        if typed.is_empty() {
            Ok(0)
        } else {
            typed.parse()
        }
    });
    let after = form.get("after").map(str::parse).transpose();
    Ok(NewJob {
        prompt: prompt.to_owned(),
        check: form.changed("check").map(str::to_owned),
        retries: retries
            .transpose()
            .map_err(|_| invalid("Retries are a whole number."))?,
        review: pickers::reviewer(form),
        merge: form.has("merge"),
        after: Vec::from_iter(after.map_err(|_| invalid("Choose the job to follow again."))?),
        entrants: entrants(form)?,
        ..NewJob::default()
    })
}
