//! `trigger add`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use crossdex_session::{
    NewTrigger, Output, OutputMode, Schedule, Slack, TriggerKind, WebhookProvider, WebhookWish,
};
use crossdex_setup::tell;
use crossdex_setup::variables::flag_or_variable;

use super::{Invocation, show};
use crate::cli::{AddTriggerArguments, HostArguments, Sender, TaskArguments};
use crate::client::lookup;
use crate::commands::service;
use crate::commands::task::job_of;

/// What stands after the two dashes.
#[derive(Parser)]
#[command(name = "crossdex trigger add NAME … --", no_binary_name = true)]
struct Task {
    #[command(flatten)]
    arguments: TaskArguments,
}

fn own_zone() -> Result<String> {
    let zone = jiff::tz::TimeZone::try_system().ok();
    let name = zone.and_then(|zone| zone.iana_name().map(str::to_owned));
    name.context(
        "this machine's time zone has no name; give --timezone, as in Europe/Berlin or UTC",
    )
}

fn schedule_of(asked: &AddTriggerArguments) -> Result<Option<Schedule>> {
    let Some(cron_expr) = asked.cron.clone() else {
        return Ok(None);
    };
    let timezone = asked.timezone.clone().map_or_else(own_zone, Ok)?;
    Ok(Some(Schedule {
        cron_expr,
        timezone,
    }))
}

fn webhook_of(asked: &AddTriggerArguments) -> Result<Option<WebhookWish>> {
    let when: BTreeMap<_, _> = asked.when.iter().cloned().collect();
    ensure!(
        when.len() == asked.when.len(),
        "every --when must hold, so a path can have only one value"
    );
    Ok(asked.webhook.map(|sender| WebhookWish {
        provider: Some(match sender {
            Sender::Github => WebhookProvider::Github,
            Sender::Gitlab => WebhookProvider::Gitlab,
            Sender::Custom => WebhookProvider::Custom,
        }),
        when: Some(when),
    }))
}

impl Invocation<'_> {
    pub(super) async fn add(&self, asked: AddTriggerArguments, place: HostArguments) -> Result<()> {
        let mut task = Task::parse_from(&asked.task).arguments;
        ensure!(
            task.host.url().is_none() && task.host.access_token.is_none() && !task.json,
            "--url, --access-token and --json go before the two dashes"
        );
        ensure!(
            task.timeout.is_none(),
            "nobody waits for a trigger's job, so it takes no --timeout; --max-time limits its turns"
        );
        let is_local = place.url().is_none();
        task.host = place;
        let mut job = job_of(&task)?;
        for name in &task.after {
            job.after
                .push(lookup::find(self.host, name).await?.session_id);
        }
        let slack = flag_or_variable(asked.slack.clone(), "CROSSDEX_SLACK")?;
        let request = NewTrigger {
            kind: if asked.cron.is_some() {
                TriggerKind::Cron
            } else {
                TriggerKind::Webhook
            },
            cron: schedule_of(&asked)?,
            webhook: webhook_of(&asked)?,
            name: asked.name,
            session_mode: None,
            prompt_template: None,
            session_template: None,
            bound_session_id: None,
            job: Some(Box::new(job)),
            output: slack.map(|webhook_url| Output {
                mode: OutputMode::Slack,
                email: None,
                slack: Some(Slack { webhook_url }),
            }),
            daily_cost: asked.limits.daily_cost,
            daily_runs: asked.limits.daily_runs,
        };
        let added = self.host.add_trigger(&request).await?;
        let mut words = show::facts(&added.trigger);
        if let Some(secret) = &added.webhook_secret {
            words += &format!("\n\n{}", show::secret(secret));
        }
        self.report(&added, &words)?;
        added.warnings.iter().for_each(|warning| tell(warning));
        let address = added
            .trigger
            .webhook
            .and_then(|webhook| url::Url::parse(&webhook.webhook_url).ok());
        if address.is_some_and(|url| url.host_str().is_some_and(crossdex_gateway::is_loopback)) {
            tell(
                "only this machine can reach that address; for other senders, serve the host behind a proxy with --public-url",
            );
        }
        tell(match is_local && !service::is_installed() {
            true => {
                "a trigger fires only while the host is running; `crossdex service install` keeps it so, also after this machine restarts"
            }
            false => "a trigger fires only while the host is running",
        });
        Ok(())
    }
}
