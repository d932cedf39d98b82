//! `crossdex trigger`: asks the host, and shows the answer.

mod adding;
mod show;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use crossdex_remote::Remote;
use crossdex_session::{ShownTrigger, TriggerChange, TriggerStatus, did_you_mean};
use serde::Serialize;
use serde_json::json;

use crate::cli::{TriggerArguments, TriggerCommand};
use crate::client::connect;
use crate::output::{print, print_json};

/// More than can be open at once.
const LAST_RUNS: u64 = 200;

/// One `crossdex trigger` command: its host, and how it prints.
struct Invocation<'h> {
    host: &'h Remote,
    as_json: bool,
}

/// Runs one of the commands under `trigger`.
pub async fn trigger(arguments: TriggerArguments) -> Result<ExitCode> {
    let command = arguments.command.unwrap_or(TriggerCommand::List);
    let host = connect(&arguments.host).await?;
    let invocation = Invocation {
        host: host
            .crossdex()
            .context("these commands need a crossdex host")?,
        as_json: arguments.json,
    };
    match command {
        TriggerCommand::Add(asked) => invocation.add(*asked, arguments.host).await,
        command => invocation.carry_out(command).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

impl Invocation<'_> {
    fn report(&self, json: &impl Serialize, words: &str) -> Result<()> {
        if self.as_json {
            print_json(json)
        } else {
            print(words)
        }
    }

    async fn find(&self, name: &str) -> Result<ShownTrigger> {
        let name = name.trim();
        let all = self.host.triggers().await?;
        let is_it = |trigger: &&ShownTrigger| {
            trigger.name.eq_ignore_ascii_case(name) || trigger.trigger_id.to_string() == name
        };
        let advice = || did_you_mean(name, all.iter().map(|trigger| trigger.name.as_str()));
        all.iter()
            .find(is_it)
            .cloned()
            .with_context(|| format!("there is no trigger {name:.80}{}", advice()))
    }

    async fn change(&self, name: &str, change: TriggerChange) -> Result<()> {
        let id = self.find(name).await?.trigger_id;
        let changed = self.host.change_trigger(id, &change).await?;
        self.report(&changed, &show::facts(&changed))
    }

    async fn carry_out(&self, command: TriggerCommand) -> Result<()> {
        use TriggerCommand::*;
        let to_status = |status| TriggerChange {
            status: Some(status),
            ..TriggerChange::default()
        };
        match command {
            Add(_) | List => {
                let all = self.host.triggers().await?;
                self.report(&all, &show::list(&all))
            }
            Show { trigger, runs } => {
                let trigger = self.find(&trigger).await?;
                let runs = self.host.executions(trigger.trigger_id, runs).await?;
                let words = format!("{}\n\n{}", show::facts(&trigger), show::runs(&runs));
                self.report(&json!({ "trigger": trigger, "executions": runs }), &words)
            }
            Run { trigger, payload } => {
                let read = |file: std::path::PathBuf| {
                    std::fs::read_to_string(&file)
                        .with_context(|| format!("cannot read {}", file.display()))
                };
                let payload = payload.map(read).transpose()?;
                let ShownTrigger {
                    trigger_id, name, ..
                } = self.find(&trigger).await?;
                let run = self.host.run_trigger(trigger_id, payload).await?;
                let number = run.execution.number;
                self.report(&run, &format!("Run {number} of {name} is queued. `crossdex trigger show {name}` shows how it goes."))
            }
            Cancel {
                trigger,
                run,
                force,
            } => self.cancel(self.find(&trigger).await?, run, force).await,
            Pause { trigger } => {
                self.change(&trigger, to_status(TriggerStatus::Paused))
                    .await
            }
            Resume { trigger } => {
                self.change(&trigger, to_status(TriggerStatus::Active))
                    .await
            }
            Limit { trigger, limits } => {
                let change = TriggerChange {
                    daily_cost: limits.daily_cost,
                    daily_runs: limits.daily_runs,
                    ..TriggerChange::default()
                };
                self.change(&trigger, change).await
            }
            Rotate { trigger, grace } => {
                let id = self.find(&trigger).await?.trigger_id;
                let rotated = self
                    .host
                    .rotate_secret(id, grace.map(|time| time.as_secs()))
                    .await?;
                let old = match rotated.previous_secret_expires_at {
                    Some(until) => format!("The old one works until {until}."),
                    None => "The old one works no more.".to_owned(),
                };
                self.report(
                    &rotated,
                    &format!("{}\n{old}", show::secret(&rotated.webhook_secret)),
                )
            }
            Rm { trigger } => {
                let trigger = self.find(&trigger).await?;
                self.host.delete_trigger(trigger.trigger_id).await?;
                let words = format!(
                    "Deleted the trigger {}. Its jobs stay, and one under way goes on.",
                    trigger.name
                );
                self.report(
                    &json!({ "trigger_id": trigger.trigger_id, "deleted": true }),
                    &words,
                )
            }
        }
    }

    /// The newest go first, so that none starts as the one before it ends.
    async fn cancel(&self, trigger: ShownTrigger, number: Option<u64>, force: bool) -> Result<()> {
        let mut runs = self.host.executions(trigger.trigger_id, LAST_RUNS).await?;
        runs.retain(|run| {
            run.execution.is_open() && number.is_none_or(|number| number == run.execution.number)
        });
        if let (Some(number), []) = (number, &runs[..]) {
            bail!(
                "{} has no run {number} that waits or is under way",
                trigger.name
            );
        }
        for run in &mut runs {
            *run = self
                .host
                .cancel_execution(trigger.trigger_id, run.execution.execution_id, force)
                .await?;
        }
        match runs.is_empty() {
            true => self.report(
                &runs,
                &format!("No run of {} waits or is under way.", trigger.name),
            ),
            false => self.report(&runs, &show::runs(&runs)),
        }
    }
}
