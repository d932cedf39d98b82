//! A trigger as clients are shown it.

use crossdex_session::{
    Cause, OutputMode, PREFIXES, SessionMode, ShownCron, ShownOutput, ShownTrigger, ShownWebhook,
    Target, TriggerStatus,
};
use crossdex_store::StoredTrigger;

use super::schedule::Timetable;
use crate::workspace::manifest;

const FIRINGS_SHOWN: usize = 3;

/// The same target with nothing that may be secret, or large.
pub(super) fn redacted(mut target: Target) -> Target {
    match &mut target {
        Target::Jobs(job) => {
            job.variables = None;
            job.images.clear();
            job.tasks.iter_mut().for_each(|task| task.prompt.clear());
        }
        Target::Manifest { manifest, .. } => *manifest = manifest::redacted(manifest),
        Target::Session { .. } => {}
    }
    target
}

/// `base` is the address at which the client has reached the host.
pub(super) fn shown(stored: StoredTrigger, base: &str) -> ShownTrigger {
    let trigger = stored.trigger;
    let mut target = redacted(stored.target);
    let has_slack = trigger.slack_url.is_some();
    let mut shown = ShownTrigger {
        trigger_id: trigger.trigger_id,
        kind: trigger.kind(),
        name: trigger.name,
        status: trigger.status,
        pause_reason: trigger.pause_reason,
        agent_kind: trigger.agent_kind,
        cron: None,
        webhook: None,
        session_mode: SessionMode::Fresh,
        prompt_template: target.prompt_mut().clone(),
        session_template: None,
        bound_session_id: None,
        job: None,
        output: ShownOutput {
            mode: if has_slack {
                OutputMode::Slack
            } else {
                OutputMode::None
            },
            email_configured: false,
            slack_configured: has_slack,
            slack_failure: trigger.counts.slack_failure,
        },
        daily_cost: trigger.daily_cost,
        daily_runs: trigger.daily_runs,
        last_execution: stored.last_execution,
        created_at: trigger.created_at,
        updated_at: trigger.updated_at,
    };
    match target {
        Target::Jobs(job) => shown.job = Some(job),
        Target::Manifest { manifest, .. } => shown.session_template = Some(manifest),
        Target::Session { session_id, .. } => {
            shown.session_mode = SessionMode::Reuse;
            shown.bound_session_id = Some(session_id);
        }
    }
    match trigger.cause {
        Cause::Cron { schedule, due, .. } => {
            let next = Some(due).filter(|_| trigger.status == TriggerStatus::Active);
            let mut next_runs = Vec::new();
            if let Some((next, timetable)) = next.zip(Timetable::of(&schedule).ok()) {
                let firings = timetable.from(next).take(FIRINGS_SHOWN);
                next_runs.extend(firings.map(|time| timetable.on_the_clock(time)));
            }
            shown.cron = Some(ShownCron {
                cron_expr: schedule.cron_expr,
                timezone: schedule.timezone,
                next_run_at: next,
                next_runs,
            });
        }
        Cause::Webhook(webhook) => {
            shown.webhook = Some(ShownWebhook {
                provider: webhook.provider,
                webhook_url: format!(
                    "{base}{}/triggers/{}/webhook",
                    PREFIXES[1], trigger.trigger_id
                ),
                passed_over: trigger.counts.passed_over,
                when: webhook.when,
            });
        }
    }
    shown
}
