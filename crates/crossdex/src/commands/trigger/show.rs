//! Triggers and their runs, for a person to read.

use crossdex_session::{FiredBy, Limit, NewJob, ShownExecution, ShownTrigger, TriggerStatus};
use crossdex_setup::one_line;
use serde_json::json;

use crate::output::{or_dash, table};

const LONGEST_TEXT: usize = 200;

fn cause(trigger: &ShownTrigger) -> String {
    match (&trigger.cron, &trigger.webhook) {
        (Some(cron), _) => format!("{} in {}", cron.cron_expr, cron.timezone),
        (_, Some(webhook)) => format!(
            "{} webhook",
            json!(webhook.provider).as_str().unwrap_or_default()
        ),
        (None, None) => String::new(),
    }
}

fn state(trigger: &ShownTrigger) -> String {
    match (trigger.status, &trigger.pause_reason) {
        (TriggerStatus::Active, _) => "active".to_owned(),
        (_, Some(reason)) => format!("paused, since {reason}"),
        (_, None) => "paused".to_owned(),
    }
}

fn limits(trigger: &ShownTrigger) -> String {
    let cost = trigger
        .daily_cost
        .amount()
        .map(|most| format!("${most} a day"));
    let runs = Limit::amount(trigger.daily_runs).map(|most| format!("{most} runs a day"));
    let words = Vec::from_iter(cost.into_iter().chain(runs)).join(", ");
    if words.is_empty() {
        "none".to_owned()
    } else {
        words
    }
}

fn facts_of_jobs(job: &NewJob) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    facts.extend(job.tasks.iter().map(|task| ("Task", task.label.clone())));
    let folder = job
        .entrants
        .first()
        .and_then(|first| first.workspace.as_ref());
    facts.extend(folder.map(|folder| ("Folder", folder.display().to_string())));
    let branch = job
        .entrants
        .first()
        .and_then(|first| first.worktree.as_ref()?.base.clone());
    facts.extend(branch.map(|branch| ("Branch", branch)));
    for entrant in &job.entrants {
        let parts = [&entrant.agent, &entrant.settings.model];
        let on = Vec::from_iter(parts.into_iter().flatten().cloned()).join(":");
        facts.extend((!on.is_empty()).then_some(("On", on)));
    }
    facts.extend(job.check.clone().map(|check| ("Check", check)));
    facts.extend(
        job.review
            .as_ref()
            .map(|review| ("Review", review.agent.clone())),
    );
    facts.extend(job.merge.then(|| ("Merge", "by itself".to_owned())));
    facts
}

/// All that there is to say of one trigger.
pub(super) fn facts(trigger: &ShownTrigger) -> String {
    let mut facts = vec![
        ("Trigger", trigger.name.clone()),
        ("State", state(trigger)),
        ("Fires", cause(trigger)),
    ];
    if let Some(cron) = &trigger.cron {
        facts.extend(cron.next_runs.iter().map(|time| ("Next", time.clone())));
    }
    if let Some(webhook) = &trigger.webhook {
        facts.extend(
            webhook
                .when
                .iter()
                .map(|(path, value)| ("When", format!("{path}={value}"))),
        );
        facts.extend((webhook.passed_over > 0).then(|| {
            (
                "Skipped",
                format!("{} signed deliveries", webhook.passed_over),
            )
        }));
        facts.push(("Address", webhook.webhook_url.clone()));
    }
    if !trigger.prompt_template.is_empty() {
        facts.push((
            "Prompt",
            format!("{:.LONGEST_TEXT$}", trigger.prompt_template),
        ));
    }
    facts.extend(trigger.job.iter().flat_map(|job| facts_of_jobs(job)));
    facts.extend(
        trigger
            .bound_session_id
            .map(|id| ("Session", id.to_string())),
    );
    facts.push(("Limits", limits(trigger)));
    if let Some(failure) = &trigger.output.slack_failure {
        facts.push((
            "Results",
            format!("to Slack, which did not get the last one: {failure}"),
        ));
    } else if trigger.output.slack_configured {
        facts.push(("Results", "to Slack".to_owned()));
    }
    let lines = facts
        .iter()
        .map(|(name, value)| format!("{name:8} {}", one_line(value)));
    Vec::from_iter(lines).join("\n")
}

/// A table of triggers.
pub(super) fn list(triggers: &[ShownTrigger]) -> String {
    if triggers.is_empty() {
        return "There are no triggers. `crossdex trigger add` adds one.".to_owned();
    }
    let row = |trigger: &ShownTrigger| {
        let last = trigger.last_execution.as_ref();
        vec![
            trigger.name.clone(),
            state(trigger),
            cause(trigger),
            or_dash(
                trigger
                    .cron
                    .as_ref()
                    .and_then(|cron| cron.next_runs.first()),
            ),
            or_dash(last.map(|last| format!("{:.60}", last.in_words()))),
        ]
    };
    table(
        &["NAME", "STATE", "FIRES", "NEXT", "LAST RUN"],
        triggers.iter().map(row),
    )
}

/// A table of executions.
pub(super) fn runs(runs: &[ShownExecution]) -> String {
    if runs.is_empty() {
        return "It has had no run.".to_owned();
    }
    let row = |ShownExecution { execution, .. }: &ShownExecution| {
        let cause = match execution.fired_by {
            FiredBy::Schedule => "schedule",
            FiredBy::Webhook => "webhook",
            FiredBy::Hand => "hand",
        };
        let job = execution
            .sessions
            .split_first()
            .map(|(first, others)| match others.len() {
                0 => first.name.clone(),
                more => format!("{} and {more} more", first.name),
            });
        vec![
            execution.number.to_string(),
            format!(
                "{:.16} UTC",
                execution.created_at.to_string().replace('T', " ")
            ),
            cause.to_owned(),
            or_dash(job),
            execution.in_words(),
        ]
    };
    table(
        &["RUN", "TIME", "BY", "JOB", "RESULT"],
        runs.iter().map(row),
    )
}

/// A webhook's new secret.
pub(super) fn secret(secret: &str) -> String {
    format!("Give the sender this secret, which is not shown again:\n  {secret}")
}
