//! The sessions that were given one job, side by side.

use axum::Json;
use axum::extract::Path;
use crossdex_session::{Excerpt, Query, Result, Scope, Session, Time, Turn};
use futures_util::future::join_all;
use maud::{Markup, html};
use uuid::Uuid;

use crate::form::{Form, Posted, go};
use crate::format::duration;
use crate::heading::{address, reason, state, title};
use crate::review::place_for_diff;
use crate::state::{Asker, Hosted, Reply, ShownHost, invalid};

const LINES_OF_A_FAILED_CHECK: usize = 20;

async fn entrants(host: &ShownHost, race: Uuid) -> Result<Vec<Session>> {
    let mut sessions = host
        .sessions
        .list(Query {
            race_id: Some(race),
            ..Query::default()
        })
        .await?
        .sessions;
    sessions.sort_by(|one, other| title(one).cmp(title(other)));
    Ok(sessions)
}

pub(crate) async fn page(host: Hosted, caller: Asker, Path(race): Path<Uuid>) -> Reply<String> {
    let sessions = entrants(&host, race).await?;
    let Some(first) = sessions.first() else {
        return Ok(html! { p.empty { "No session of this race is left." } }.0);
    };
    let mut cards = Vec::new();
    for session in &sessions {
        let turns = host
            .sessions
            .excerpt(
                session.session_id,
                Excerpt {
                    items: Some(0),
                    turns: Some(u64::MAX),
                    ..Excerpt::default()
                },
            )
            .await?
            .turns;
        cards.push(card(session, &turns, caller.scope));
    }
    let command = sessions.iter().find_map(|session| {
        session
            .standing_check()
            .or(session.check.as_ref().map(|check| &*check.command))
    });
    let page = html! {
        div.report data-live {
            h1 { "Race" }
            p.notice { (first.preview) }
            form #check .line.writes data-post={ "ui/races/" (race) "/check" } {
                input name="command" value=[command] aria-label="A command that checks the work" placeholder="A check, such as cargo test" required spellcheck="false" autocapitalize="off";
                button { "Check all" }
            }
            div.entrants { @for card in cards { (card) } }
        }
    };
    Ok(page.0)
}

fn card(session: &Session, turns: &[Turn], scope: Scope) -> Markup {
    let took = turns
        .iter()
        .map(|turn| {
            turn.ended_at
                .unwrap_or_else(Time::now)
                .0
                .saturating_sub(turn.started_at.0)
        })
        .sum();
    html! {
        section.panel id={ "entrant-" (session.session_id) } {
            div.line { h2 { a href=(address(session.session_id)) { (title(session)) } } (state(session)) }
            p.facts { span { (session.agent) } @if let Some(model) = &session.settings.model { span { (model) } } }
            dl.figures {
                div {
                    dt { "Check" }
                    @match session.verdict() {
                        Some(check) if check.has_passed() => dd.good { "passed" },
                        Some(check) => dd.bad { "failed " small { "exit " (check.exit_code) } },
                        None if session.is_under_way() && session.standing_check().is_some() => dd { "no result yet" },
                        None => dd { "not run" },
                    }
                }
                div { dt { "Cost" } dd { (session.cost_in_words()) } }
                div { dt { "Time" } dd { (duration(took)) } }
            }
            (reason(session))
            @if scope == Scope::Full && turns.iter().any(|turn| turn.ended_at.is_some()) { (place_for_diff(session)) }
        }
    }
}

pub(crate) async fn check(host: Hosted, Path(race): Path<Uuid>, Json(form): Json<Form>) -> Posted {
    let command = form
        .get("command")
        .ok_or_else(|| invalid("Give a command."))?;
    let sessions = entrants(&host, race).await?;
    let checks = join_all(sessions.iter().map(|session| {
        host.sessions
            .check(session.session_id, Some(command.to_owned()))
    }))
    .await;
    let notes = sessions
        .iter()
        .zip(checks)
        .filter_map(|(session, check)| match check {
            Ok(check) if check.has_passed() => None,
            Ok(check) => {
                let lines: Vec<_> = check.output.trim().lines().collect();
                Some(format!(
                    "{} failed the check.\n{:.2000}",
                    title(session),
                    lines[lines.len().saturating_sub(LINES_OF_A_FAILED_CHECK)..].join("\n")
                ))
            }
            Err(error) => Some(format!("{} was not checked: {error}", title(session))),
        });
    go("", notes.collect())
}
