//! Adding and changing triggers. All that a firing will need is tried now.

use std::collections::BTreeMap;

use crossdex_session::{
    Added, Cause, Error, Limit, NewJob, NewTrigger, Output, OutputMode, Result, Schedule, Session,
    SessionMode, Sessions, ShownTrigger, Target, Time, Trigger, TriggerChange, TriggerKind,
    TriggerStatus, Webhook, hint, names,
};
use crossdex_store::{Book, StoredTrigger};
use uuid::Uuid;

use super::schedule::Timetable;
use super::{Triggers, firing, signature, view};
use crate::jobs::of_its_programs;
use crate::sessions::node::blocking;

const USUAL_DAILY_COST: Limit = Limit::of(10);
/// It holds on a model that has no price too.
const USUAL_DAILY_DELIVERIES: Limit = Limit::of(50);
const MOST_CONDITIONS: usize = 20;

fn invalid<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(reason.into()))
}

fn planned(schedule: &Schedule, now: Time) -> Result<Cause> {
    let timetable = Timetable::of(schedule)?;
    Ok(Cause::Cron {
        schedule: timetable.tidied(schedule),
        due: timetable.after(now)?,
        planned_at: now,
    })
}

fn conditions(when: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let is_unfit = |(path, value): (&String, &String)| {
        path.split('.').any(str::is_empty) || path.len() + value.len() > 500
    };
    if when.len() > MOST_CONDITIONS || when.iter().any(is_unfit) {
        return invalid(format!(
            "a webhook has at most {MOST_CONDITIONS} conditions, each a dotted path and a value, as in workflow_run.conclusion=failure"
        ));
    }
    Ok(when)
}

fn cause_of(asked: &NewTrigger, now: Time) -> Result<Cause> {
    match (asked.kind, &asked.cron, asked.webhook.clone()) {
        (TriggerKind::Cron, Some(schedule), None) => planned(schedule, now),
        (TriggerKind::Webhook, None, wish) => {
            let wish = wish.unwrap_or_default();
            Ok(Cause::Webhook(Webhook {
                provider: wish.provider.unwrap_or_default(),
                secret: signature::new_secret()?,
                previous: None,
                when: conditions(wish.when.unwrap_or_default())?,
            }))
        }
        _ => invalid(
            "the kind `cron` needs `cron` and takes no `webhook`, and the kind `webhook` takes no `cron`",
        ),
    }
}

fn target_of(asked: NewTrigger) -> Result<Target> {
    let is_reused = asked.session_mode == Some(SessionMode::Reuse);
    match (
        asked.job,
        asked.prompt_template,
        asked.session_template,
        asked.bound_session_id,
    ) {
        (Some(job), None, None, None) if !is_reused => Ok(Target::Jobs(job)),
        (None, Some(prompt), Some(manifest), None) if !is_reused => {
            Ok(Target::Manifest { prompt, manifest })
        }
        (None, Some(prompt), None, Some(session_id)) if is_reused => {
            Ok(Target::Session { prompt, session_id })
        }
        _ => invalid(
            "give `prompt_template` with `session_template` for the mode `fresh`, or with `bound_session_id` for the mode `reuse`; or give `job` alone",
        ),
    }
}

/// The URL is the secret, so no refusal repeats it.
fn slack_url_of(output: Output) -> Result<Option<String>> {
    match (output.mode, output.email, output.slack) {
        (OutputMode::Email, ..) | (_, Some(_), _) => {
            invalid("this host sends no `email`; use the mode `slack`, or the host's own webhook")
        }
        (OutputMode::None, _, None) => Ok(None),
        (OutputMode::Slack, _, Some(slack)) => {
            match crossdex_server::outbound::private_url(&slack.webhook_url) {
                Some(url) => Ok(Some(url.into())),
                None => invalid("Slack's webhook must be a URL that starts with https://"),
            }
        }
        _ => invalid("the mode `slack` needs `slack.webhook_url`, and the mode `none` takes none"),
    }
}

fn check_cost_can_be_kept(limit: Option<Limit>, sessions: &[Session]) -> Result<()> {
    match sessions.iter().find(|session| !session.has_price) {
        Some(session) if limit.is_some_and(|limit| limit != Limit::NONE) => invalid(format!(
            "a daily cost limit cannot be kept, since crossdex knows no price for what {} uses; limit the runs instead",
            session.agent
        )),
        _ => Ok(()),
    }
}

/// Its jobs start from the branch that is checked out now, and go there, whichever is checked out when it fires.
fn pin_branches(target: &mut Target, rehearsed: &[Session]) {
    let Target::Jobs(job) = target else { return };
    for (entrant, session) in job
        .entrants
        .iter_mut()
        .zip(rehearsed)
        .filter(|_| job.after.is_empty())
    {
        if let (Some(wish), Some(made)) = (&mut entrant.worktree, &session.worktree) {
            wish.base = wish.base.take().or(made.target.clone());
        }
    }
}

fn warnings_for(
    kind: TriggerKind,
    target: &Target,
    daily_cost: Option<Limit>,
    rehearsed: &[Session],
) -> Vec<String> {
    let mut warnings: Vec<_> = rehearsed
        .iter()
        .flat_map(|session| session.warnings.clone())
        .collect();
    warnings.dedup();
    if daily_cost.is_none() && rehearsed.iter().any(|session| !session.has_price) {
        warnings.push(format!(
            "its model has no known price, so no cost limit holds it{}",
            hint("--daily-runs limits its runs")
        ));
    }
    if kind == TriggerKind::Webhook && !target.has_payload() {
        warnings.push(format!(
            "the prompt has no {}, so the agent is not shown what was delivered",
            Trigger::PAYLOAD
        ));
    }
    if matches!(target, Target::Jobs(_))
        && rehearsed.iter().any(|session| session.worktree.is_none())
    {
        warnings.push("its folder is in no git repository, so each run changes the files there at once, and leaves no branch".to_owned());
    }
    warnings
}

impl Triggers {
    /// Adds a trigger. `by` is the name of the caller's token, and `base` the address at which it has reached the host.
    pub async fn add(&self, asked: NewTrigger, by: String, base: &str) -> Result<Added> {
        self.host.check_ready()?;
        let name = asked.name.trim().to_owned();
        names::check(&name)?;
        let now = Time::now();
        let cause = cause_of(&asked, now)?;
        let slack_url = asked
            .output
            .clone()
            .map(slack_url_of)
            .transpose()?
            .flatten();
        let NewTrigger {
            kind,
            daily_cost,
            daily_runs,
            ..
        } = asked;
        let mut target = target_of(asked)?;
        let mut home = None;
        if let Target::Jobs(job) = &mut target {
            self.settle_job(job).await?;
            home = Some(self.host.node.member.home.clone());
        }
        let sessions = self.try_out(kind, &name, &target).await?;
        check_cost_can_be_kept(daily_cost, &sessions)?;
        pin_branches(&mut target, &sessions);
        let daily_runs = daily_runs.unwrap_or(match kind {
            TriggerKind::Cron => Limit::NONE,
            TriggerKind::Webhook => USUAL_DAILY_DELIVERIES,
        });
        let warnings = warnings_for(kind, &target, daily_cost, &sessions);
        let webhook_secret = match &cause {
            Cause::Webhook(webhook) => Some(webhook.secret.clone()),
            Cause::Cron { .. } => None,
        };
        let trigger_id = Uuid::new_v4();
        let mut book = Book::of(Trigger {
            trigger_id,
            name,
            cause,
            status: TriggerStatus::Active,
            pause_reason: None,
            slack_url,
            daily_cost: daily_cost.unwrap_or(USUAL_DAILY_COST),
            daily_runs,
            by,
            home,
            agent_kind: sessions
                .first()
                .map(|first| first.agent_kind.clone())
                .unwrap_or_default(),
            created_at: now,
            updated_at: now,
            counts: Default::default(),
        });
        set_target(&mut book, target);
        self.rows().add(book).await?;
        self.host.node.triggers_changed.notify_one();
        Ok(Added {
            trigger: self.show(trigger_id, base).await?,
            webhook_secret,
            warnings,
        })
    }

    /// Makes a request for jobs fit to be stored, and to be sent again and again.
    async fn settle_job(&self, job: &mut NewJob) -> Result<()> {
        if let Some(lent) = &mut job.variables {
            lent.variables = of_its_programs(std::mem::take(&mut lent.variables));
        }
        job.is_followed = false;
        for entrant in &mut job.entrants {
            if job.id.is_some()
                || entrant.session_id.is_some()
                || entrant.name.is_some()
                || entrant.ephemeral
            {
                return invalid(
                    "each firing has its own ids and names, so a trigger's job takes no `id`, and its entrants no `session_id`, `name` or `ephemeral`",
                );
            }
            if entrant.fork.is_some() || entrant.like.is_some() {
                return invalid("a trigger's entrants take no `fork` or `like`");
            }
            let default = || self.host.default_workspace().to_owned();
            let folder = entrant.workspace.get_or_insert_with(default).clone();
            let variables = self.host.node.variables.clone();
            if blocking(move || Ok(crossdex_work::head_of(&variables, &folder).is_some())).await? {
                entrant.worktree.get_or_insert_default();
            }
        }
        Ok(())
    }

    /// Refuses a target that could not be started now. It gives the sessions that a firing would have.
    async fn try_out(
        &self,
        kind: TriggerKind,
        name: &str,
        target: &Target,
    ) -> Result<Vec<Session>> {
        let placeholder = Trigger::PAYLOAD;
        if kind == TriggerKind::Cron && target.has_payload() {
            return invalid(format!(
                "a schedule has no payload, so its prompt cannot have {placeholder}"
            ));
        }
        if let Target::Jobs(job) = target
            && [&job.check, &job.name, &job.title]
                .into_iter()
                .flatten()
                .any(|text| text.contains(placeholder))
        {
            return invalid(format!(
                "{placeholder} may stand only in the prompt; it never reaches a command or a name"
            ));
        }
        let mut target = target.clone();
        let is_untrusted = target.has_payload();
        super::payload::fill_in(&mut target, None);
        let sessions = self.rehearse(name, target, is_untrusted).await?;
        if is_untrusted && let Some(open) = sessions.iter().find(|session| !session.is_sealed()) {
            return invalid(format!(
                "a payload is untrusted text, so only a sealed session may read it, and {} is not sealed; give its manifest an `egress`",
                open.name
            ));
        }
        Ok(sessions)
    }

    /// Changes a trigger.
    pub async fn update(
        &self,
        id: Uuid,
        mut asked: TriggerChange,
        base: &str,
    ) -> Result<ShownTrigger> {
        let stored = self.live(id).await?;
        check_stays_its_kind(&stored, &asked)?;
        let name = asked.name.take().map(|name| name.trim().to_owned());
        name.as_deref().map(names::check).transpose()?;
        let now = Time::now();
        let cause = asked
            .cron
            .as_ref()
            .map(|schedule| planned(schedule, now))
            .transpose()?;
        let when = asked
            .webhook
            .take()
            .and_then(|wish| wish.when)
            .map(conditions)
            .transpose()?;
        let slack_url = asked.output.take().map(slack_url_of).transpose()?;
        let target = changed_target(&stored.target, &mut asked)?;
        let mut agent_kind = stored.trigger.agent_kind.clone();
        if target.is_some() || asked.daily_cost.is_some_and(|limit| limit != Limit::NONE) {
            let tried = target.as_ref().unwrap_or(&stored.target);
            let sessions = self
                .try_out(stored.trigger.kind(), &stored.trigger.name, tried)
                .await?;
            check_cost_can_be_kept(asked.daily_cost, &sessions)?;
            agent_kind = sessions
                .first()
                .map_or(agent_kind, |first| first.agent_kind.clone());
        }
        let change = move |book: &mut Book| {
            super::managing::check_is_live(&book.trigger)?;
            let trigger = &mut book.trigger;
            trigger.name = name.unwrap_or(trigger.name.clone());
            trigger.cause = cause.unwrap_or(trigger.cause.clone());
            trigger.slack_url = slack_url.unwrap_or(trigger.slack_url.take());
            trigger.daily_cost = asked.daily_cost.unwrap_or(trigger.daily_cost);
            trigger.daily_runs = asked.daily_runs.unwrap_or(trigger.daily_runs);
            trigger.agent_kind = agent_kind;
            trigger.updated_at = now;
            if let (Cause::Webhook(webhook), Some(when)) = (&mut trigger.cause, when) {
                webhook.when = when;
            }
            if let Some(target) = target {
                set_target(book, target);
            }
            match asked.status {
                Some(TriggerStatus::Active) => firing::resume(book, now)?,
                Some(TriggerStatus::Paused) => firing::set_aside(book, TriggerStatus::Paused, now),
                Some(TriggerStatus::Deleted) => return invalid("`status` is active or paused"),
                None => {}
            }
            Ok(())
        };
        self.change(id, Vec::new(), change).await?;
        Ok(view::shown(self.rows().load(id).await?, base))
    }

    /// The bound session, as a firing would find it.
    pub(super) async fn bound_session(&self, id: Uuid) -> Result<Session> {
        let session = self.host.get(id).await.map_err(|error| match error {
            Error::NotFound(_) => Error::Invalid(format!("there is no session {id} to reuse")),
            error => error,
        })?;
        session.check_lifetime().map(|()| session)
    }
}

fn set_target(book: &mut Book, target: Target) {
    if let Target::Session { session_id, .. } = &target {
        book.threads.push(*session_id);
    }
    book.target = Some(target);
}

fn check_stays_its_kind(stored: &StoredTrigger, asked: &TriggerChange) -> Result<()> {
    let provider = asked.webhook.as_ref().and_then(|wish| wish.provider);
    let has_another_cause = match &stored.trigger.cause {
        Cause::Cron { .. } => asked.webhook.is_some(),
        Cause::Webhook(own) => {
            asked.cron.is_some() || provider.is_some_and(|provider| provider != own.provider)
        }
    };
    let is_reused = matches!(stored.target, Target::Session { .. });
    if has_another_cause
        || asked.kind.is_some_and(|kind| kind != stored.trigger.kind())
        || asked
            .session_mode
            .is_some_and(|mode| (mode == SessionMode::Reuse) != is_reused)
    {
        let reason = "a trigger keeps its kind, its provider and its mode; add another";
        return Err(Error::Conflict(reason.to_owned()));
    }
    Ok(())
}

/// `None` if the change leaves the target as it is.
fn changed_target(own: &Target, asked: &mut TriggerChange) -> Result<Option<Target>> {
    let mut target = own.clone();
    match (
        &mut target,
        asked.session_template.take(),
        asked.bound_session_id,
    ) {
        (_, None, None) if asked.prompt_template.is_none() => return Ok(None),
        (_, None, None) => {}
        (Target::Manifest { manifest, .. }, Some(new), None) => *manifest = new,
        (Target::Session { session_id, .. }, None, Some(new)) => *session_id = new,
        _ => {
            return invalid(
                "only a trigger that has a `session_template` or a `bound_session_id` takes a new one",
            );
        }
    }
    if let Some(prompt) = asked.prompt_template.take() {
        *target.prompt_mut() = prompt;
    }
    Ok(Some(target))
}
