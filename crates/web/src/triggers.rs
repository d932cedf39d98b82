//! Triggers: their list, each one's history, and adding one.

use axum::Json;
use axum::extract::Path;
use axum::http::HeaderMap;
use crossdex_session::{
    ExecutionStatus, FiredBy, Limit, NewTrigger, PageWish, Result, Schedule, ShownTrigger,
    TriggerChange, TriggerKind, TriggerStatus, WebhookWish, without_hints,
};
use maud::{Markup, html};
use serde_json::json;
use uuid::Uuid;

use crate::form::{Form, Posted, go, say};
use crate::format::ago;
use crate::heading::{address, title};
use crate::job_form;
use crate::state::{Asker, Hosted, Reply, invalid};

const LISTED: u64 = 200;

fn view(id: Uuid) -> String {
    format!("#/triggers/{id}")
}

fn summary(trigger: &ShownTrigger) -> Markup {
    let is_active = trigger.status == TriggerStatus::Active;
    html! {
        p.quiet {
            @if let Some(cron) = &trigger.cron {
                code { (cron.cron_expr) } " in " (cron.timezone)
                @if let Some(next) = cron.next_runs.first() { ". Next: " (next) }
            }
            @if let Some(webhook) = &trigger.webhook { "A " (json!(webhook.provider).as_str().unwrap_or_default()) " webhook" }
            @if let Some(most) = trigger.daily_cost.amount() { ". Up to $" (most) " a day" }
        }
        @if let Some(reason) = &trigger.pause_reason { p.bad { "It is paused, since " (reason) "." } }
        @if let Some(failure) = &trigger.output.slack_failure { p.bad { "Slack did not get its last result: " (failure) } }
        form.actions.writes data-post={ "ui/triggers/" (trigger.trigger_id) } {
            button name="action" value="run" { "Run now" }
            @if is_active { button.switch name="action" value="pause" { "Pause" } } @else { button.switch name="action" value="resume" { "Resume" } }
        }
    }
}

fn status(trigger: &ShownTrigger) -> Markup {
    html! { @if trigger.status == TriggerStatus::Active { span.state.good { "active" } } @else { span.state.waiting { "paused" } } }
}

pub(crate) async fn list(host: Hosted, headers: HeaderMap) -> Reply<String> {
    let first = PageWish {
        page_size: Some(LISTED),
        page_token: None,
    };
    let (triggers, more) = host
        .triggers
        .list(&first, None, None, &host.address.base(&headers))
        .await?;
    let page = html! {
        div.sheet data-live {
            div.line { h1 { "Triggers" } a.button.primary.writes href="#/triggers/new" { "Add a trigger" } }
            @for trigger in &triggers {
                section.panel id={ "trigger-" (trigger.trigger_id) } {
                    div.line { h2 { a href=(view(trigger.trigger_id)) { (trigger.name) } } (status(trigger)) }
                    @if let Some(last) = &trigger.last_execution {
                        p.bad[last.status == ExecutionStatus::Failed] { "Last run, " (ago(last.created_at)) ": " (without_hints(&last.in_words())) }
                    }
                    (summary(trigger))
                }
            }
            @if triggers.is_empty() { p.empty { "There are none. A trigger starts a job on a schedule, or when a webhook calls." } }
            @if !more.is_empty() { p.empty { "Only " (LISTED) " are listed." } }
        }
    };
    Ok(page.0)
}

pub(crate) async fn history(
    host: Hosted,
    Path(id): Path<Uuid>,
    headers: HeaderMap,
) -> Reply<String> {
    let trigger = host.triggers.show(id, &host.address.base(&headers)).await?;
    let (runs, _) = host
        .triggers
        .executions(id, &PageWish::default(), None)
        .await?;
    let mut rows = Vec::new();
    for run in runs.iter().map(|run| &run.execution) {
        let mut jobs = Vec::new();
        for started in &run.sessions {
            jobs.push(match host.store.logs.load(started.session_id).await {
                Ok(stored) => {
                    html! { a href=(address(started.session_id)) { (title(&stored.session)) } }
                }
                Err(_) => html! { (started.name) " (deleted)" },
            });
        }
        let cause = match run.fired_by {
            FiredBy::Schedule => "its schedule",
            FiredBy::Webhook => "its webhook",
            FiredBy::Hand => "hand",
        };
        rows.push(html! {
            li id={ "run-" (run.number) } {
                div.line { strong { "Run " (run.number) ", by " (cause) } (ago(run.created_at)) }
                p.bad[run.status == ExecutionStatus::Failed] { (without_hints(&run.in_words())) @for job in jobs { " · " (job) } }
                @if run.is_open() {
                    form.writes data-post={ "ui/triggers/" (id) } { button name="cancel" value=(run.execution_id) { "Cancel run " (run.number) } }
                }
            }
        });
    }
    let page = html! {
        div.sheet data-live {
            div.line { h1 { (trigger.name) } (status(&trigger)) }
            p.notice { (trigger.prompt_template) }
            @if let Some(webhook) = &trigger.webhook { p { "Its address is " code { (webhook.webhook_url) } } }
            (summary(&trigger))
            details.deletion.writes {
                summary.bad { "Delete…" }
                form.panel data-post={ "ui/triggers/" (id) } {
                    p { "This deletes the trigger for good. Its jobs stay." }
                    div.actions { button.bad name="action" value="delete" { "Delete for good" } }
                }
            }
            h2 { "Runs" }
            @if rows.is_empty() { p.empty { "It has had no run." } } @else { ul.results { @for row in rows { (row) } } }
        }
    };
    Ok(page.0)
}

pub(crate) async fn act(host: Hosted, Path(id): Path<Uuid>, Json(form): Json<Form>) -> Posted {
    let triggers = &host.triggers;
    let to_status = |status| TriggerChange {
        status: Some(status),
        ..TriggerChange::default()
    };
    let note = match (
        form.get("action"),
        form.get("cancel").and_then(|run| run.parse().ok()),
    ) {
        (_, Some(run)) => format!(
            "Run {} is cancelled.",
            triggers.cancel(id, run, false).await?.execution.number
        ),
        (Some("run"), _) => format!(
            "Run {} is queued.",
            triggers.run(id, None).await?.execution.number
        ),
        (Some("pause"), _) => format!(
            "{} is paused.",
            triggers
                .update(id, to_status(TriggerStatus::Paused), "")
                .await?
                .name
        ),
        (Some("resume"), _) => format!(
            "{} fires again.",
            triggers
                .update(id, to_status(TriggerStatus::Active), "")
                .await?
                .name
        ),
        (Some("delete"), _) => {
            triggers.delete(id).await?;
            return go("#/triggers", vec!["The trigger is deleted.".to_owned()]);
        }
        _ => return Err(invalid("Choose what to do with it.").into()),
    };
    say(note)
}

pub(crate) async fn form(host: Hosted) -> Reply<String> {
    let job = job_form::fields(&host, &Default::default(), true).await?;
    let page = html! {
        form #trigger .sheet data-post="ui/triggers" data-draft {
            h1 { "New trigger" }
            div.columns {
                label { "Name" input name="name" required autofocus maxlength="64" placeholder="nightly" autocapitalize="off" spellcheck="false"; }
                label {
                    "It fires"
                    select name="cause" {
                        option value="cron" { "On a schedule" }
                        option value="github" { "When GitHub calls" }
                        option value="gitlab" { "When GitLab calls" }
                        option value="custom" { "When another program calls" }
                    }
                }
                label { "Most it may cost in a day" input name="daily" placeholder="$10" autocapitalize="off"; }
            }
            div.columns.of-a-schedule {
                label { "Minute, hour, day, month and weekday" input name="cron" value="0 3 * * *" autocapitalize="off" spellcheck="false"; }
                label { "Time zone" input name="timezone" data-zone autocapitalize="off" spellcheck="false"; }
            }
            div.of-a-webhook {
                label { "Only if the delivery has" input name="when" placeholder="As in workflow_run.conclusion=failure" autocapitalize="off" spellcheck="false"; }
                p.quiet { "Write " code { "{{payload}}" } " where the agent should get what was delivered." }
            }
            (job)
            div.actions { button.primary { "Add" } }
        }
    };
    Ok(page.0)
}

fn webhook_of(form: &Form, sender: &str) -> Result<WebhookWish> {
    let condition = |typed: &str| {
        typed
            .split_once('=')
            .map(|(path, value)| (path.trim().to_owned(), value.trim().to_owned()))
    };
    let when = form
        .get("when")
        .map(|typed| condition(typed).ok_or_else(|| invalid("Write the condition as PATH=VALUE.")));
    Ok(WebhookWish {
        provider: serde_json::from_value(json!(sender))
            .map_err(|_| invalid("Choose when it fires."))?,
        when: Some(when.transpose()?.into_iter().collect()),
    })
}

pub(crate) async fn add(
    host: Hosted,
    caller: Asker,
    headers: HeaderMap,
    Json(form): Json<Form>,
) -> Posted {
    let mut job = job_form::read(&form)?;
    for entrant in &mut job.entrants {
        entrant.session_id = None;
    }
    let text = |name| form.get(name).unwrap_or_default().to_owned();
    let sender = form.get("cause").filter(|cause| *cause != "cron");
    let daily_cost = form.get("daily").map(Limit::parse_dollars).transpose();
    let asked = NewTrigger {
        name: text("name"),
        kind: if sender.is_some() {
            TriggerKind::Webhook
        } else {
            TriggerKind::Cron
        },
        cron: sender.is_none().then(|| Schedule {
            cron_expr: text("cron"),
            timezone: text("timezone"),
        }),
        webhook: sender.map(|sender| webhook_of(&form, sender)).transpose()?,
        session_mode: None,
        prompt_template: None,
        session_template: None,
        bound_session_id: None,
        job: Some(Box::new(job)),
        output: None,
        daily_cost: daily_cost
            .map_err(|advice| invalid(format!("For the daily cost, {advice}.")))?,
        daily_runs: None,
    };
    let added = host
        .triggers
        .add(asked, caller.0.name, &host.address.base(&headers))
        .await?;
    let secret = added
        .webhook_secret
        .map(|secret| format!("Give the sender this secret, which is not shown again: {secret}"));
    let running = "It fires only while the host is running.".to_owned();
    go(
        view(added.trigger.trigger_id),
        secret
            .into_iter()
            .chain(added.warnings)
            .chain([running])
            .collect(),
    )
}
