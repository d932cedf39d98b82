//! The sessions that were given one job, side by side, under a table of how each agent and model did.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{Job, Query, Result, Scope, Score, Session, State};
use futures_util::future::join_all;
use indexmap::IndexMap;
use maud::{Markup, html};
use uuid::Uuid;

use crate::form::{Form, Posted, say};
use crate::format::duration;
use crate::heading::{address, model, reason, state, title};
use crate::list::newest;
use crate::review::place_for_diff;
use crate::state::{Asker, Hosted, Reply, ShownHost, invalid};

const MOST_ENTRANTS: usize = 1000;
/// With more, each diff is under its session's Changes.
const MOST_WITH_DIFFS: usize = 4;

async fn entrants(host: &ShownHost, race: Uuid) -> Result<Vec<Session>> {
    let mut sessions = newest(
        host,
        Query {
            race_id: Some(race),
            ..Query::default()
        },
        MOST_ENTRANTS,
    )
    .await?;
    sessions.sort_by_key(|session| {
        (
            session.job.as_ref().and_then(|job| job.task.clone()),
            session.name.len(),
            session.name.clone(),
        )
    });
    Ok(sessions)
}

pub(crate) async fn page(host: Hosted, caller: Asker, Path(race): Path<Uuid>) -> Reply<String> {
    let sessions = entrants(&host, race).await?;
    let Some(first) = sessions.first() else {
        return Ok(html! { p.empty { "No session of this race is left." } }.0);
    };
    let command = sessions.iter().find_map(|session| {
        session
            .standing_check()
            .or(session.check.as_ref().map(|check| &*check.command))
    });
    let has_diffs = caller.scope == Scope::Full && sessions.len() <= MOST_WITH_DIFFS;
    let page = html! {
        div.report data-live {
            h1 { "Race" }
            p.notice { (first.preview) }
            (table(&sessions))
            form #check .line.wraps.writes data-post={ "ui/races/" (race) "/check" } {
                input name="command" value=[command] aria-label="A command that checks the work" placeholder="A check, such as cargo test" required spellcheck="false" autocapitalize="off";
                button { "Check all" }
                @if sessions.iter().any(|session| session.standing_check().is_some()) {
                    label.choice.quiet { input type="checkbox" name="replace"; "Let another command replace their check" }
                }
            }
            div.entrants { @for session in &sessions { (card(session, &sessions, has_diffs)) } }
        }
    };
    Ok(page.0)
}

/// It is done, and has changed something.
fn has_passed(session: &Session) -> bool {
    matches!(session.state(), State::Done | State::Merged)
        && !session.job.as_ref().is_some_and(Job::has_changed_nothing)
}

/// The jobs that are still at work do not count.
fn table(sessions: &[Session]) -> Markup {
    let mut pairs: IndexMap<String, Score> = IndexMap::new();
    for session in sessions {
        let score = pairs.entry(model(session)).or_default();
        if !session.is_under_way() {
            score.add(
                has_passed(session),
                session.cost_usd,
                session.seconds_at_work(),
            );
        }
    }
    html! {
        table #rates .requests {
            thead { tr { @for heading in ["Agent and model", "Passed", "Cost a job", "Time a job"] { th scope="col" { (heading) } } } }
            @for (pair, score) in &pairs {
                tbody { tr {
                    th scope="row" { (pair) }
                    @if score.jobs == 0 { td colspan="3" { "None has ended yet" } } @else {
                        td data-label="Passed" { (score.pass_rate()) }
                        td data-label="Cost a job" { (score.cost_a_job()) }
                        td data-label="Time a job" { (duration((score.seconds_a_job() * 1000.0) as u64)) }
                    }
                } }
            }
        }
    }
}

fn card(session: &Session, all: &[Session], has_diff: bool) -> Markup {
    let task_of = |session: &Session| session.job.as_ref().and_then(|job| job.task.clone());
    let winner = all
        .iter()
        .find(|other| other.is_merged && task_of(other) == task_of(session));
    html! {
        section.panel id={ "entrant-" (session.session_id) } {
            div.line { h2 { a href=(address(session.session_id)) { (title(session)) } } (state(session)) }
            p.facts { span { (model(session)) } }
            dl.figures {
                div {
                    dt { "Check" }
                    @match session.verdict() {
                        _ if session.state() == State::Checking => dd.working { "running" },
                        Some(check) if check.has_passed() => dd.good { "passed" },
                        Some(check) => dd.bad { "failed " small { "exit " (check.exit_code) } },
                        None if session.is_under_way() && session.standing_check().is_some() => dd { "no result yet" },
                        None => dd { "not run" },
                    }
                }
                div { dt { "Cost" } dd { (session.cost_in_words()) } }
                div { dt { "Time" } dd { (duration((session.seconds_at_work() * 1000.0) as u64)) } }
            }
            (reason(session))
            @if let Some(winner) = winner.filter(|_| !session.is_merged) { p.notice.waiting { (title(winner)) " is merged already." } }
            @if has_diff && session.job.as_ref().map_or(session.last_run_at.is_some(), |job| job.seconds > 0.0) {
                (place_for_diff(session, ""))
            } @else if let Some(check) = session.failed_check() {
                details.card { summary { "The check's output" } pre tabindex="0" { (check.output) } }
            }
        }
    }
}

pub(crate) async fn check(host: Hosted, Path(race): Path<Uuid>, Json(form): Json<Form>) -> Posted {
    let command = form
        .get("command")
        .ok_or_else(|| invalid("Give a command."))?;
    let sessions = entrants(&host, race).await?;
    let has_another =
        |session: &Session| session.standing_check().is_some_and(|own| own != command);
    if sessions.iter().any(has_another) && !form.has("replace") {
        return Err(invalid("That command would replace their own check for good, and judge their merges. Tick the box if you mean that.").into());
    }
    let mut notes = Vec::new();
    for some in sessions.chunks(MOST_WITH_DIFFS) {
        let checks = join_all(some.iter().map(|session| {
            host.sessions
                .check(session.session_id, Some(command.to_owned()))
        }))
        .await;
        for (session, check) in some.iter().zip(checks) {
            notes.push(match check {
                Ok(check) => format!(
                    "{} {} the check.",
                    title(session),
                    crossdex_session::Check::word_for(check.has_passed())
                ),
                Err(error) => format!("{} was not checked: {error}", title(session)),
            });
        }
    }
    say(notes.join("\n"))
}
